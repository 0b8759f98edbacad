/** What the index, the search page and the highlighter agree on. */

export type Kind = "term" | "page" | "api";

export function wordsOf(text: string): string[] {
  return text.toLowerCase().match(/\p{sc=Han}+|(?:(?!\p{sc=Han})[\p{L}\p{N}_])+/gu) ?? [];
}

/** A name as it is looked up: case, hyphens and the spaces beside Chinese make no difference. */
export function keyOf(name: string): string {
  return name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/['’"]|\(\)/g, "")
    .replace(/[\s\p{Pd},]+/gu, " ")
    .replace(/ (?=\p{sc=Han})|(?<=\p{sc=Han}) /gu, "")
    .trim();
}
