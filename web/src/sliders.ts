/** Sliders that choose among frames which were drawn when the book was built. */

import { root } from "./course";
import { make, messageOf, one } from "./dom";
import { t } from "./language";
import { addControls } from "./slider-controls";

export function startSliders(knobs: HTMLElement): void {
  const frame = one(".frame", knobs);
  const trouble = make("p", { className: "aside", role: "alert" });
  let fetching = new AbortController();

  async function redraw(number: number): Promise<void> {
    fetching.abort();
    const { signal } = (fetching = new AbortController());
    try {
      const path = `_static/frames/${knobs.dataset.frames}/${number}.html`;
      const response = await fetch(new URL(path, root), { signal });
      if (!response.ok) throw new Error(t("status {status}", { status: response.status }));
      frame.innerHTML = await response.text();
      frame.dataset.number = String(number);
      trouble.textContent = "";
    } catch (error) {
      if (signal.aborted) return;
      trouble.textContent = t("The picture did not load ({why}). This is the old one.", {
        why: messageOf(error),
      });
    }
  }

  frame.ariaLive = "polite";
  addControls(knobs, (number) => void redraw(number));
  frame.before(trouble);
}
