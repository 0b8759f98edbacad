/** The page's words in the language of its edition. Workers can use this too. */

// tools/book/scripts.py gives this its value: each English message's translation, if it has one.
declare const MESSAGES: Record<string, string>;

const translations = new Map(Object.entries(MESSAGES));

/**
 * `t("Day {day} is done.", { day })`. The message must be one whole sentence or label, in one plain
 * string literal, and the call must not be inside a template string: Babel extracts it from there.
 */
export function t(message: string, values: Record<string, string | number> = {}): string {
  const words = translations.get(message) ?? message;
  return words.replace(/\{(\w+)\}/g, (field, name: string) => String(values[name] ?? field));
}
