/** Runs the engine away from the page. Between two steps it hears of Stop. */

import type { PyodideAPI } from "pyodide";

import { messageOf } from "../dom";
import { t } from "../language";
import { loadPython } from "../pyodide";
import { withBlocks } from "./blocks";
import { Mirror } from "./mirror";
import type { Event, FromWorker, StorageEvent, ToWorker } from "./protocol";
import { jsTokenizers } from "./tokenizer";

interface Session {
  stopping: boolean;
  run: (job: string) => Iterator<string, undefined> & { destroy: () => void };
}

const NOT_STORED = t(
  "This browser could not store the KV blocks: it may be out of room. Replies are the same, " +
    "but a later visit will have to compute them again.",
);

const started = start();
const between = new MessageChannel();

function send(message: FromWorker): void {
  postMessage(message);
}

function fail(error: unknown): void {
  send({ kind: "failed", why: messageOf(error).trim().split("\n").at(-1) ?? "" });
}

async function start(): Promise<{ python: PyodideAPI; session: Session; mirror: Mirror }> {
  const python = await loadPython({
    loading: (bytes) => send({ kind: "loading", bytes }),
    downloaded: () => send({ kind: "downloaded" }),
    failed: fail,
  });
  python.setStderr({ batched: () => undefined });
  python.registerJsModule("js_tokenizers", jsTokenizers);
  const code = "from kestrel.course.page.engine.session import Session; Session()";
  return { python, session: python.runPython(code) as Session, mirror: new Mirror(python.FS) };
}

async function obey(message: ToWorker): Promise<void> {
  const { python, session, mirror } = await started;
  if (message.kind === "stop") session.stopping = true;
  if (message.kind === "model") {
    const blobs = Object.entries(message.files).map(([name, data]) => ({ name, data }));
    const { WORKERFS } = (python.FS as unknown as { filesystems: { WORKERFS: never } }).filesystems;
    python.FS.mkdir("/model");
    python.FS.mount(WORKERFS, { blobs }, "/model");
  }
  if (message.kind === "job") {
    const events = session.run(JSON.stringify(message.job));
    const next = (): Event | StorageEvent | null =>
      JSON.parse(events.next().value ?? "null") as Event | StorageEvent | null;
    for (let event = next(); event; event = next()) {
      const told = "folder" in event ? await store(event, mirror, next) : event;
      if (told) send(told);
      await new Promise((resolve) => {
        between.port1.onmessage = resolve;
        between.port2.postMessage(null);
      });
    }
    events.destroy();
    send({ kind: "done" });
  }
}

/** Storage that fails costs only hits. Returns what Python said in place of "push", if it did. */
async function store(
  { kind, folder }: StorageEvent,
  mirror: Mirror,
  next: () => Event | StorageEvent | null,
): Promise<Event | null> {
  if (kind === "push") return null; // the lock was never taken
  let instead: Event | null = null;
  await withBlocks(async (blocks) => {
    await mirror.pull(blocks, folder);
    if (kind === "pull") return;
    const event = next();
    if (event && "folder" in event) await mirror.push(blocks, folder);
    else instead = event;
  }).catch((error: unknown) => {
    if (error instanceof Error && error.name === "PythonError") throw error;
    send({ kind: "notice", message: NOT_STORED });
  });
  return instead;
}

started.catch(fail);
onmessage = ({ data }: MessageEvent<ToWorker>) => void obey(data).catch(fail);
