/** Check the saved files that have not been checked as they are now. */

import { exercises } from "./course";
import { messageOf } from "./dom";
import { sentences } from "./joining";
import { t } from "./language";
import * as python from "./python";
import { savedFile } from "./standing";

type Progress = (words: string) => void;

let last = Promise.resolve("");

/** After any earlier call has ended. Returns what kept a file from being checked, or nothing. */
export function recheck(progress: Progress): Promise<string> {
  return (last = last.then(() => checkEach(progress)));
}

async function checkEach(progress: Progress): Promise<string> {
  const troubles = [];
  for (const exercise of exercises) {
    const { day, name, onPage } = exercise;
    if (!onPage || savedFile(exercise).state !== "unchecked") continue;
    try {
      await python.check({
        question: { day, name },
        progress: (words) =>
          progress(sentences(t("Your saved {name} has no verdict yet.", { name }), words)),
      });
    } catch (error) {
      troubles.push(t("{name} was not checked.", { name }), messageOf(error));
      if (error instanceof python.NotLoadedError) break;
    }
  }
  return sentences(...troubles);
}
