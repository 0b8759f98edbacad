/** Show, beside each day in the contents, how much of it the reader has done. */

import { type Day, days, root } from "./course";
import { all, make } from "./dom";
import * as folder from "./folder";
import { sentences } from "./joining";
import { t } from "./language";
import { standingOf } from "./standing";

export interface Progress {
  passed: number;
  /** Every exercise of the main path that the page can check has passed. */
  done: boolean;
  /** How many of the main path's have not passed. */
  left: number;
}

export function progressOf(day: Day): Progress {
  const open = day.exercises.filter((each) => !standingOf(each).passed);
  const left = open.filter((each) => !each.isFurther);
  const passed = day.exercises.length - open.length;
  return { passed, done: passed > 0 && !left.some((each) => each.onPage), left: left.length };
}

export function markContents(): void {
  for (const link of all(".bd-docs-nav a, .day-map .days a") as HTMLAnchorElement[]) {
    const day = days.find((each) => new URL(each.page, root).pathname === link.pathname);
    if (!day) continue;
    const mark = link.appendChild(make("span", { className: "day-mark", role: "img" }));
    folder.watch(() => {
      const { passed, done } = progressOf(day);
      const total = day.exercises.length;
      mark.hidden = passed === 0;
      mark.classList.toggle("done", done);
      mark.textContent = passed === total ? "✓" : `${done ? "✓ " : ""}${passed}/${total}`;
      const count = t("{passed} of {total} exercises passed", { passed, total });
      mark.ariaLabel = sentences(done ? t("Done.") : "", count);
    }, day.exercises);
  }
}
