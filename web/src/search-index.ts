/** Write Pagefind's index during the build. tools/book/search.py sends the records. */

import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import { close, createIndex } from "pagefind";
import { inPairs, withStops } from "./search-chinese";
import { keyOf, type Kind } from "./search-names";

interface Job {
  folder: string;
  records: {
    kind: Kind;
    url: string;
    title: string;
    names: string[];
    html: string;
    summary: string;
  }[];
}

/** Controls and notices, what a search must not give away, and what has a record of its own. */
const LEFT_OUT = [
  "h1, .headerlink, .opening, .colab, .minutes, .tag_set-up, .aside, .exercise-title, summary, .day-map, .start",
  ".formula, .knobs, .stepper .controls, .caption > b",
  ".hint, .answer, #test-yourself, .quiz, .quiz-opening",
  ".gloss",
];
/** Pagefind's own search boxes and highlighter. */
const UNUSED = /-ui\.|-highlight\./;
const MOST_FRAGMENT_FILES = 300;

function checked<Reply extends { errors: string[] }>(reply: Reply): Reply {
  if (reply.errors.length) throw new Error(reply.errors.join("\n"));
  return reply;
}

function tag(use: "meta" | "filter" | "sort", name: string, value: string): string {
  const content = value.replaceAll("&", "&amp;").replaceAll('"', "&quot;");
  return `<meta data-pagefind-${use}="${name}[content]" content="${content}">`;
}

const { folder, records } = (await json(process.stdin)) as Job;
const { index } = checked(
  await createIndex({ excludeSelectors: LEFT_OUT, maxFragments: MOST_FRAGMENT_FILES }),
);
if (!index) throw new Error("Pagefind did not start.");
for (const [order, { kind, url, title, names, html, summary }] of records.entries()) {
  const head = [
    tag("meta", "title", inPairs(title)),
    summary && tag("meta", "summary", inPairs(summary)),
    tag("sort", "order", String(order)),
    tag("filter", "kind", kind),
    ...[...new Set(names.map(keyOf))].map((key) => tag("filter", "name", key)),
  ];
  // In every edition, so that English words are stemmed, and Chinese is not cut a second time.
  const content = `<html lang="en"><head>${head.join("")}</head><body>${inPairs(withStops(html))}</body></html>`;
  checked(await index.addHTMLFile({ url, content }));
}
for (const { path, content } of checked(await index.getFiles()).files) {
  if (UNUSED.test(path)) continue;
  await mkdir(dirname(join(folder, path)), { recursive: true });
  await writeFile(join(folder, path), content);
}
await close();
