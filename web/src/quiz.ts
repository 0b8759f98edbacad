/** "Test yourself": check an answer, and deal other variants. tools/book/quiz.py writes them. */

import { all, button, make, one } from "./dom";
import { t } from "./language";
import { indentListings } from "./wrapping";

/** As a share of the answer. A sum in floats is a little off. */
const ROUNDING = 1e-11;
const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const IN_THOUSANDS = /^[+-]?[1-9]\d{0,2}([, _]\d{3})+(\.\d*)?$/;

function decimalIn(text: string): number {
  const plain = IN_THOUSANDS.test(text) ? text.replace(/[, _]/g, "") : text.replace(",", ".");
  return DECIMAL.test(plain) ? Number(plain) : NaN;
}

/** Takes 1,024 and 1 024, 0,5 and 3/8, and full-width forms. Anything else is not finite. */
function numberIn(typed: string): number {
  const text = typed.normalize("NFKC").replace("−", "-").replace("。", ".");
  const tidy = text.replace(/\s+/g, " ").replace(/([,+-]) /g, "$1");
  const [above = NaN, below = 1, ...rest] = tidy.split(/[/⁄]/).map((x) => decimalIn(x.trim()));
  return rest.length ? NaN : above / below;
}

function isNear(given: number, right: number, within: number): boolean {
  const isWhole = Number.isInteger(given) && Number.isInteger(right);
  return Math.abs(given - right) <= (within + (isWhole ? 0 : ROUNDING)) * Math.abs(right);
}

/** Gives every variant once, in a random order, before it gives any again. */
function dealer(box: HTMLElement, first: string): () => Promise<string> {
  const variants = [first];
  let left: string[] = [];
  let shown = first;
  return async () => {
    if (variants.length === 1) {
      const response = await fetch(box.dataset.more ?? "");
      const more = (await response.json()) as { variants: string[]; glyphs: string };
      box.insertAdjacentHTML("beforeend", more.glyphs);
      variants.push(...more.variants);
      left = more.variants;
    }
    if (!left.length) left = variants;
    const others = left.filter((each) => each !== shown);
    shown = others[Math.floor(Math.random() * others.length)] ?? first;
    left = left.filter((each) => each !== shown);
    return shown;
  };
}

export function startQuiz(box: HTMLElement): void {
  let asked = one(".quiz-asked", box);
  let worked = one("details", box);
  let isDealing = false;
  const deal = dealer(box, asked.outerHTML + worked.outerHTML);
  const isChoice = all("[type=radio]", asked).length > 0;
  const field = make("input", { type: "text", autocomplete: "off", spellcheck: false });
  const verdict = make("div", { className: "quiz-verdict", role: "status" });

  function say(state: string, words: string, ...more: Node[]): void {
    verdict.dataset.state = state;
    verdict.replaceChildren(make("p", {}, words), ...more);
  }

  function check(): void {
    const chosen = asked.querySelector<HTMLInputElement>(":checked");
    const given = numberIn(isChoice ? (chosen?.value ?? "") : field.value);
    const fits = (value?: string): boolean =>
      isNear(given, Number(value), Number(asked.dataset.within));
    const slip = [...asked.querySelectorAll("template")].find((each) => fits(each.dataset.slip));
    if (isChoice && !chosen) say("not yet", t("Choose an option first."));
    else if (!Number.isFinite(given))
      say("not yet", t("Type one number with no unit, such as 1,024 or 0.25 or 3/8."));
    else if (fits(asked.dataset.answer)) say("passed", t("That is right."));
    else if (slip) say("not right", t("That is not right."), slip.content.cloneNode(true));
    else say("not right", t("That is not right. Try again, or open the worked answer."));
  }

  function prepare(): void {
    asked.tabIndex = -1;
    indentListings(all("pre", box));
  }

  function clear(): void {
    verdict.replaceChildren();
  }

  async function renew(): Promise<void> {
    if (isDealing) return;
    isDealing = true;
    try {
      const next = make("div", { innerHTML: await deal() });
      asked.replaceWith((asked = one(".quiz-asked", next)));
      worked.replaceWith((worked = one("details", next)));
      field.value = "";
      clear();
      prepare();
      asked.focus(); // a screen reader reads the new question, and Tab goes on to its answer
    } catch {
      say("not yet", t("New numbers could not be fetched. Check your connection, and try again."));
    } finally {
      isDealing = false;
    }
  }

  const checking = button(t("Check"), check);
  checking.classList.add("primary");
  const renewing = button(t("New numbers"), () => void renew());
  const answering = isChoice ? [] : [make("label", {}, t("Your answer"), field)];
  asked.after(make("div", { className: "buttons" }, ...answering, checking, renewing), verdict);
  box.oninput = clear;
  box.onkeydown = ({ key, target, isComposing }) => {
    if (key === "Enter" && !isComposing && target instanceof HTMLInputElement) check();
  };
  prepare();
}
