/** The sliders above a figure, on a chapter's page or on a slide. */

import { make, one } from "./dom";

interface Slider {
  name: string;
  labels: string[];
  at: number;
}

/** `show` gets the number of the frame that the sliders now choose. */
export function addControls(knobs: HTMLElement, show: (frame: number) => void): void {
  const sliders = JSON.parse(knobs.dataset.sliders ?? "") as Slider[];
  // The frames are in order, with the last slider moving fastest.
  const moved = (): void => {
    show(sliders.reduce((sum, { labels, at }) => sum * labels.length + at, 0));
  };
  one(".frame", knobs).before(...sliders.map((slider) => control(slider, moved)));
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
