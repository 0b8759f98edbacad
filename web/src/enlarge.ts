/** On a narrow screen, a tap on a figure opens it at its full size, to be scrolled. */

import { all, button, make } from "./dom";
import { t } from "./language";

const FIGURE = ":is(.cell_output, .kestrel) :is(svg[role=img], img)";
const NARROW = matchMedia("(max-width: 720px)"); // book.css shows the buttons at the same width

export function startEnlarging(): void {
  const holders = all(`article :is(.cell_output, .kestrel:not(.cell_output *))`);
  for (const holder of holders) holder.after(enlargeButton(holder) ?? "");
  addEventListener("click", ({ target }) => {
    const figure = target instanceof Element && target.closest(`article ${FIGURE}`);
    if (figure && NARROW.matches) enlarge([figure]);
  });
}

/** Null if `holder` has no figure. */
export function enlargeButton(holder: Element): HTMLElement | null {
  if (!holder.querySelector(FIGURE)) return null;
  const opener = button(t("Enlarge"), () => enlarge(all(FIGURE, holder).filter(isShown)));
  opener.classList.add("enlarge");
  return opener;
}

function isShown(figure: Element): boolean {
  return figure.getClientRects().length > 0 && getComputedStyle(figure).visibility === "visible";
}

function enlarge(figures: Element[]): void {
  const copies = figures.map((figure) => figure.cloneNode(true));
  const view = make("div", { tabIndex: 0, role: "group", ariaLabel: t("Figure") }, ...copies);
  const dialog = make("dialog", { className: "enlarged", ariaLabel: t("Enlarged figure") });
  dialog.append(
    button(t("Close"), () => dialog.close()),
    view,
  );
  dialog.onclose = () => dialog.remove();
  document.body.appendChild(dialog).showModal();
}
