/** A deck's script. reveal.js turns the slides, and a stepper's frames are its fragments. */

import Reveal from "reveal.js";
import Notes from "reveal.js/plugin/notes";
import { all, one } from "./dom";
import { addControls } from "./slider-controls";

const deck = new Reveal(one(".reveal"), {
  width: 1152,
  height: 720,
  margin: 0,
  maxScale: 8,
  center: false,
  display: "flex",
  hash: true,
  // @ts-expect-error reveal.js's types admit only null, though it reads seconds here
  defaultTiming: 60, // turns on the pacing timer, which reads each slide's own time
  slideNumber: "c/t",
  transition: "none",
  controlsTutorial: false,
  scrollActivationWidth: 0,
  pdfSeparateFragments: false,
  plugins: [Notes],
});

function startSliders(knobs: HTMLElement): void {
  const frames = all("template", knobs);
  const frame = one(".frame", knobs);
  addControls(knobs, (number) => (frame.innerHTML = frames[number]?.innerHTML ?? ""));
  // reveal.js ignores keys in an input. A clicker's must still work once a slider has been dragged.
  knobs.onkeydown = (event) => {
    if (!["PageDown", "PageUp", "Escape"].includes(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    (event.target as HTMLElement).blur();
    if (event.key === "PageDown") deck.next();
    if (event.key === "PageUp") deck.prev();
  };
}

all(".knobs").forEach(startSliders);
void deck.initialize().then(() => document.documentElement.classList.add("alive"));
