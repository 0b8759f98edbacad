/** In a worker: load Python, with Kestrel and the libraries that it needs. */

import type * as Pyodide from "pyodide";

import { catalogues, language, pythonFolder } from "./course";
import { t } from "./language";

const PACKAGES = "/home/pyodide/packages";

export interface Watcher {
  /** Told how many bytes have come. */
  loading: (bytes: number) => void;
  /** The rest needs no network. */
  downloaded: () => void;
  failed: (error: unknown) => void;
}

export async function loadPython(watcher: Watcher): Promise<Pyodide.PyodideAPI> {
  const script = new URL("pyodide.mjs", pythonFolder).href;
  const { loadPyodide } = (await import(script)) as typeof Pyodide;
  const plainFetch = fetch;
  self.fetch = reporting(plainFetch, watcher);
  const zips = [new URL("packages.zip", pythonFolder), ...(catalogues ? [catalogues] : [])];
  const [python, ...packages] = await Promise.all([
    loadPyodide({ indexURL: pythonFolder.href, stdout: () => undefined }),
    ...zips.map((zip) => fetch(zip).then((response) => response.arrayBuffer())),
  ]);
  self.fetch = plainFetch;
  watcher.downloaded();
  keepMicroseconds(python);
  for (const zip of packages) python.unpackArchive(zip, "zip", { extractDir: PACKAGES });
  python.runPython(`import sys; sys.path.insert(0, "${PACKAGES}")`);
  python.runPython(`from kestrel.course.language.speaking import speak; speak("${language}")`);
  return python;
}

/** Pyodide says nothing of its download's progress. If that fails, it waits for ever. */
function reporting(get: typeof fetch, { loading, failed }: Watcher): typeof fetch {
  let bytes = 0;
  const write = (piece: Uint8Array): void => {
    loading((bytes += piece.length));
  };
  return (...request) => {
    const coming = get(...request);
    coming
      .then((response) => {
        if (!response.ok)
          throw new Error(t("a file gave status {status}", { status: response.status }));
        return response.clone().body?.pipeTo(new WritableStream({ write }));
      })
      .catch(failed);
    return coming;
  };
}

/** `stat` would round a file's time to the millisecond. Day 27 orders files by microseconds. */
function keepMicroseconds(python: Pyodide.PyodideAPI): void {
  type Stat = (node: { mtime: number }) => object;
  type Files = { filesystems: { MEMFS: { ops_table: { file: { node: { getattr: Stat } } } } } };
  const operations = (python.FS as unknown as Files).filesystems.MEMFS.ops_table.file.node;
  const stat = operations.getattr;
  operations.getattr = (node) => ({ ...stat(node), mtime: { getTime: () => node.mtime } });
}
