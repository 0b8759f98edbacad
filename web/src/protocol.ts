/** What a page and its worker say to each other. `kestrel/course/page/checker.py` answers. */

/** Files of `my_kestrel/`: each one's text, by its path inside that folder. */
export type Files = Record<string, string>;

/** Check the file that is saved for an exercise. The outcome is a file in `checked/`. */
export interface AboutFile {
  day: number;
  name: string;
}

/** Check some code, and save it if it passes. */
export interface AboutCode extends AboutFile {
  code: string;
  /** The chapter's cells before this one, with the reader's code in place of each exercise. */
  above: string[];
  /** What those cells computed when the book was built, each as `module:repr`. */
  results: Record<string, string>;
}

export type Request = (AboutFile | AboutCode) & { files: Files };

/** A text of a verdict, and the code that it is about, which it may quote. */
export type Said = [english: string, code: string];

/** Import this day's checks, so that the first of them is quick, and translate its stored verdicts. */
export interface Preparation {
  prepare: number;
  stored: Said[];
}

export const STATES = ["passed", "not right", "not yet"] as const;

export interface Verdict {
  state: (typeof STATES)[number];
  /** Plain text, but for `code` in backticks. */
  message: string;
  /** A line on what `my_kestrel/` now holds. */
  note: string;
  /** It passed and, if it is code, it was saved. */
  counts: boolean;
}

export interface Reply {
  files: Files;
  verdict?: Verdict;
  /** HTML that a check drew. */
  picture?: string;
}

export type FromWorker =
  | { kind: "loading"; bytes: number }
  | { kind: "downloaded" }
  | { kind: "ready" }
  | { kind: "printed"; text: string }
  | { kind: "translated"; translations: [string, string][] }
  | { kind: "reply"; reply: Reply }
  | { kind: "failed"; why: string };
