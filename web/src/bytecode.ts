/** Run by the build, not by a page: run `tools/book/bytecode.py` in the site's own Python. */

import { readFileSync } from "node:fs";

import { loadPyodide } from "pyodide";

const job = JSON.parse(readFileSync(0, "utf-8")) as { folder: string; script: string };
const python = await loadPyodide();
python.mountNodeFS("/site", job.folder);
python.runPython(job.script);
