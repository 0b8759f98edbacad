/** Sliders that choose among frames which were drawn when the book was built. */

import { root } from "./course";
import { make, messageOf, one } from "./dom";
import { t } from "./language";

interface Slider {
  name: string;
  labels: string[];
  at: number;
}

export function startSliders(knobs: HTMLElement): void {
  const sliders = JSON.parse(knobs.dataset.sliders ?? "") as Slider[];
  const frame = one(".frame", knobs);
  const trouble = make("p", { className: "aside", role: "alert" });
  let fetching = new AbortController();

  async function redraw(): Promise<void> {
    fetching.abort();
    const { signal } = (fetching = new AbortController());
    // The frames are in order, with the last slider moving fastest.
    const number = sliders.reduce((sum, { labels, at }) => sum * labels.length + at, 0);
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
  frame.before(...sliders.map((slider) => control(slider, () => void redraw())), trouble);
}

function control(slider: Slider, moved: () => void): HTMLElement {
  const max = String(slider.labels.length - 1);
  // After Back the page has its first picture again, so the browser must not restore the thumb.
  const input = make("input", { type: "range", max, autocomplete: "off" });
  const shown = make("span", { className: "value", ariaHidden: "true" });
  const label = (): void => {
    shown.textContent = input.ariaValueText = slider.labels[slider.at] ?? "";
  };
  input.value = String(slider.at);
  input.oninput = () => {
    slider.at = input.valueAsNumber;
    label();
    moved();
  };
  label();
  return make("label", { className: "slider" }, make("span", {}, slider.name), input, shown);
}
