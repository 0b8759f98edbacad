/** An exercise's Check button, and the place where its verdict appears. */

import * as answers from "./answers";
import type { Exercise } from "./course";
import { button, make, messageOf, withCode } from "./dom";
import { enlargeButton } from "./enlarge";
import * as folder from "./folder";
import { sentences } from "./joining";
import { t } from "./language";
import type { AboutCode } from "./protocol";
import * as python from "./python";
import { translated, watchTranslations } from "./verdict-words";

const UNSTORED = t(
  "But this browser could not store it. Download your work before you leave this page.",
);
const OLD = t("You have changed the code since this verdict:");
const STATES = { passed: t("Passed."), "not right": t("Not right."), "not yet": t("Not yet.") };

export class Checking {
  readonly button = button(t("Check"), () => (this.running ? this.running.abort() : this.start()));
  readonly printed = make("pre", { className: "printed", hidden: true, tabIndex: 0 });
  readonly verdict = make("div", { className: "result", role: "status" });
  private running: AbortController | null = null;
  /** The stored verdict that was last drawn, so that typing does not draw it again. */
  private drawn = "";
  /** Pictures are not stored. This is the last one, and the message that it goes with. */
  private picture = { message: "", html: "" };

  constructor(
    private readonly exercise: Exercise,
    private readonly question: () => AboutCode,
  ) {
    this.button.classList.add("primary");
    Object.assign(this.printed, { role: "group", ariaLabel: t("What your code printed") });
    folder.watch(() => this.draw(), [exercise]);
    watchTranslations(() => this.draw());
  }

  start(): void {
    if (this.running) return;
    this.running = new AbortController();
    this.button.textContent = t("Stop");
    this.clearPrinted();
    void this.run(this.running.signal);
  }

  clearPrinted(): void {
    this.printed.replaceChildren();
    this.printed.hidden = true;
  }

  private async run(signal: AbortSignal): Promise<void> {
    const { draft } = answers.answerOf(this.exercise);
    try {
      const { verdict, picture = "" } = await python.check({
        question: this.question(),
        progress: (words) => signal.aborted || this.say("working", words),
        printed: (text) => {
          this.printed.append(text);
          this.printed.hidden = false;
        },
        signal,
      });
      this.picture = { message: verdict?.message ?? "", html: picture };
      this.finish();
      this.drawn = "";
      answers.change(this.exercise, { verdict: verdict ? { ...verdict, draft } : null });
    } catch (error) {
      this.finish();
      this.drawn = this.stored();
      this.say("stopped", messageOf(error));
    }
  }

  private finish(): void {
    this.running = null;
    this.button.textContent = t("Check");
  }

  /** All that decides what is drawn. */
  private stored(): string {
    const { verdict, draft, cleared } = answers.answerOf(this.exercise);
    const words = verdict && [verdict.message, verdict.note].map(translated);
    return JSON.stringify([verdict, words, verdict?.draft === draft, cleared, folder.isStored()]);
  }

  private draw(): void {
    if (this.running || this.drawn === this.stored()) return;
    this.drawn = this.stored();
    const { verdict, draft, cleared } = answers.answerOf(this.exercise);
    if (!verdict?.message || cleared !== null) {
      this.verdict.replaceChildren();
      delete this.verdict.dataset.state;
      return;
    }
    const { state, message, counts } = verdict;
    const isOld = verdict.draft !== draft;
    const note = counts && !folder.isStored() ? UNSTORED : translated(verdict.note);
    const words = [translated(message), note].filter(Boolean).join("\n");
    this.say(
      isOld ? "old" : state,
      isOld ? `${OLD}\n` : "",
      make("b", {}, STATES[state]),
      ...withCode(sentences(STATES[state], words).slice(STATES[state].length)),
    );
    if (this.picture.message === message && this.picture.html) {
      this.verdict.insertAdjacentHTML("beforeend", this.picture.html);
      this.verdict.append(enlargeButton(this.verdict) ?? "");
    }
  }

  private say(state: string, ...words: (Node | string)[]): void {
    if (this.verdict.dataset.state === state && this.verdict.textContent === words[0]) return;
    this.verdict.dataset.state = state;
    this.verdict.replaceChildren(make("p", {}, ...words));
  }
}
