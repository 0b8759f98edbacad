/** The Hint and Answer buttons. They open what a page without scripts shows folded. */

import { all, button, one } from "./dom";
import { t } from "./language";

export function hintButton(exercise: HTMLElement): HTMLButtonElement {
  const hints = all("details.hint", exercise) as HTMLDetailsElement[];
  for (const hint of hints) hint.hidden = true;
  return button(t("Hint"), () => {
    const next = hints.find((hint) => hint.hidden) ?? hints.at(-1);
    if (next) reveal(next);
  });
}

export function answerButton(exercise: HTMLElement): HTMLButtonElement {
  const answer = one("details.answer", exercise) as HTMLDetailsElement;
  answer.hidden = true;
  return button(t("Answer"), () => {
    if (answer.hidden || !answer.open) reveal(answer);
    else answer.hidden = true;
  });
}

/** The focus follows, so that a screen reader goes on from there. */
function reveal(details: HTMLDetailsElement): void {
  details.hidden = false;
  details.open = true;
  one("summary", details).focus();
}
