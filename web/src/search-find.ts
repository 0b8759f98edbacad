/** Ask Pagefind, and put what it finds in order. */

import { root } from "./course";
import { keyOf, type Kind } from "./search-names";

/** Its excerpt is HTML: escaped text, and a `mark` round each match. */
export interface Passage {
  title: string;
  /** From the site's root. */
  url: string;
  excerpt: string;
  weighted_locations: { balanced_score: number }[];
}

export interface Found {
  url: string;
  excerpt: string;
  meta: { title: string; summary?: string };
  /** The sections that match. */
  sub_results: Passage[];
}

export interface Result {
  id: string;
  /** The places of the matches in the record's own words, which leave out its summary. */
  words: number[];
  data(): Promise<Found>;
}

interface Pagefind {
  options(options: object): Promise<void>;
  search(query: string | null, options: object): Promise<{ results: Result[] }>;
}

/** For a query that names nothing, this many terms with a like name still come before the pages. */
const LIKE_TERMS = 2;

export async function find(query: string): Promise<Result[]> {
  const script = new URL("_static/pagefind/pagefind.js", root);
  const pagefind = (await import(script.href)) as Pagefind;
  await pagefind.options({ baseUrl: "/", excerptEllipsis: "…" });
  const matching = async (kind: Kind): Promise<Result[]> =>
    (await pagefind.search(query, { filters: { kind } })).results;
  const [{ results: named }, terms, pages, entries] = await Promise.all([
    pagefind.search(null, { filters: { name: keyOf(query) }, sort: { order: "asc" } }),
    matching("term"),
    matching("page"),
    matching("api"),
  ]);
  const count = query.trim().split(/\s+/).length;
  const like = named.length ? [] : terms.filter(({ words }) => words.length >= count);
  const ranked = [...named, ...like.slice(0, LIKE_TERMS), ...pages, ...terms, ...entries];
  // A record keeps its first place, and its last result, which knows where the words matched.
  return [...new Map(ranked.map((result) => [result.id, result])).values()];
}
