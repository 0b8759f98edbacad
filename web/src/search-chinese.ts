/**
 * Chinese has no spaces between its words, so the index holds each pair of neighbouring characters
 * as a word: 缓存行 becomes "缓存 存行 行". Any stretch of a sentence can then be found.
 */

const WIDE = "\\p{sc=Han}\\u3000-\\u303f\\uff00-\\uffef";
/** A character, and the next one, which may be in a link or in emphasis. */
const PAIR = /\p{sc=Han}(?=(?:<\/?(?:a|em|strong|span)\b[^>]*>)*(\p{sc=Han})|)/gu;
const STOP = /[\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f]|(?<=\p{sc=Han})[“”—…]+/gu;
const MARKS = "(?:</?mark>)*";
const GAP = new RegExp(
  `(?<=[${WIDE}“”—]${MARKS}) +(?=${MARKS}[${WIDE}“”—])| +(?=[，。；：？！、（）])|(?<=[，。；：？！、（）]) +`,
  "gu",
);

export function hasChinese(text: string): boolean {
  return /\p{sc=Han}/u.test(text);
}

/** For the index. It may be HTML. */
export function inPairs(text: string): string {
  return text.replace(STOP, " $& ").replace(PAIR, " $&$1 ");
}

/** A query's last character needs no word of its own, unless it stands alone. */
export function queryInPairs(query: string): string {
  return query
    .replace(STOP, " ")
    .replace(/\p{sc=Han}+/gu, (run) => inPairs(run).replace(/(?<=\S) +\S $/u, " "));
}

/** The text as it was, from the index. A marked pair marks its second character too. */
export function fromPairs(text: string): string {
  if (!hasChinese(text)) return text;
  return text
    .replace(/(\p{sc=Han})(\p{sc=Han})<\/mark> (\2\p{sc=Han}?)/gu, "$1$2 $3</mark>")
    .replace(/(\p{sc=Han})\p{sc=Han}/gu, "$1")
    .replace(GAP, "")
    .replace(/<\/mark><mark>/g, "");
}

/** Pagefind ends an English heading or cell with a full stop, and would run a Chinese one on. */
export function withStops(html: string): string {
  return html.replace(/(?<=[\p{sc=Han}）”])(?=<a class="headerlink"|(?:<\/p>)?<\/t[dh]>)/gu, "。");
}

/** Each stretch of two characters or more. */
export function stretchesOf(query: string): string[] {
  return query.match(/\p{sc=Han}{2,}/gu) ?? [];
}

/** With a space between its words, as well as the browser can tell them. */
export function cutIntoWords(query: string): string {
  const cut = new Intl.Segmenter("zh", { granularity: "word" }).segment(query);
  return Array.from(cut, ({ segment }) => segment).join(" ");
}
