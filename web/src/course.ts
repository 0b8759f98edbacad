/** What the build tells the scripts: the days, their exercises, and where the site's files are. */

export interface Exercise {
  day: number;
  name: string;
  /** The name of its files in `my_kestrel/`, without the ending. */
  stem: string;
  /** False if only a notebook can check it. */
  onPage: boolean;
  /** Whether it is under "Going further", so that a day is done without it. */
  isFurther: boolean;
  /** Whether the engine runs it. */
  isPart: boolean;
  /** Why the engine in a browser cannot, or nothing. */
  notHere: string;
}

export interface Day {
  number: number;
  heading: string;
  /** From the edition's root. */
  page: string;
  exercises: Exercise[];
}

// tools/book/scripts.py gives these their values.
declare const DAYS: Day[];
declare const LANGUAGE: string;
declare const HOME: string;
declare const PYTHON_FOLDER: string;
declare const CATALOGUES: string;

export const language = LANGUAGE;
export const days = DAYS;
export const exercises = days.flatMap((day) => day.exercises);

/** The scripts are in `_static/kestrel/`, wherever the edition is published. */
export const root = new URL("../../", import.meta.url);
/** The English edition's root. Python and the model are there, for every edition. */
export const home = new URL(HOME, root);
/** Names what the browser stores, which the editions share. */
export const book = encodeURIComponent(home.pathname);
export const pythonFolder = new URL(`_static/kestrel/${PYTHON_FOLDER}/`, home);
/** A zip of the translations that Python needs. English has none. */
export const catalogues = CATALOGUES ? new URL(CATALOGUES, import.meta.url) : null;
