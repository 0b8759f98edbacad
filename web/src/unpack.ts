/** Read the files of a `my_kestrel/` from a zip or a folder that the reader chose. */

import { unzipSync } from "fflate";

import * as answers from "./answers";
import { exercises } from "./course";
import { listOf, sentences } from "./joining";
import { t } from "./language";
import type { Files } from "./protocol";

const MOST_ZIP_BYTES = 50e6; // a folder that has run holds compiled code too, which is skipped
const MOST_TEXT_BYTES = 2e6;
const OURS =
  /(?:^|\/)((?:earlier\/)?day\d\d_\w+\.py|(?:page|outdated|checked)\/day\d\d_\w+\.json)$/;
/** Folders that macOS and Jupyter fill with copies. */
const COPIES = /(?:^|\/)(?:__MACOSX|\.ipynb_checkpoints)\//;

export interface Unpacked {
  files: Files;
  /** Files that are named as answers are, but for no exercise of this book. */
  unknown: string[];
}

/** Throws an Error that names the cause, before anything has changed. */
export async function unpack(chosen: File[]): Promise<Unpacked> {
  let room = MOST_TEXT_BYTES;
  const wanted = (name: string, bytes: number): boolean => {
    if (!pathOf(name)) return false;
    if ((room -= bytes) < 0) throw new RangeError(t("It holds more than 2 MB of answers."));
    return true;
  };
  const found: Files = {};
  for (const file of chosen) {
    for (const [name, bytes] of Object.entries(await contents(file, wanted))) {
      const path = pathOf(name);
      const text = decoded(name, bytes);
      if ((found[path] ?? text) !== text)
        throw new Error(t("It holds two versions of {path}.", { path }));
      found[path] = text;
    }
  }
  return sorted(found);
}

function sorted(files: Files): Unpacked {
  for (const exercise of exercises.filter((each) => answers.pathOf(each) in files)) {
    if (!answers.parse(exercise, (path) => files[path] ?? null)) {
      const path = answers.pathOf(exercise);
      throw new Error(
        t("{path} is damaged, or comes from a newer version of this book.", { path }),
      );
    }
  }
  const known = new Set(exercises.flatMap((each) => [`${each.stem}.py`, answers.pathOf(each)]));
  const paths = Object.keys(files).filter((path) => /^(page\/)?day/.test(path));
  const unknown = paths.filter((path) => !known.has(path));
  if (unknown.length === paths.length) {
    const none = t("It holds no answers. They have names such as day20_MyBlockPool.py.");
    const others = t("This book has no exercise for {names}.", { names: listOf(unknown) });
    throw new Error(sentences(none, unknown.length ? others : ""));
  }
  return { files, unknown };
}

async function contents(
  file: File,
  wanted: (name: string, bytes: number) => boolean,
): Promise<Record<string, Uint8Array>> {
  const name = file.webkitRelativePath || file.name;
  if (file.webkitRelativePath || !name.toLowerCase().endsWith(".zip")) {
    return wanted(name, file.size) ? { [name]: new Uint8Array(await file.arrayBuffer()) } : {};
  }
  if (file.size > MOST_ZIP_BYTES) throw new RangeError(t("{name} is larger than 50 MB.", { name }));
  const bytes = new Uint8Array(await file.arrayBuffer());
  try {
    return unzipSync(bytes, { filter: (entry) => wanted(entry.name, entry.originalSize) });
  } catch (cause) {
    throw cause instanceof RangeError
      ? cause
      : new Error(t("{name} is not a whole zip.", { name }), { cause });
  }
}

/** Inside `my_kestrel/`, however deep that is. Empty for a file that is not ours. */
function pathOf(name: string): string {
  const path = name.replaceAll("\\", "/");
  return COPIES.test(path) ? "" : (OURS.exec(path)?.[1] ?? "");
}

function decoded(name: string, bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch (cause) {
    throw new Error(t("{name} is not UTF-8 text. Save it as UTF-8.", { name }), { cause });
  }
}
