/** The page "Your engine": a chat and ready scenes, beside the engine's insides. */

import { button, make, messageOf, one, withCode } from "../dom";
import { listOf, sentences } from "../joining";
import { t } from "../language";
import { Client, SilenceError } from "./client";
import { Inside } from "./inside";
import { Kept } from "./kept";
import { LoadButton } from "./load-button";
import { Parts } from "./parts";
import { Progress } from "./progress";
import type { Event, Message, Task } from "./protocol";
import { Transcript } from "./replies";

const MOST_CHARACTERS = 20_000; // in a message. The engine holds 3,072 tokens
/** By its name in `scenes.py`: its title, and what to look for. */
const SCENES = {
  document: [
    t("A long document"),
    t(
      "Three questions about one handbook. Only the first has to read it. Reload the page and run " +
        "this again: now none does.",
    ),
  ],
  crowd: [
    t("Eight users at once"),
    t("One arrives every second step, and joins the batch at once. They share the system prompt."),
  ],
  "small pool": [
    t("A pool too small"),
    t(
      "Three stories in 8 blocks. When the pool runs out, the youngest request is preempted, and " +
        "catches up later.",
    ),
  ],
} as const;

export function startEnginePage(): void {
  new EnginePage().show();
}

class EnginePage {
  private readonly client = new Client();
  private readonly transcript = new Transcript();
  private readonly inside = new Inside();
  private readonly parts = new Parts();
  private readonly progress = new Progress();
  private readonly kept = new Kept(() => {
    this.client.close();
    void this.refresh();
  });
  private readonly load = new LoadButton(() => void this.start());
  private readonly stop = button(t("Stop"), () => this.running?.abort());
  private readonly send = button(t("Send"), () => void this.chat());
  private readonly fresh = button(t("New chat"), () => this.clear());
  private readonly scenes = Object.entries(SCENES).map(([scene, [title, about]]) =>
    button(title, () => void this.scene(scene, about)),
  );
  private readonly message = make("textarea", { rows: 2, ariaLabel: t("Message") });
  private readonly document = make("input", { type: "checkbox" });
  private readonly sampling = make("input", { type: "checkbox" });
  private messages: Message[] = [];
  private running: AbortController | null = null;

  show(): void {
    this.send.classList.add("primary");
    this.message.placeholder = t("Enter sends. Shift+Enter starts a new line.");
    this.message.onkeydown = (key) => {
      if (key.key !== "Enter" || key.shiftKey) return;
      key.preventDefault();
      void this.chat();
    };
    const row = (...children: (Node | string)[]): HTMLElement =>
      make("div", { className: "buttons" }, ...children);
    const chat = make(
      "div",
      { className: "chat" },
      this.transcript.element,
      this.message,
      row(this.send, this.stop, this.fresh),
      make("label", {}, this.document, t("Put a handbook of 1,000 tokens before the chat")),
      make("label", {}, this.sampling, t("Sample, at temperature 0.8")),
    );
    one("#engine").replaceChildren(
      row(this.load.element, make("span", {}, t("Scenes:")), ...this.scenes),
      this.progress.element,
      this.parts.summary,
      make("div", { className: "engine-columns" }, chat, this.inside.element),
    );
    one(".bd-article-container").classList.add("wide");
    one("#engine-parts").replaceChildren(this.parts.element);
    one("#engine-kept").replaceChildren(this.kept.element);
    void this.refresh();
  }

  private async start(): Promise<void> {
    await this.run({ kind: "start" });
    if (!this.client.isLoaded) return;
    this.progress.say(t("The engine is ready."));
    this.message.focus({ preventScroll: true });
  }

  private async scene(scene: string, about: string): Promise<void> {
    if (!this.isReady()) return;
    this.clear();
    this.transcript.say("aside", about);
    await this.run({ kind: "scene", scene });
    this.document.checked = scene === "document";
  }

  /** A message that gets no reply goes back into the box. */
  private async chat(): Promise<void> {
    const content = this.message.value.toWellFormed().trim();
    if (!content || !this.isReady()) return;
    if (content.length > MOST_CHARACTERS) {
      this.progress.warn(t("A message may have at most 20,000 characters."));
      return;
    }
    const messages: Message[] = [...this.messages, { role: "user", content }];
    const temperature = this.sampling.checked ? 0.8 : 0;
    this.message.value = "";
    await this.run({ kind: "chat", messages, document: this.document.checked, temperature });
    const reply = this.transcript.textOf(1);
    if (reply) this.messages = [...messages, { role: "assistant", content: reply }];
    else this.message.value ||= content;
  }

  private isReady(): boolean {
    if (this.running) return false;
    if (!this.client.isLoaded) this.progress.say(t("Press Load the model first."));
    return this.client.isLoaded;
  }

  private clear(): void {
    if (this.running) return;
    this.messages = [];
    this.transcript.element.replaceChildren();
  }

  private async run(task: Task): Promise<void> {
    if (this.running) return;
    const { signal } = (this.running = new AbortController());
    this.transcript.startJob();
    this.inside.startJob();
    this.progress.warn("");
    this.progress.say(t("The engine is running."));
    this.enable();
    try {
      await this.client.run(
        { ...task, ...this.parts.takeChoices() },
        {
          progress: (words, share) => this.progress.say(words, share),
          heard: (event) => this.hear(event, task.kind === "scene"),
          signal,
        },
      );
    } catch (error) {
      if (!signal.aborted) this.progress.warn(sentences(messageOf(error), this.suspects(error)));
    }
    this.running = null;
    this.transcript.endJob();
    this.progress.say(
      signal.aborted ? t("Stopped.") : this.client.isLoaded ? t("The engine is ready.") : "",
    );
    void this.refresh();
  }

  private suspects(error: unknown): string {
    const names = error instanceof SilenceError ? this.parts.switchAllOff() : [];
    if (!names.length) return "";
    return t("One of these may never have returned, so ours now run: {names}.", {
      names: listOf(names),
    });
  }

  private hear(event: Event, numbered: boolean): void {
    if (event.kind === "parts") this.parts.update(event.parts);
    if (event.kind === "asked") this.transcript.ask(event.number, event.question, numbered);
    if (event.kind === "error" || event.kind === "notice") this.progress.warn(event.message);
    if (event.kind === "step") {
      this.transcript.update(event.replies);
      this.inside.update(event);
    }
    if (event.kind === "fault") {
      this.transcript.undoJob();
      this.inside.startJob();
      this.transcript.say(
        "fault",
        ...withCode(t("Your {fault} Ours stands in.", { fault: event.message })),
      );
    }
  }

  /** A button that has the focus is never `disabled`: the keyboard would lose its place. */
  private enable(): void {
    const busy = (this.kept.busy = this.running !== null);
    const ready = this.client.isLoaded && !busy;
    for (const each of [this.send, ...this.scenes]) each.ariaDisabled = String(!ready);
    for (const each of [this.load.element, this.fresh]) each.ariaDisabled = String(busy);
    this.stop.ariaDisabled = String(!busy);
    this.load.element.hidden = this.client.isLoaded;
  }

  private async refresh(): Promise<void> {
    this.enable();
    await this.load.update();
    await this.kept.update();
  }
}
