/** A line that says what the engine is doing, with a bar while the model loads. */

import { make, withCode } from "../dom";
import { t } from "../language";

export class Progress {
  readonly element = make("div", { className: "engine-progress" });
  private readonly bar = make("progress", { hidden: true, ariaLabel: t("Loading the model") });
  private readonly words = make("p", { role: "status" });
  private readonly notices = make("p", { className: "storage", role: "alert" });

  constructor() {
    this.element.append(this.bar, this.words, this.notices);
  }

  say(words: string, share?: number): void {
    this.bar.hidden = share === undefined;
    this.bar.value = share ?? 0;
    this.words.ariaLive = share === undefined ? "polite" : "off"; // it changes too often to be read
    if (this.words.textContent !== words) this.words.textContent = words;
  }

  /** It stays until the next job. */
  warn(message: string): void {
    this.notices.replaceChildren(...(message ? withCode(message) : []));
  }
}
