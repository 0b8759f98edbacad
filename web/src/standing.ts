/** Where the reader stands with an exercise. Its label, the contents and Your work all ask here. */

import { answerOf, fieldsOf } from "./answers";
import type { Exercise } from "./course";
import * as folder from "./folder";
import { t } from "./language";

export interface SavedFile {
  state: "none" | "passes" | "fails" | "unchecked";
  /** The verdict of a file that fails. */
  why: string;
}

export interface Standing {
  /** The code that is in the editor now has passed, and is saved. */
  passed: boolean;
  /** `kestrel progress` and the engine go by this. */
  file: SavedFile;
  label: string;
}

const LABELS = {
  none: "",
  passes: t("An earlier answer is saved"),
  fails: t("The saved file fails its check"),
  unchecked: t("Saved, but not checked"),
};

export function standingOf(exercise: Exercise): Standing {
  const { draft, verdict } = answerOf(exercise);
  const file = savedFile(exercise);
  const current = verdict?.draft === draft ? verdict : null;
  const passed = current
    ? current.counts && file.state !== "fails"
    : file.state === "passes" && draft === folder.read(`${exercise.stem}.py`);
  let label = LABELS[file.state];
  if (passed) label = folder.isStored() ? t("✓ Passed") : t("Passed, but not stored");
  else if (current?.state === "passed" && !current.counts) label = t("Right, but not saved");
  return { passed, file, label };
}

/** `kestrel/course/reader/saved.py` writes the note, with the text of each file that it checked. */
export function savedFile({ stem }: Exercise): SavedFile {
  if (folder.read(`${stem}.py`) === null) return { state: "none", why: "" };
  const { format, files, passed, why } = fieldsOf(folder.read(`checked/${stem}.json`));
  const checked = new Map(Object.entries({ ...(files as object) }));
  const same = [...checked].every(([path, text]) => folder.read(path) === text);
  const known = format === 1 || format === 2; // 2 is a pass of a kernel's values, which counts here
  if (!known || !checked.has(`${stem}.py`) || !same) return { state: "unchecked", why: "" };
  return { state: passed === true ? "passes" : "fails", why: typeof why === "string" ? why : "" };
}
