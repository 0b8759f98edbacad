/** Make a wrapped line of code go on to the right of its own indent. In Python that is meaning. */

import { all, make } from "./dom";

/** alive.css indents by this. */
export function indentOf(line: string): string {
  return `--indent: ${Math.max(line.search(/\S/), 0)}ch`;
}

/** Give each line of each listing an element of its own. */
export function indentListings(listings = all("article .highlight > pre")): void {
  for (const listing of listings) {
    const lines: (Node | string)[][] = [[]];
    for (const node of [...listing.childNodes]) {
      for (const [index, piece] of (node.textContent ?? "").split("\n").entries()) {
        if (index) lines.push([]);
        const copy = Object.assign(node.cloneNode(), { textContent: piece });
        if (piece) lines.at(-1)?.push(copy);
      }
    }
    const elements = lines.map((nodes) => {
      const line = make("span", { className: "code-line" }, ...nodes);
      line.style.cssText = indentOf(line.textContent);
      return nodes.length ? line : "";
    });
    listing.replaceChildren(...elements.flatMap((line, index) => (index ? ["\n", line] : [line])));
  }
}
