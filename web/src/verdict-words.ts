/**
 * Verdicts are stored in English, so that both editions and the notebooks share them. This keeps
 * the translations that Python has given, since a page shows a verdict before Python has started.
 */

import { book, language } from "./course";

/** The 1 is the format's version: a list of [English, translation], oldest first. */
const KEY = `kestrel/translations/1/${book}/${language}`;
const MOST_KEPT = 300;

export type Translations = [english: string, translated: string][];

const known = new Map(stored());
const listeners: (() => void)[] = [];

export function translated(english: string): string {
  return known.get(english) ?? english;
}

export function remember(translations: Translations): void {
  for (const [english, words] of [...stored(), ...translations]) {
    known.delete(english);
    known.set(english, words);
  }
  try {
    localStorage.setItem(KEY, JSON.stringify([...known].slice(-MOST_KEPT)));
  } catch {
    // Python translates them again on the next visit.
  }
  for (const listener of listeners) listener();
}

export function watchTranslations(listener: () => void): void {
  listeners.push(listener);
}

function stored(): Translations {
  try {
    return [...new Map(JSON.parse(localStorage.getItem(KEY) ?? "[]") as Translations)];
  } catch {
    return [];
  }
}
