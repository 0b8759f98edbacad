/** The list of the model's files, and the browser's store of their pieces. */

import { book, home } from "../course";

export interface Piece {
  sha256: string;
  bytes: number;
}

// tools/book/model.py makes this.
declare const MODEL: { address: string; files: Record<string, Piece[]> };

const STORE = `kestrel/model/1/${book}`;
export const PIECES = Object.values(MODEL.files).flat();

export const FILES = MODEL.files;
export const modelBytes = bytesOf(PIECES);
export const noticeAddress = new URL("NOTICE.txt", new URL(MODEL.address, home)).href;

export async function keptBytes(): Promise<number> {
  const kept = new Set((await (await store())?.keys())?.map(({ url }) => url));
  return bytesOf(PIECES.filter((piece) => kept.has(addressOf(piece))));
}

export async function deleteModel(): Promise<void> {
  if (await store()) await caches.delete(STORE);
}

/** Undefined where the browser allows a site no storage. */
export async function store(): Promise<Cache | undefined> {
  try {
    return await caches.open(STORE);
  } catch {
    return undefined;
  }
}

export function addressOf({ sha256 }: Piece): string {
  return new URL(`${sha256}.bin`, new URL(MODEL.address, home)).href;
}

function bytesOf(pieces: Piece[]): number {
  return pieces.reduce((sum, { bytes }) => sum + bytes, 0);
}
