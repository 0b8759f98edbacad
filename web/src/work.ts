/** On the page "Your work": progress by day, and whose the engine's parts are. */

import { type Day, days, type Exercise, exercises, root } from "./course";
import { make, withCode } from "./dom";
import * as folder from "./folder";
import { t } from "./language";
import { progressOf } from "./progress";
import { standingOf } from "./standing";
import { translated } from "./verdict-words";

export function showDays(place: HTMLElement): void {
  const titles = [t("Day"), t("Passed"), t("State")].map((text) =>
    make("th", { scope: "col" }, text),
  );
  const head = make("thead", {}, make("tr", {}, ...titles));
  const body = make("tbody", {}, ...days.map(row));
  const [engine, notes] = [make("p", { id: "work-parts" }), make("ul", { id: "work-notes" })];
  place.replaceChildren(engine, notes, make("table", { className: "table" }, head, body));
  folder.watch(() => {
    const parts = exercises.filter((each) => each.isPart);
    const yours = parts.filter((each) => standingOf(each).file.state === "passes");
    engine.textContent = t("{yours} of the engine's {total} parts are yours.", {
      yours: yours.length,
      total: parts.length,
    });
    notes.replaceChildren(...days.flatMap((day) => day.exercises.flatMap((x) => note(day, x))));
  });
}

function row(day: Day): HTMLElement {
  const [count, state] = [make("td"), make("td")];
  folder.watch(() => {
    const { passed, done, left } = progressOf(day);
    count.textContent = t("{passed} of {total}", { passed, total: day.exercises.length });
    if (done)
      state.textContent = left ? t("Done here. {left} more in the notebook", { left }) : t("Done");
    else state.textContent = passed ? t("Started") : "";
  });
  const link = make("a", { href: new URL(day.page, root).href }, day.heading);
  return make("tr", {}, make("td", {}, link), count, state);
}

/** For an exercise that has something to its name, and yet does not count. */
function note(day: Day, exercise: Exercise): HTMLElement[] {
  const { passed, label, file } = standingOf(exercise);
  if (passed || !label) return [];
  const href = new URL(`${day.page}#exercise-${exercise.name}`, root).href;
  const more = {
    none: "",
    passes: exercise.isPart ? t("Your engine runs that one.") : "",
    fails: translated(file.why),
    unchecked: t("Check it in its notebook, and load the folder again."),
  };
  const words = withCode(t(": {label}. {more}", { label, more: more[file.state] }));
  return [make("li", {}, make("a", { href }, exercise.name), ...words)];
}
