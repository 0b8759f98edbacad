/** The page's side of the worker: start it early or at the first check, and run one check at a time. */

import { answerOf } from "./answers";
import { exercises, pythonFolder } from "./course";
import * as folder from "./folder";
import { t } from "./language";
import type { AboutCode, AboutFile, Files, FromWorker, Preparation, Reply, Said } from "./protocol";
import { remember } from "./verdict-words";

const FIRST_SECONDS = 30;

export interface Job {
  question: AboutFile | AboutCode;
  /** Told what is going on, in words for the reader. */
  progress: (words: string) => void;
  printed?: (text: string) => void;
  /** Stopping ends the worker, and the next job starts another. */
  signal?: AbortSignal;
}

export class NotLoadedError extends Error {}

/** Who is told of the worker's progress, and can end it. */
type Watcher = Omit<Job, "question">;

/** A start that is under way. A job that needs the worker meanwhile takes it over. */
interface Starting {
  ready: Promise<Worker>;
  stopper: AbortController;
  job: Job | null;
}

let worker: Worker | null = null;
let starting: Starting | null = null;
let tried = false;
/** Each doubles when it runs out, so that a slow device or network can finish. */
const mostSeconds = { silence: FIRST_SECONDS, check: FIRST_SECONDS };
let queue: Promise<unknown> = Promise.resolve();

/** Stores what Python has saved. Rejects with an Error that can be shown to the reader. */
export function check(job: Job): Promise<Reply> {
  job.progress(worker ? t("Checking…") : t("Loading Python, and then checking…"));
  const turn = queue.then(async () => run(worker ?? (await waitForStart(job)), job));
  queue = turn.catch(() => undefined);
  return new Promise((resolve, reject) => {
    job.signal?.addEventListener("abort", () => reject(new Error(t("Stopped."))));
    turn.then(resolve, reject);
  });
}

/** Start Python before a check needs it. If that fails, nothing is said: a check tries again. */
export function prepare(day: number): void {
  if (worker || starting) return;
  const early = begin();
  early.ready.then(
    (python) =>
      early.job ??
      python.postMessage({ prepare: day, stored: verdictsOf(day) } satisfies Preparation),
    () => undefined,
  );
}

function verdictsOf(day: number): Said[] {
  const verdicts = exercises.flatMap((each) => (each.day === day && answerOf(each).verdict) || []);
  return verdicts.flatMap(({ message, note, draft }): Said[] => [
    [message, draft ?? ""],
    [note, ""],
  ]);
}

/** Whether this page has ever begun to load Python. */
export function hasTried(): boolean {
  return tried;
}

async function waitForStart(job: Job): Promise<Worker> {
  job.signal?.throwIfAborted();
  const current = starting ?? begin();
  current.job = job;
  job.signal?.addEventListener("abort", () => current.stopper.abort());
  return current.ready;
}

function begin(): Starting {
  const stopper = new AbortController();
  const ready = start({
    progress: (words) => starting?.job?.progress(words),
    signal: stopper.signal,
  }).finally(() => (starting = null));
  tried = true;
  return (starting = { ready, stopper, job: null });
}

async function start(watcher: Watcher): Promise<Worker> {
  const script = new URL(`worker.js?${pythonFolder.pathname}`, import.meta.url);
  const python = new Worker(script, { type: "module" });
  python.addEventListener("message", ({ data }: MessageEvent<FromWorker>) => {
    if (data.kind === "translated") remember(data.translations);
  });
  const failure = (why: string): Error =>
    new NotLoadedError(
      t("Python could not be loaded: {why}. Check the connection, and try again.", { why }),
    );
  const stalled = (seconds: number): Error =>
    failure(t("nothing came for {seconds} seconds", { seconds }));
  await listen(python, watcher, { limit: "silence", failure, late: stalled });
  return (worker = python);
}

async function run(python: Worker, job: Job): Promise<Reply> {
  job.signal?.throwIfAborted();
  job.progress(t("Checking…"));
  const files = filesForPython();
  python.postMessage({ ...job.question, files });
  const reply = await listen(python, job, {
    limit: "check",
    failure: (why) => new Error(t("Python crashed ({why}). Check starts it again.", { why })),
    late: (seconds) =>
      new Error(
        t(
          "Stopped after {seconds} seconds. Is there a loop that never ends? " +
            "If your code is only slow, check again: it will get {twice} seconds.",
          { seconds, twice: 2 * seconds },
        ),
      ),
  });
  const changed = Object.keys({ ...files, ...reply.files }).filter(
    (path) => files[path] !== reply.files[path],
  );
  folder.write(Object.fromEntries(changed.map((path) => [path, reply.files[path] ?? null])));
  return reply;
}

interface Waiting {
  limit: keyof typeof mostSeconds;
  failure: (why: string) => Error;
  late: (seconds: number) => Error;
}

/** Until the worker is ready, or has replied. Any other ending ends the worker too. */
function listen(python: Worker, job: Watcher, { limit, failure, late }: Waiting): Promise<Reply> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const over = new AbortController();
  return new Promise<Reply>((resolve, reject) => {
    const stop = (error: Error): void => {
      python.terminate();
      python.onmessage = worker = null;
      reject(error);
    };
    const restartTimer = (): void => {
      clearTimeout(timer);
      timer = setTimeout(() => {
        stop(late(mostSeconds[limit]));
        mostSeconds[limit] *= 2;
      }, mostSeconds[limit] * 1000);
    };
    restartTimer();
    job.signal?.addEventListener("abort", () => stop(new Error(t("Stopped."))), over);
    python.onerror = () => stop(failure(t("its worker failed")));
    python.onmessage = ({ data }: MessageEvent<FromWorker>) => {
      if (data.kind === "loading") {
        restartTimer();
        const size = Math.floor(data.bytes / 1e6);
        job.progress(t("Loading Python, and then checking… {size} MB", { size }));
      }
      if (data.kind === "downloaded") clearTimeout(timer); // the rest needs no network
      if (data.kind === "ready") resolve({ files: {} });
      if (data.kind === "printed") job.printed?.(data.text);
      if (data.kind === "reply") resolve(data.reply);
      if (data.kind === "failed") stop(failure(data.why));
    };
  }).finally(() => {
    clearTimeout(timer);
    over.abort();
  });
}

function filesForPython(): Files {
  const wanted = Object.entries(folder.files()).filter(([path]) => !/^(page|earlier)\//.test(path));
  return Object.fromEntries(wanted);
}
