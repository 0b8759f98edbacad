/** The search page. The query is in its address, so a search can be linked to and come back to. */

import { days, root } from "./course";
import { all, button, make, messageOf, one } from "./dom";
import { find, type Found, type Passage, type Result } from "./search-find";
import { highlighting } from "./search-highlight";

const AT_A_TIME = 10;
const SECTIONS = 2; // of one page

export async function startSearch(): Promise<void> {
  const query = new URLSearchParams(location.search).get("q")?.trim() ?? "";
  const input = one(".search-page input") as HTMLInputElement;
  const status = one("#search-results [role=status]");
  input.value ||= query;
  status.textContent = query
    ? "Searching…"
    : "Search for a term, a name in the code, or any words.";
  if (!query) return input.focus();
  document.title = `${query} · ${document.title}`;
  const list = make("ol", { className: "results" });
  const more = button("More results", () => void show(list.children.length + AT_A_TIME, true));
  let results: Result[] | undefined;

  async function show(count: number, focus: boolean): Promise<void> {
    more.disabled = true;
    try {
      results ??= await find(query);
      const next = results.slice(list.children.length, count);
      const items = await Promise.all(next.map(async (each) => item(await each.data(), query)));
      list.append(...items);
      status.textContent = `${counted(results.length)} for “${query}”.`;
      more.hidden = list.children.length === results.length;
      history.replaceState({ count }, "");
      if (focus) items[0]?.querySelector("a")?.focus();
    } catch (error) {
      status.textContent = `The search did not load (${messageOf(error)}). Reload to try again.`;
    }
    more.disabled = false;
  }

  more.hidden = true;
  status.after(list, more);
  await show((history.state as { count: number } | null)?.count ?? AT_A_TIME, false);
}

function counted(results: number): string {
  return `${results || "No"} result${results === 1 ? "" : "s"}`;
}

function item({ url, meta, excerpt, sub_results }: Found, query: string): HTMLElement {
  const day = days.find(({ page }) => url.startsWith(`/${page}#`));
  if (meta.summary) {
    const anchor = url.split("#")[1] ?? "";
    const where = make("span", { className: "where" }, day?.heading ?? anchor);
    const title = make("h2", {}, link(meta.title, url, day ? [query] : []));
    return make("li", {}, title, where, make("p", {}, meta.summary));
  }
  const best = sub_results.toSorted((a, b) => score(b) - score(a)).slice(0, SECTIONS);
  const passages = best.map((section) => {
    const text = marked(section.excerpt);
    const words = [query, ...all("mark", text).map((mark) => mark.textContent)];
    const heading = section.url === url ? [] : [link(section.title, section.url, words), " "];
    return make("p", {}, ...heading, text);
  });
  const title = make("h2", {}, link(meta.title, url, best.length ? [query] : []));
  return make("li", {}, title, ...(best.length ? passages : [make("p", {}, marked(excerpt))]));
}

function score({ weighted_locations }: Passage): number {
  return weighted_locations.reduce((sum, { balanced_score }) => sum + balanced_score, 0);
}

function link(words: string, url: string, matches: string[]): HTMLElement {
  return make("a", { href: highlighting(new URL(`.${url}`, root), matches) }, words);
}

function marked(excerpt: string): HTMLElement {
  const pieces = excerpt
    .replaceAll("&lt;", "<")
    .replaceAll("&gt;", ">")
    .split(/<\/?mark>/);
  return make("span", {}, ...pieces.map((text, i) => (i % 2 ? make("mark", {}, text) : text)));
}
