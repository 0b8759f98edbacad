/** What the index and the search page agree on. */

export type Kind = "term" | "page" | "api";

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
