/** The conversation: each question, its reply as it comes, and which of its tokens were hits. */

import { make, setText } from "../dom";
import { listOf, sentences } from "../joining";
import { t } from "../language";
import type { ReplyNews } from "./protocol";

const SOURCES = [
  ["reused", t("from memory")],
  ["stored", t("from storage")],
  ["written", t("computed")],
] as const;
/** In milliseconds. Laying the page out for every token would take time from the engine. */
const SHOW_EVERY = 60;
const ENDS: Record<string, string> = { abort: t("Stopped."), length: t("It reached its limit.") };

export class Reply {
  text = "";
  readonly question: HTMLElement;
  readonly element: HTMLElement;
  private readonly words = make("p", { className: "words" }, "…");
  private readonly figures = make("p", { className: "aside" }, t("Waiting"));
  private readonly prompt = make("details", { className: "prompt", hidden: true });
  private ended = false;

  constructor(question: string, label: string) {
    const who = label ? [make("b", {}, `${label} `)] : [];
    this.question = make("p", { className: "question" }, ...who, question);
    this.element = make("div", { className: "reply", role: "article", ariaBusy: "true" });
    this.element.ariaLabel = t("Reply to: {question}", { question: question.slice(0, 80) });
    this.element.append(this.words, this.figures, this.prompt);
  }

  update({ text, tokens, end, prompt, firstSeconds, tokensPerSecond = 0 }: ReplyNews): void {
    if (prompt) this.showPrompt(prompt);
    if (text !== this.text || end) setText(this.words, (this.text = text));
    let said = this.prompt.hidden ? t("Waiting") : t("Reading the prompt");
    if (firstSeconds !== undefined) {
      this.element.dataset.firstTokenSeconds = firstSeconds.toFixed(3);
      const figures = {
        seconds: firstSeconds.toFixed(2),
        tokens,
        rate: tokensPerSecond.toFixed(1),
      };
      said =
        tokens > 1
          ? t("First token after {seconds} s; {tokens} tokens at {rate} a second", figures)
          : t("First token after {seconds} s", figures);
    }
    setText(this.figures, sentences(ENDS[end ?? ""] ?? "", end && !tokens ? "" : said));
    if (end) this.end(tokensPerSecond);
  }

  /** If the engine has not ended it. */
  abandon(): void {
    if (this.ended) return;
    this.figures.textContent = t("It was not finished.");
    this.end(0);
  }

  private end(tokensPerSecond: number): void {
    this.ended = true;
    this.element.ariaBusy = "false";
    this.element.dataset.cachedTokens ??= "0";
    this.element.dataset.tokensPerSecond = tokensPerSecond.toFixed(2);
  }

  private showPrompt(pieces: NonNullable<ReplyNews["prompt"]>): void {
    const [bar, text] = [make("span", { className: "hits" }), make("pre", { tabIndex: 0 })];
    const counts = [];
    for (const [index, [className, source]] of SOURCES.entries()) {
      const piece = pieces[index];
      if (!piece?.tokens) continue;
      bar.appendChild(make("i", { className })).style.flexGrow = String(piece.tokens);
      text.append(make("mark", { className, title: source }, piece.text));
      counts.push(`${piece.tokens.toLocaleString("en")} ${source}`);
    }
    const total = pieces.reduce((sum, { tokens }) => sum + tokens, 0);
    this.element.dataset.promptTokens = String(total);
    this.element.dataset.cachedTokens = String(total - (pieces.at(-1)?.tokens ?? 0));
    const said = t("Prompt tokens: {counts}", { counts: listOf(counts) });
    this.prompt.append(make("summary", {}, said, bar), text);
    this.prompt.hidden = false;
  }
}

export class Transcript {
  readonly element = make("div", { className: "transcript", role: "log", tabIndex: 0 });
  /** Those of the job that is running, or ran last. */
  private readonly replies = new Map<number, Reply>();
  private readonly unshown = new Map<number, ReplyNews>();
  private timer = 0;

  constructor() {
    this.element.ariaLabel = t("Conversation");
  }

  /** The replies from before stay on the page. */
  startJob(): void {
    this.replies.clear();
  }

  /** The job will start again. */
  undoJob(): void {
    this.show();
    for (const { question, element } of this.replies.values()) {
      question.remove();
      element.remove();
    }
    this.replies.clear();
  }

  endJob(): void {
    this.show();
    for (const reply of this.replies.values()) reply.abandon();
  }

  ask(number: number, question: string, numbered: boolean): void {
    const reply = new Reply(question, numbered ? t("Request {number}.", { number }) : "");
    this.replies.set(number, reply);
    this.following(() => this.element.append(reply.question, reply.element), !numbered);
  }

  say(className: string, ...words: (Node | string)[]): void {
    this.following(() => this.element.append(make("p", { className }, ...words)), true);
  }

  update(news: ReplyNews[]): void {
    for (const each of news)
      this.unshown.set(each.number, { ...this.unshown.get(each.number), ...each });
    if (news.some(({ end }) => end)) this.show();
    else this.timer ||= window.setTimeout(() => this.show(), SHOW_EVERY);
  }

  private show(): void {
    clearTimeout(this.timer);
    this.timer = 0;
    this.following(() =>
      this.unshown.forEach((each) => this.replies.get(each.number)?.update(each)),
    );
    this.unshown.clear();
  }

  textOf(number: number): string {
    return this.replies.get(number)?.text ?? "";
  }

  /** Keep the end in view, unless the reader has scrolled away from it. */
  private following(change: () => void, always = false): void {
    const { scrollHeight, scrollTop, clientHeight } = this.element;
    change();
    if (always || scrollHeight - scrollTop - clientHeight < 40) {
      this.element.scrollTop = this.element.scrollHeight;
    }
  }
}
