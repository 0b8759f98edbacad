/**
 * Fetch the model's pieces, verify them, and keep them. A download that breaks off goes on from the
 * last whole piece. This leaves hundreds of megabytes of garbage, so it has a worker of its own,
 * which is ended before the engine starts.
 */

import { messageOf } from "../dom";
import { t } from "../language";
import { addressOf, FILES, type Piece, PIECES, store } from "./model";
import type { FromModelWorker } from "./protocol";
import { sha256 } from "./sha256";

const STALL_SECONDS = 30;
const NOT_KEPT = t(
  "This browser has no room to keep the model, so it will be fetched again on your next visit.",
);

function send(message: FromModelWorker): void {
  postMessage(message);
}

/** Rejects with an Error that can be shown to the reader. */
async function modelFiles(): Promise<Record<string, Blob>> {
  if (!isSecureContext) throw new Error(t("The model can be verified only on an https address."));
  const [cache, blobs] = [await store(), new Map<Piece, Blob>()];
  const wanted = new Set(PIECES.map(addressOf));
  for (const key of (await cache?.keys()) ?? []) if (!wanted.has(key.url)) await cache?.delete(key);
  let done = 0;
  for (const piece of PIECES) {
    let blob = await kept(cache, piece);
    if (!blob || !(await isSound(blob, piece))) {
      const fetched = await download(piece, done);
      await cache?.put(addressOf(piece), new Response(fetched)).catch(() => undefined);
      blob = await kept(cache, piece); // it is on disk, and takes no memory
      if (!blob || !(await isSound(blob, piece))) {
        send({ kind: "notice", message: NOT_KEPT });
        blob = fetched;
      }
    }
    blobs.set(piece, blob);
    send({ kind: "progress", bytes: (done += piece.bytes) });
  }
  const whole = (pieces: Piece[]): Blob => new Blob(pieces.flatMap((x) => blobs.get(x) ?? []));
  return Object.fromEntries(Object.entries(FILES).map(([name, x]) => [name, whole(x)]));
}

async function download(piece: Piece, before: number): Promise<Blob> {
  const stall = new AbortController();
  let [timer, bytes] = [0, 0];
  const wait = (): void => {
    clearTimeout(timer);
    timer = self.setTimeout(() => stall.abort(), STALL_SECONDS * 1000);
  };
  const counting = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller): void {
      wait();
      send({ kind: "progress", bytes: before + Math.min((bytes += chunk.length), piece.bytes) });
      controller.enqueue(chunk);
    },
  });
  try {
    wait();
    const response = await fetch(addressOf(piece), { cache: "no-store", signal: stall.signal });
    if (!response.ok)
      throw new Error(t("the server gave status {status}", { status: response.status }));
    const blob = await new Response(response.body?.pipeThrough(counting)).blob();
    if (!(await isSound(blob, piece))) throw new Error(t("a piece arrived damaged"));
    return blob;
  } catch (cause) {
    let why = cause instanceof TypeError ? t("the connection failed") : messageOf(cause);
    if (stall.signal.aborted)
      why = t("nothing came for {seconds} seconds", { seconds: STALL_SECONDS });
    throw new Error(
      t("The download stopped: {why}. Try again, and it goes on from there.", { why }),
      {
        cause,
      },
    );
  } finally {
    clearTimeout(timer);
  }
}

async function isSound(blob: Blob, piece: Piece): Promise<boolean> {
  const digest = await blob.arrayBuffer().then(sha256, () => "");
  return digest === piece.sha256;
}

async function kept(cache: Cache | undefined, piece: Piece): Promise<Blob | undefined> {
  return cache
    ?.match(addressOf(piece))
    .then((response) => response?.blob())
    .catch(() => undefined);
}

modelFiles().then(
  (files) => send({ kind: "model", files }),
  (error: unknown) => send({ kind: "failed", why: messageOf(error) }),
);
