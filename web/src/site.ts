/** Every page's script. It starts whatever the page has. */

import { leaveKeysToInputMethods } from "./composing";
import { all } from "./dom";
import { startSwitch } from "./editions";
import { addRunButtons } from "./engine/run-buttons";
import { startEnlarging } from "./enlarge";
import { markContents } from "./progress";
import { highlightMatches } from "./search-highlight";
import { showCurrentPage } from "./sidebar";
import { startSliders } from "./sliders";
import { showTransfer } from "./transfer";
import { showDays } from "./work";
import { indentListings } from "./wrapping";

leaveKeysToInputMethods();
(all("a.edition") as HTMLAnchorElement[]).forEach(startSwitch);
markContents();
showCurrentPage();
startEnlarging();
indentListings();
all(".knobs").forEach(startSliders);
all("#work-folder").forEach(showTransfer);
all("#work-days").forEach(showDays);
highlightMatches();
if (all("#search-results").length) (await import("./search")).startSearch();
for (const box of all(".measuring")) (await import("./measure")).startMeasuring(box);
for (const box of all(".quiz")) (await import("./quiz")).startQuiz(box);
if (all(".exercise").length) {
  (await import("./exercises")).startExercises();
  addRunButtons();
}
if (all("#engine").length) (await import("./engine/page")).startEnginePage();
document.documentElement.classList.add("alive");
