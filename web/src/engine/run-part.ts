/** "Run in the engine": a short run of the real model, with one part of the reader's in it. */

import { type Exercise, root } from "../course";
import { button, make, messageOf, withCode } from "../dom";
import { sentences } from "../joining";
import { t } from "../language";
import { Client } from "./client";
import { Inside } from "./inside";
import { LoadButton } from "./load-button";
import { Progress } from "./progress";
import type { Call, Event } from "./protocol";
import { Transcript } from "./replies";

const GUESSING_DAY = 33;

/** One for the page, since each would hold the model. */
const client = new Client();
let running: AbortController | null = null;

/** The first press on a page asks before it fetches the model. */
export async function runPart(exercise: Exercise, place: HTMLElement): Promise<void> {
  const href = new URL("book/engine.html", root).href;
  const [before = "", after = ""] = t("{page} runs all your parts together.").split("{page}");
  const more = make("p", {}, before, make("a", { href }, t("Your engine")), after);
  const load = new LoadButton(() => running ?? start());
  const left = client.isLoaded ? 0 : await load.update();
  const start = (): void => {
    const run = new PartRun(exercise);
    place.replaceChildren(run.element, more);
    void run.start();
  };
  if (running) {
    if (!place.querySelector("[aria-busy=true]")) {
      place.replaceChildren(
        make("p", {}, t("The engine is running another part. Try again soon.")),
      );
    }
  } else if (exercise.notHere) {
    const command = exercise.day === 30 ? "kestrel serve --mine" : "kestrel chat --mine";
    const said = t(
      "Yours cannot run here, because {why}. On your own machine, `{command}` runs it.",
      { why: exercise.notHere, command },
    );
    place.replaceChildren(make("p", {}, ...withCode(said)), more);
  } else if (left) {
    const why = t("This runs a real model in your browser. It is fetched once, and kept.");
    place.replaceChildren(make("p", {}, why), make("div", { className: "buttons" }, load.element));
    load.element.focus();
  } else start();
}

class PartRun {
  readonly element = make("div", { ariaBusy: "true" });
  private readonly progress = new Progress();
  private readonly transcript = new Transcript();
  private readonly inside = new Inside();
  private readonly calls = make("div", { className: "calls" });
  private readonly columns = make("div", { className: "engine-columns", hidden: true });

  constructor(private readonly exercise: Exercise) {}

  async start(): Promise<void> {
    const stopper = (running = new AbortController());
    const stop = button(t("Stop"), () => stopper.abort());
    const { day, name } = this.exercise;
    this.columns.append(
      make("div", { className: "chat" }, this.transcript.element),
      this.inside.element,
    );
    this.element.append(stop, this.progress.element, this.calls, this.columns);
    stop.focus({ preventScroll: true });
    this.progress.say(t("The engine is running."));
    try {
      await client.run(
        { kind: "part", parts: [[day, name]], off: [], again: [name] },
        {
          progress: (words, share) => this.progress.say(words, share),
          heard: (event) => this.hear(event),
          signal: stopper.signal,
        },
      );
    } catch (error) {
      if (!stopper.signal.aborted) this.progress.warn(messageOf(error));
    }
    running = null;
    this.transcript.endJob();
    this.progress.say(stopper.signal.aborted ? t("Stopped.") : "");
    this.element.ariaBusy = "false";
    if (document.activeElement === stop) {
      this.element.tabIndex = -1;
      this.element.focus({ preventScroll: true });
    }
    stop.remove();
  }

  private hear(event: Event): void {
    const { name } = this.exercise;
    if (event.kind === "parts" && !event.parts[name]?.runs) {
      const why = event.parts[name]?.why ?? "";
      this.progress.warn(t("Your `{name}` does not run, because {why}", { name, why }));
    }
    if (event.kind === "error" || event.kind === "notice") this.progress.warn(event.message);
    if (event.kind === "asked") {
      this.progress.say(t("The engine is running."));
      this.columns.hidden = false;
      this.transcript.ask(event.number, event.question, true);
    }
    if (event.kind === "step") {
      this.transcript.update(event.replies);
      this.inside.update(event);
    }
    if (event.kind === "calls") this.showCalls(event.count, event.calls);
  }

  private showCalls(count: number, calls: Call[]): void {
    const { day, name } = this.exercise;
    const few = [
      t("The engine called your `{name}` once.", { name }),
      t("The engine called your `{name}` twice.", { name }),
    ];
    const times = count.toLocaleString("en");
    const idle = count === 0 && day === GUESSING_DAY;
    const said = sentences(
      few[count - 1] ?? t("The engine called your `{name}` {times} times.", { name, times }),
      count > calls.length ? t("Here are some of those calls.") : "",
      idle ? t("It guesses tokens only where that is faster, and here it was not.") : "",
    );
    const items = calls.map(({ step, call, result, effect }) =>
      make(
        "li",
        {},
        make("span", {}, step ? t("Step {step}", { step }) : t("At the start")),
        make("code", {}, result ? t("{call} gave {result}", { call, result }) : call),
        ...(effect ? [make("small", {}, effect)] : []),
      ),
    );
    this.calls.append(make("p", {}, ...withCode(said)), make("ul", {}, ...items));
  }
}
