/** Runs Python away from the page, which can then end it. */

import type * as Pyodide from "pyodide";

import { pythonFolder } from "./course";
import { messageOf } from "./dom";
import type { FromWorker, Reply, Request } from "./protocol";

type Check = (request: string, show: (text: string) => void) => string;

const PACKAGES = "/home/pyodide/packages";

function send(message: FromWorker): void {
  postMessage(message);
}

async function start(): Promise<Check> {
  const script = new URL("pyodide.mjs", pythonFolder).href;
  const { loadPyodide } = (await import(script)) as typeof Pyodide;
  const plainFetch = fetch;
  self.fetch = reporting(plainFetch);
  const [python, packages] = await Promise.all([
    loadPyodide({ indexURL: pythonFolder.href, stdout: () => undefined }),
    fetch(new URL("packages.zip", pythonFolder)).then((response) => response.arrayBuffer()),
  ]);
  self.fetch = plainFetch;
  send({ kind: "downloaded" });
  keepMicroseconds(python);
  python.unpackArchive(packages, "zip", { extractDir: PACKAGES });
  return python.runPython(`
import sys
sys.path.insert(0, "${PACKAGES}")
from kestrel.course.page.checker import check
check`) as Check;
}

/** Pyodide says nothing of its download's progress. If that fails, it waits for ever. */
function reporting(get: typeof fetch): typeof fetch {
  let bytes = 0;
  const write = (piece: Uint8Array): void => {
    send({ kind: "loading", bytes: (bytes += piece.length) });
  };
  return (...request) => {
    const coming = get(...request);
    coming
      .then((response) => {
        if (!response.ok) throw new Error(`a file gave status ${response.status}`);
        return response.clone().body?.pipeTo(new WritableStream({ write }));
      })
      .catch(fail);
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

function fail(error: unknown): void {
  send({ kind: "failed", why: messageOf(error) });
}

start().then((check) => {
  onmessage = ({ data }: MessageEvent<Request>) => {
    try {
      const reply = check(JSON.stringify(data), (text) => send({ kind: "printed", text }));
      send({ kind: "reply", reply: JSON.parse(reply) as Reply });
    } catch (error) {
      fail(error);
    }
  };
  send({ kind: "ready" });
}, fail);
