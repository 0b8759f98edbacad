/** Runs checks away from the page, which can then end them. */

import { catalogues } from "./course";
import { messageOf } from "./dom";
import type { FromWorker, Preparation, Reply, Request, Said } from "./protocol";
import { loadPython } from "./pyodide";

/** The module `kestrel/course/page/checker.py`. */
interface Checker {
  check: (request: string, show: (text: string) => void) => string;
  prepare: (day: number) => void;
  translated: (day: number, text: string, code: string) => string;
}

function send(message: FromWorker): void {
  postMessage(message);
}

async function start(): Promise<Checker> {
  const python = await loadPython({
    loading: (bytes) => send({ kind: "loading", bytes }),
    downloaded: () => send({ kind: "downloaded" }),
    failed: fail,
  });
  return python.runPython("from kestrel.course.page import checker; checker") as Checker;
}

function fail(error: unknown): void {
  send({ kind: "failed", why: messageOf(error) });
}

/** The verdict, and that of the exercise's saved file. */
function saidIn({ verdict, files }: Reply, request: Request): Said[] {
  const stem = Object.keys(files).find((path) => path.endsWith(`_${request.name}.py`)) ?? "";
  const note = files[`checked/${stem.replace(/\.py$/, ".json")}`] ?? "{}";
  const { why = "" } = JSON.parse(note) as { why?: string };
  const code = "code" in request ? request.code : (files[stem] ?? "");
  return [verdict?.message ?? "", verdict?.note ?? "", why].map((text) => [text, code]);
}

start().then(({ check, prepare, translated }) => {
  const translate = (day: number, said: Said[]): void => {
    const texts = said.filter(([text]) => text);
    send({ kind: "translated", translations: texts.map((x) => [x[0], translated(day, ...x)]) });
  };
  onmessage = ({ data }: MessageEvent<Request | Preparation>) => {
    try {
      if ("prepare" in data) {
        if (catalogues) translate(data.prepare, data.stored);
        return prepare(data.prepare);
      }
      const show = (text: string): void => send({ kind: "printed", text });
      const reply = JSON.parse(check(JSON.stringify(data), show)) as Reply;
      if (catalogues) translate(data.day, saidIn(reply, data));
      send({ kind: "reply", reply });
    } catch (error) {
      fail(error);
    }
  };
  send({ kind: "ready" });
}, fail);
