/**
 * The reader's `my_kestrel/` folder, kept in the browser: one localStorage entry for each file.
 *
 * Every key holds the format's version and the book's path, so no other book on this host, and no
 * later format, is overwritten. What the browser refuses to store is kept in memory, so that it can
 * still be downloaded.
 */

import { book, type Exercise } from "./course";
import type { Files } from "./protocol";

const BOOK = `kestrel/2/${book}/`;
const PREFIX = `${BOOK}my_kestrel/`;
const FORMAT_1 = "kestrel/1/my_kestrel/";
const MIGRATING = `${BOOK}migrating`;

/** By key, oldest first. Null stands for an entry that is deleted. */
const unstored = new Map<string, string | null>();
const listeners: { listener: () => void; about?: Exercise[] }[] = [];
let askedToPersist = false;

migrate();
addEventListener("beforeunload", (event) => {
  store();
  if (!isStored()) event.preventDefault();
});

export function read(path: string): string | null {
  if (unstored.has(PREFIX + path)) return unstored.get(PREFIX + path) ?? null;
  return storage()?.getItem(PREFIX + path) ?? null;
}

/** Null deletes a file. Listeners hear of all the changes at once. */
export function write(changes: Record<string, string | null>): void {
  const wasStored = isStored();
  for (const [path, text] of Object.entries(changes)) unstored.set(PREFIX + path, text);
  store();
  const paths = Object.keys(changes);
  const isTyping = wasStored === isStored() && paths.every((path) => path.startsWith("page/"));
  for (const { listener, about } of listeners) {
    if (!isTyping || (about?.some(({ stem }) => `page/${stem}.json` in changes) ?? true))
      listener();
  }
}

export function files(): Files {
  const found: Files = {};
  for (const path of pathsUnder(PREFIX)) {
    const text = read(path);
    if (text !== null) found[path] = text;
  }
  return found;
}

/** False if some of the reader's work will be lost when this page is closed. */
export function isStored(): boolean {
  return unstored.size === 0;
}

/**
 * Call `listener` now, and after every change, in this tab or another. If it is only `about` some
 * exercises, it is spared each key that is typed in the others.
 */
export function watch(listener: () => void, about?: Exercise[]): void {
  listeners.push({ listener, about });
  addEventListener("storage", listener);
  addEventListener("pageshow", listener); // Back returns to a page that has missed events
  listener();
}

/**
 * Format 1 had one folder for all the books on a host. Each book starts from a copy, and leaves the
 * original for the others. If the copy does not fit, a later visit finishes it.
 */
function migrate(): void {
  const missing = pathsUnder(FORMAT_1).filter((path) => read(path) === null);
  const isDue = pathsUnder(PREFIX).length === 0 || storage()?.getItem(MIGRATING);
  if (!isDue || missing.length === 0) return;
  unstored.set(MIGRATING, "yes");
  for (const path of missing) unstored.set(PREFIX + path, localStorage.getItem(FORMAT_1 + path));
  store();
}

function store(): void {
  if (isStored()) return;
  for (const [key, text] of unstored) {
    try {
      if (text === null) localStorage.removeItem(key);
      else localStorage.setItem(key, text);
      unstored.delete(key);
    } catch {
      // It is tried again at the next change.
    }
  }
  if (isStored()) localStorage.removeItem(MIGRATING);
  askToPersist();
}

/** Otherwise a browser may delete the storage when it is short of room, or after a week unused. */
function askToPersist(): void {
  if (askedToPersist || !isSecureContext) return;
  askedToPersist = true;
  navigator.storage.persist().catch(() => undefined);
}

function pathsUnder(prefix: string): string[] {
  const keys = new Set([...Object.keys(storage() ?? {}), ...unstored.keys()]);
  const ours = [...keys].filter((key) => key.startsWith(prefix));
  return ours.map((key) => key.slice(prefix.length)).sort();
}

function storage(): Storage | null {
  try {
    return localStorage; // where site data is blocked, to name it is an error
  } catch {
    return null;
  }
}
