/**
 * The files of the engine's `cache_dir`, as the browser keeps them: in IndexedDB.
 *
 * `listing` has each file's time and digest, and `contents` its bytes, both by path. A change is
 * one transaction, so a tab that is closed halfway leaves the files as they were.
 */

import { type DBSchema, deleteDB, type IDBPDatabase, openDB } from "idb";

import { book } from "../course";

export interface Listed {
  path: string;
  /** In milliseconds, with a fraction. */
  time: number;
  digest: string;
  bytes: number;
}

interface Stores extends DBSchema {
  listing: { key: string; value: Listed };
  contents: { key: string; value: Uint8Array };
}

export type Blocks = IDBPDatabase<Stores>;

/** The 1 is the format's version. A later format takes another name. */
const NAME = `kestrel/kv/1/${book}`;

/** No other tab reads or changes the files meanwhile. */
export function withBlocks<Result>(work: (blocks: Blocks) => Promise<Result>): Promise<Result> {
  return navigator.locks.request(NAME, async () => {
    const blocks = await openDB<Stores>(NAME, 1, {
      upgrade(database) {
        database.createObjectStore("listing", { keyPath: "path" });
        database.createObjectStore("contents");
      },
    });
    try {
      return await work(blocks);
    } finally {
      blocks.close();
    }
  });
}

export async function blockBytes(): Promise<number> {
  const listing = await withBlocks((blocks) => blocks.getAll("listing"));
  return listing.reduce((sum, { bytes }) => sum + bytes, 0);
}

export function deleteBlocks(): Promise<void> {
  return navigator.locks.request(NAME, () => deleteDB(NAME));
}
