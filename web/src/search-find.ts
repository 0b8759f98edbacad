/** Ask Pagefind, and put what it finds in order. */

import { language, root } from "./course";
import { cutIntoWords, fromPairs, hasChinese, queryInPairs } from "./search-chinese";
import { keyOf, wordsOf, type Kind } from "./search-names";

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
  content: string;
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
  search(query: string | null, options: object): Promise<{ results: Result[] }>;
}

/** For a query that names nothing, this many terms with a like name still come before the pages. */
const LIKE_TERMS = 2;
const LEAST_LETTERS = 3;

let loading: Promise<Pagefind> | undefined;

async function load(): Promise<Pagefind> {
  const script = new URL("_static/pagefind/pagefind.js", root);
  const pagefind = (await import(script.href)) as { createInstance(options: object): Pagefind };
  const excerptLength = language === "en" ? 30 : 70; // in words, which in Chinese are characters
  return pagefind.createInstance({
    baseUrl: "/",
    excerptEllipsis: "…",
    excerptLength,
    language: "en",
  });
}

async function search(query: string | null, options: object): Promise<Result[]> {
  return (await (await (loading ??= load())).search(query, options)).results;
}

/** The records that have the query as one of their names. They come before all other results. */
export function findNamed(query: string): Promise<Result[]> {
  return search(null, { filters: { name: keyOf(query) }, sort: { order: "asc" } });
}

export async function find(query: string): Promise<Result[]> {
  const matching = (kind: Kind, text = query): Promise<Result[]> =>
    search(queryInPairs(text), { filters: { kind } });
  const words = queryInPairs(query).replaceAll('"', " ").trim().split(/\s+/);
  const [named, terms, withPhrase, pages, withWords, entries] = await Promise.all([
    findNamed(query),
    matching("term"),
    words.length > 1 ? search(`"${words.join(" ")}"`, { filters: { kind: "page" } }) : [],
    matching("page"),
    hasChinese(query) ? matching("page", cutIntoWords(query)) : [],
    matching("api"),
  ]);
  const like = named.length ? [] : terms.filter((term) => term.words.length >= words.length);
  const ranked = [
    named,
    like.slice(0, LIKE_TERMS),
    withPhrase,
    pages,
    withWords,
    terms,
    entries,
  ].flat();
  if (!named.length && ranked[0] && !resembles(await ranked[0].data(), query)) return [];
  const seen = new Set<string>();
  return ranked.filter(({ id }) => !seen.has(id) && seen.add(id));
}

/** Pagefind shortens a word that it does not know until it does, even down to one letter. */
function resembles({ meta, content }: Found, query: string): boolean {
  const text = keyOf(fromPairs(`${meta.title} ${meta.summary ?? ""} ${content}`));
  // Stemming may change the last letter of even the shortest word.
  return wordsOf(queryInPairs(keyOf(query))).some((word) =>
    text.includes(hasChinese(word) ? word : word.slice(0, -1).slice(0, LEAST_LETTERS)),
  );
}
