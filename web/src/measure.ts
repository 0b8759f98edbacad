/** "Measure this machine": repeat the experiment of the chart above, and draw both results. */

import { button, make, messageOf, one } from "./dom";
import { t } from "./language";
import { chart } from "./measure-chart";
import type { Job, Values } from "./measure-protocol";
import { measure } from "./measure-run";

const LABEL = t("Measure this machine");

export function startMeasuring(box: HTMLElement): void {
  const job = JSON.parse(box.dataset.job ?? "") as Job;
  // One button starts and stops, so the keyboard's focus stays where it is.
  const control = button(LABEL, () => (running ? running.abort() : void run()));
  const bar = make("progress", { max: job.count, hidden: true, ariaLabel: t("Points measured") });
  const status = make("p", { role: "status" }, t("Repeat the experiment above in your browser."));
  const figure = make("div", { className: "chart" });
  let running: AbortController | null = null;
  let yours: Values | null = null;

  function draw(): void {
    if (yours && figure.clientWidth)
      figure.replaceChildren(...chart(job, yours, figure.clientWidth));
  }

  async function run(): Promise<void> {
    const points: Values = (yours = []);
    const progress = (words: string): void => {
      if (status.textContent !== words) status.textContent = words;
    };
    const point = (values: number[]): void => {
      bar.value = points.push(values);
      draw();
    };
    running = new AbortController();
    show("working");
    bar.value = 0;
    one(".how", box).hidden = false;
    draw();
    try {
      progress(await measure(job, { progress, point, signal: running.signal }));
      show("done");
    } catch (error) {
      progress(messageOf(error));
      show(running.signal.aborted ? "stopped" : "failed");
    }
    running = null;
  }

  function show(state: "working" | "done" | "stopped" | "failed"): void {
    box.dataset.state = state;
    bar.hidden = state !== "working";
    control.textContent = state === "working" ? t("Stop") : LABEL;
  }

  control.classList.add("primary");
  box.prepend(make("div", { className: "buttons" }, control, bar), status, figure);
  addEventListener("resize", draw);
}
