/** Ask Pagefind, and put what it finds in order. */

import { language, root } from "./course";
import { cutIntoWords, fromPairs, hasChinese, queryInPairs, stretchesOf } from "./search-chinese";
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
  // Pagefind goes by the page's language, whatever it is told, and would cut the pairs into words.
  const { lang } = document.documentElement;
  document.documentElement.lang = "en";
  const instance = pagefind.createInstance({ baseUrl: "/", excerptEllipsis: "…", excerptLength });
  document.documentElement.lang = lang;
  return instance;
}

async function search(query: string | null, options: object): Promise<Result[]> {
  return (await (await (loading ??= load())).search(query, options)).results;
}

/** The records that have the query as one of their names. They come before all other results. */
export function findNamed(query: string): Promise<Result[]> {
  return search(null, { filters: { name: keyOf(query) }, sort: { order: "asc" } });
}

function withPhrase(kind: Kind, text: string): Promise<Result[]> {
  return search(`"${queryInPairs(text).replaceAll('"', " ").trim()}"`, { filters: { kind } });
}

/** A record must have each stretch of Chinese whole. */
async function matching(kind: Kind, text: string): Promise<Result[]> {
  const [found, ...whole] = await Promise.all([
    search(queryInPairs(text), { filters: { kind } }),
    ...stretchesOf(text).map((stretch) => withPhrase(kind, stretch)),
  ]);
  return found.filter(({ id }) => whole.every((some) => some.some((each) => each.id === id)));
}

export async function find(query: string): Promise<Result[]> {
  const words = queryInPairs(query).replaceAll('"', " ").trim().split(/\s+/);
  const [named, terms, phrased, worded, entries] = await Promise.all([
    findNamed(query),
    matching("term", query),
    words.length > 1 ? withPhrase("page", query) : [],
    matching("page", query),
    matching("api", query),
  ]);
  // A Chinese word is a phrase to Pagefind, which ranks phrases without counting them.
  const rank = ({ id }: Result): number => worded.findIndex((each) => each.id === id);
  if (hasChinese(query)) phrased.sort((a, b) => rank(a) - rank(b));
  const tryApart = hasChinese(query) && !worded.length;
  const pages = tryApart ? await matching("page", cutIntoWords(query)) : worded;
  const like = named.length ? [] : terms.filter((term) => term.words.length >= words.length);
  const ranked = [named, like.slice(0, LIKE_TERMS), phrased, pages, terms, entries].flat();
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
