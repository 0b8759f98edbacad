/** The page's side of the engine: load the model, and run one job at a time. */

import { pythonFolder, root } from "../course";
import * as folder from "../folder";
import { t } from "../language";
import { modelBytes } from "./model";
import type { Choices, Event, FromModelWorker, FromWorker, Task } from "./protocol";

/** Python stops a part's own loop after 10 seconds. This is for whatever it cannot stop. */
const SILENT_SECONDS = 60;
const SILENT = t("The engine gave no sign for {seconds} seconds, and was stopped.", {
  seconds: SILENT_SECONDS,
});
const STALLED = t("nothing of Python came for {seconds} seconds. Check the connection", {
  seconds: SILENT_SECONDS,
});
const STARTING = t("Starting Python and your engine…");
const NO_MEMORY = t(
  "There is not enough memory for the engine, which needs about 600 MB. Close other tabs, and " +
    "try again. Your answers are safe.",
);

export interface Watcher {
  /** In words, with the share that is done if that is known. */
  progress: (words: string, share?: number) => void;
  heard: (event: Event) => void;
  signal: AbortSignal;
}

export class SilenceError extends Error {}

export function megabytes(bytes: number): string {
  return `${Math.ceil(bytes / 1e6)} MB`;
}

export class Client {
  private worker: Worker | null = null;

  get isLoaded(): boolean {
    return this.worker !== null;
  }

  /** Loads the model first, if need be. Rejects with an Error that can be shown to the reader. */
  async run(job: Task & Choices, watcher: Watcher): Promise<void> {
    const worker = this.worker ?? (await load(watcher));
    const files = Object.entries(folder.files()).filter(([path]) => /^(day|checked\/)/.test(path));
    worker.postMessage({ kind: "job", job: { ...job, files: Object.fromEntries(files) } });
    await this.listen(worker, watcher, worker !== this.worker);
    this.worker = worker;
  }

  /** Gives back its memory. */
  close(): void {
    this.worker?.terminate();
    this.worker = null;
  }

  /** Stop ends a worker that is still starting. One that has started ends its step first. */
  private listen(worker: Worker, watcher: Watcher, starting: boolean): Promise<void> {
    const { progress, heard, signal } = watcher;
    let [timer, downloading] = [0, starting];
    const over = new AbortController();
    return new Promise<void>((resolve, reject) => {
      const end = (error: Error): void => {
        worker.terminate();
        worker.onmessage = this.worker = null;
        reject(error);
      };
      const wait = (): void => {
        clearTimeout(timer);
        const silent = (): void => end(downloading ? failure(STALLED) : new SilenceError(SILENT));
        timer = window.setTimeout(silent, SILENT_SECONDS * 1000);
      };
      const stop = (): void =>
        starting ? end(new Error(t("Stopped."))) : worker.postMessage({ kind: "stop" });
      signal.addEventListener("abort", stop, over);
      worker.onerror = () => end(failure(t("its worker failed")));
      worker.onmessage = ({ data }: MessageEvent<FromWorker>) => {
        wait();
        starting &&= data.kind !== "step";
        if (data.kind === "done") resolve();
        else if (data.kind === "failed") end(failure(data.why));
        else if (data.kind === "loading") progress(`${STARTING} ${megabytes(data.bytes)}`);
        else if (data.kind === "downloaded") downloading = false;
        else heard(data);
      };
      wait();
    }).finally(() => {
      clearTimeout(timer);
      over.abort();
    });
  }
}

function newWorker(name: string): Worker {
  const script = new URL(`_static/kestrel/${name}.js?${pythonFolder.pathname}`, root);
  return new Worker(script, { type: "module" });
}

async function load({ progress, heard, signal }: Watcher): Promise<Worker> {
  const fetching = newWorker("model-worker");
  const model = await new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(new Error(t("Stopped."))));
    fetching.onerror = () =>
      reject(new Error(t("The download could not start. Check the connection.")));
    fetching.onmessage = ({ data }: MessageEvent<FromModelWorker>) => {
      if (data.kind === "model") resolve(data);
      else if (data.kind === "failed") reject(new Error(data.why));
      else if (data.kind === "notice") heard(data);
      else {
        const sizes = { done: megabytes(data.bytes), total: megabytes(modelBytes) };
        progress(t("Loading the model: {done} of {total}", sizes), data.bytes / modelBytes);
      }
    };
  }).finally(() => fetching.terminate());
  progress(STARTING);
  const worker = newWorker("engine-worker");
  worker.postMessage(model);
  return worker;
}

function failure(why: string): Error {
  if (/memory|allocation/i.test(why)) return new Error(NO_MEMORY);
  return new Error(t("The engine stopped: {why}. Try again. Your answers are safe.", { why }));
}
