/** Give each part of the engine, once it has passed, the button "Run in the engine". */

import { exercises } from "../course";
import { button, make, one } from "../dom";
import * as folder from "../folder";
import { t } from "../language";
import { standingOf } from "../standing";

const FIRST_DAY = 17;

export function addRunButtons(): void {
  for (const exercise of exercises.filter(({ isPart, day }) => isPart && day >= FIRST_DAY)) {
    const element = document.getElementById(`exercise-${exercise.name}`);
    if (!element) continue;
    const place = element.appendChild(make("div", { className: "engine in-chapter" }));
    const run = button(t("Run in the engine"), () => {
      void import("./run-part").then(
        ({ runPart }) => runPart(exercise, place),
        () => place.replaceChildren(t("The engine could not be loaded. Check the connection.")),
      );
    });
    one(".keys", element).before(run);
    folder.watch(() => (run.hidden = !standingOf(exercise).passed), [exercise]);
  }
}
