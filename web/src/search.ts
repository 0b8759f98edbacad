/** The search page. The query is in its address, so a search can be linked to and come back to. */

import { days, root } from "./course";
import { all, button, make, messageOf, one } from "./dom";
import { t } from "./language";
import { fromPairs, hasChinese } from "./search-chinese";
import { find, type Found, type Passage } from "./search-find";
import { highlighting } from "./search-highlight";
import { wordsOf } from "./search-names";

const AT_A_TIME = 10;
const SECTIONS = 2; // of one page

export function startSearch(): void {
  const input = one(".search-page input") as HTMLInputElement;
  const status = one("#search-results [role=status]");
  const title = document.title;
  let shown: HTMLElement | undefined;

  function search(): void {
    const query = (input.value = new URLSearchParams(location.search).get("q")?.trim() ?? "");
    document.title = query ? `${query} · ${title}` : title;
    status.textContent = query
      ? t("Searching…")
      : t("Search for a term, a name in the code, or any words.");
    shown?.remove();
    status.after((shown = make("div")));
    if (query) listResults(query, shown, status);
    else input.focus();
  }

  one(".search-page form").onsubmit = (event) => {
    event.preventDefault();
    history.pushState(null, "", `?${new URLSearchParams({ q: input.value })}`);
    search();
  };
  addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    // The theme's own shortcut has run by now. It leaves a box that already has the focus.
    if (key.toLowerCase() !== "k" || !(ctrlKey || metaKey)) return;
    input.focus();
    input.select();
  });
  addEventListener("popstate", search);
  search();
}

/** A newer search takes the holder off the page. This one then has nothing more to say. */
function listResults(query: string, holder: HTMLElement, status: HTMLElement): void {
  const finding = find(query);
  const list = make("ol", { className: "results" });
  const more = button(t("More results"), () => {
    const first = list.children.length;
    void showUpTo(first + AT_A_TIME).then(() => list.children[first]?.querySelector("a")?.focus());
  });

  async function showUpTo(count: number): Promise<void> {
    more.remove();
    let said;
    try {
      const results = await finding;
      const next = results.slice(list.children.length, count);
      list.append(...(await Promise.all(next.map(async (each) => item(await each.data(), query)))));
      if (count < results.length) holder.append(more);
      said = counted(results.length, query);
    } catch (error) {
      said = t("The search did not load ({why}). Reload the page to try again.", {
        why: messageOf(error),
      });
    }
    if (!holder.isConnected) return;
    status.textContent = said;
    history.replaceState({ count }, ""); // so that Back brings as many results as there were
  }

  holder.append(list);
  void showUpTo((history.state as { count: number } | null)?.count ?? AT_A_TIME);
}

function counted(count: number, query: string): string {
  if (count === 0) return t("No results for “{query}”.", { query });
  if (count === 1) return t("1 result for “{query}”.", { query });
  return t("{count} results for “{query}”.", { count, query });
}

function item({ url, meta, excerpt, sub_results }: Found, query: string): HTMLElement {
  const day = days.find(({ page }) => url.startsWith(`/${page}#`));
  if (meta.summary) {
    const anchor = url.split("#")[1] ?? "";
    const where = make("span", { className: "where" }, day?.heading ?? anchor);
    const title = make("h2", {}, link(meta.title, url, day ? [query] : []));
    return make("li", {}, title, where, make("p", {}, fromPairs(meta.summary)));
  }
  const best = sub_results.toSorted((a, b) => score(b) - score(a)).slice(0, SECTIONS);
  const passages = best.map((section) => {
    const text = marked(afterHeading(section));
    const words = [query, ...all("mark", text).map((mark) => mark.textContent)];
    const heading = section.url === url ? [] : [link(section.title, section.url, words), " "];
    return make("p", {}, ...heading, text);
  });
  const title = make("h2", {}, link(meta.title, url, [query]));
  return make("li", {}, title, ...(best.length ? passages : [make("p", {}, marked(excerpt))]));
}

function score({ weighted_locations }: Passage): number {
  return weighted_locations.reduce((sum, { balanced_score }) => sum + balanced_score, 0);
}

/** Pagefind takes a heading for its section's first sentence, and may start part of the way in. */
function afterHeading({ title, excerpt }: Passage): string {
  const words = excerpt.replace(/^… /, "").split(" ");
  const heading = ` ${wordsOf(fromPairs(title)).join(" ")}`;
  const start = hasChinese(title) ? "" : " ";
  const ends = (count: number): boolean =>
    heading.endsWith(
      `${start}${wordsOf(marked(words.slice(0, count).join(" ")).textContent).join(" ")}`,
    );
  const count =
    words.findLastIndex((word, i) => /[.?!。？！](<\/mark>)?$/.test(word) && ends(i + 1)) + 1;
  return count ? words.slice(count).join(" ") : excerpt;
}

function link(words: string, url: string, matches: string[]): HTMLElement {
  return make(
    "a",
    { href: highlighting(new URL(`.${url}`, root), matches) },
    fromPairs(words).replace(/。$/, ""),
  );
}

function marked(excerpt: string): HTMLElement {
  const pieces = fromPairs(excerpt)
    .replace(/ (?=[,.;:](?: |$))/g, "") // the gap where a term's gloss was left out
    .replaceAll("&lt;", "<")
    .replaceAll("&gt;", ">")
    .split(/<\/?mark>/);
  return make("span", {}, ...pieces.map((text, i) => (i % 2 ? make("mark", {}, text) : text)));
}
