/** The page's side of the measuring worker. */

import { pythonFolder } from "./course";
import { t } from "./language";
import type { FromWorker, Job } from "./measure-protocol";

const SILENT_SECONDS = 30;
const NO_MEMORY = t("The browser ran out of memory. Close some other tabs, and try again.");

export interface Watcher {
  /** Told what is going on, in words for the reader. */
  progress: (words: string) => void;
  point: (values: number[]) => void;
  signal: AbortSignal;
}

/** Gives the finding, or rejects with an Error that can be shown to the reader. */
export function measure(job: Job, { progress, point, signal }: Watcher): Promise<string> {
  let worker: Worker | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let loaded = false;
  return new Promise<string>((resolve, reject) => {
    const fail = (why: string): void => reject(new Error(explained(why, loaded)));
    const waitForMore = (): void => {
      const why = t("nothing came for {seconds} seconds", { seconds: SILENT_SECONDS });
      timer = setTimeout(fail, SILENT_SECONDS * 1000, why);
    };
    const script = new URL(`measure-worker.js?${pythonFolder.pathname}`, import.meta.url);
    worker = new Worker(script, { type: "module" });
    signal.onabort = () => reject(new Error(t("Stopped.")));
    worker.onerror = () => fail(t("its worker failed"));
    worker.onmessage = ({ data }: MessageEvent<FromWorker>) => {
      clearTimeout(timer);
      if (data.kind === "loading") {
        waitForMore();
        progress(t("Loading Python… {size} MB", { size: Math.floor(data.bytes / 1e6) }));
      }
      if (data.kind === "ready") {
        loaded = true;
        progress(t("Measuring…"));
      }
      if (data.kind === "point") point(data.values);
      if (data.kind === "done") resolve(data.finding);
      if (data.kind === "no memory") reject(new Error(NO_MEMORY));
      if (data.kind === "failed") fail(data.why);
    };
    progress(t("Loading Python…"));
    waitForMore();
    worker.postMessage(job);
  }).finally(() => {
    clearTimeout(timer);
    if (worker) worker.onmessage = null;
    worker?.terminate();
  });
}

function explained(why: string, loaded: boolean): string {
  if (/out of memory|MemoryError|allocate memory/i.test(why)) return NO_MEMORY;
  const lastLine = why.trim().split("\n").pop() ?? ""; // of a traceback
  return loaded
    ? t("The experiment failed: {why}", { why: lastLine })
    : t("Python could not be loaded: {why}. Check the connection, and try again.", {
        why: lastLine,
      });
}
