/** Tint the words that a reader searched for. The browser paints them: no element is changed. */

import { button, one } from "./dom";
import { t } from "./language";
import { wordsOf } from "./search-names";

const PARAMETER = "highlight";
const NAME = "search-match"; // search.css gives it its colours
const LEFT_ALONE = "svg, math, style, script, button, .starter, .cm-editor, .controls";

/** The address that opens a page with the words of these texts tinted. */
export function highlighting(page: URL, texts: string[]): string {
  const every = texts.flatMap(wordsOf);
  const words = new Set(every.filter((word) => every.length === 1 || !/^\p{sc=Han}$/u.test(word)));
  const address = new URL(page);
  if (words.size) address.searchParams.set(PARAMETER, [...words].join(" "));
  return address.href;
}

export function highlightMatches(): void {
  const address = new URL(location.href);
  const words = wordsOf(address.searchParams.get(PARAMETER) ?? "");
  if (!words.length) return;
  address.searchParams.delete(PARAMETER);
  history.replaceState(history.state, "", address);
  if (!("highlights" in CSS)) return;
  const ranges = [...matches(one("main article"), words)];
  if (!ranges.length) return;
  const highlight = new Highlight();
  for (const range of ranges) highlight.add(range);
  CSS.highlights.set(NAME, highlight);
  const hide = button(t("Hide search matches"), () => {
    CSS.highlights.delete(NAME);
    hide.remove();
  });
  hide.classList.add("hide-matches");
  one("main").append(hide);
}

/** An English word must start with a match, unless that is so short that it must be the match. */
function* matches(article: HTMLElement, words: string[]): Generator<Range> {
  const choices = words
    .toSorted((a, b) => b.length - a.length)
    .map((word) => (/^\w+$/.test(word) ? `\\b${word}${word.length > 3 ? "\\w*" : "\\b"}` : word));
  const pattern = new RegExp(choices.join("|"), "gi");
  const texts = document.createTreeWalker(article, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode());) {
    if (text.parentElement?.closest(LEFT_ALONE)) continue;
    for (const { 0: word, index } of text.nodeValue?.matchAll(pattern) ?? []) {
      const range = new Range();
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      yield range;
    }
  }
}
