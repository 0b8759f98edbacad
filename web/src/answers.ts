/** What is in each editor, and its last verdict: `my_kestrel/page/dayNN_name.json`. */

import type { Exercise } from "./course";
import * as folder from "./folder";
import { STATES, type Verdict } from "./protocol";

const FORMAT = 2;

export interface Answer {
  /** Null while the editor holds the starter. */
  draft: string | null;
  /** The saved Python file as it was when this was written, to tell if a notebook has changed it. */
  saved: string | null;
  /** What Reset took out of the editor, until the reader types again. */
  cleared: string | null;
  /** With the draft that it was given for. */
  verdict: (Verdict & { draft: string | null }) | null;
  /** When the reader last changed or checked it, in milliseconds since 1970. 0 if unknown. */
  time: number;
}

/** Gives a file of some `my_kestrel/`: the browser's, or one that is being loaded. */
export type Read = (path: string) => string | null;

const BLANK: Answer = { draft: null, saved: null, cleared: null, verdict: null, time: 0 };

export function pathOf({ stem }: Exercise): string {
  return `page/${stem}.json`;
}

export function answerOf(exercise: Exercise): Answer {
  return parse(exercise, folder.read) ?? BLANK;
}

/** Null if there is no such file, or it is damaged, or it has a later format. */
export function parse(exercise: Exercise, read: Read): Answer | null {
  const { format, draft, saved, ...more } = fieldsOf(read(pathOf(exercise)));
  if (!isText(draft) || !isText(saved)) return null;
  if (format === 1 && typeof more.passed === "boolean") {
    const stillHolds = more.passed && draft !== null && passedLast(exercise, read);
    const verdict = { state: "passed", message: "", note: "", counts: true, draft } as const;
    return { ...BLANK, draft, saved, verdict: stillHolds ? verdict : null };
  }
  const { cleared, verdict, time } = more;
  const sound = format === FORMAT && isText(cleared) && isVerdict(verdict);
  return sound && typeof time === "number" ? { draft, saved, cleared, verdict, time } : null;
}

export function serialise({ draft, saved, cleared, verdict, time }: Answer): string {
  return JSON.stringify({ format: FORMAT, draft, saved, cleared, verdict, time });
}

export function change(exercise: Exercise, fields: Partial<Answer>): void {
  const saved = folder.read(`${exercise.stem}.py`);
  const answer = { ...answerOf(exercise), ...fields, saved, time: Date.now() };
  folder.write({ [pathOf(exercise)]: serialise(answer) });
}

/** Put code that would otherwise be lost in `earlier/`, unless it is there already. */
export function keepEarlier({ stem }: Exercise, code: string | null): void {
  if (!code?.trim() || isAmongEarlier(stem, code, folder.files())) return;
  const now = new Date().toISOString().slice(0, 19).replace(/\D/g, "_");
  let path = `earlier/${stem}_${now}.py`;
  for (let n = 2; folder.read(path) !== null; n++) path = `earlier/${stem}_${now}_${n}.py`;
  folder.write({ [path]: code });
}

export function isAmongEarlier(stem: string, code: string, files: Record<string, string>): boolean {
  const own = Object.keys(files).filter((path) => path.startsWith(`earlier/${stem}_`));
  return own.some((path) => files[path]?.trim() === code.trim());
}

/** Empty if the text is no JSON object. */
export function fieldsOf(text: string | null): Record<string, unknown> {
  try {
    return { ...(JSON.parse(text ?? "") as object) };
  } catch {
    return {};
  }
}

/** Format 1 kept only whether an exercise had ever passed, or had ever had a file loaded. */
function passedLast({ stem, onPage, isPart }: Exercise, read: Read): boolean {
  return onPage && !read(`outdated/${stem}.json`) && (!isPart || read(`${stem}.py`) !== null);
}

function isText(value: unknown): value is string | null {
  return value === null || typeof value === "string";
}

function isVerdict(value: unknown): value is Answer["verdict"] {
  if (value === null) return true;
  const { state, message, note, counts, draft } = { ...(value as Record<string, unknown>) };
  const worded = typeof message === "string" && typeof note === "string";
  return STATES.some((x) => x === state) && worded && typeof counts === "boolean" && isText(draft);
}
