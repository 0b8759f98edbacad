/** On the page "Your work": move `my_kestrel/` out of the browser, and in. */

import type { Exercise } from "./course";
import { button, make, messageOf } from "./dom";
import { downloadButton, storageWarning } from "./download";
import { listOf, sentences } from "./joining";
import { t } from "./language";
import { merge, Versions } from "./merge";
import type { Files } from "./protocol";
import { recheck } from "./recheck";
import { savedFile } from "./standing";
import { unpack } from "./unpack";

export function showTransfer(place: HTMLElement): void {
  const status = make("div", { role: "status" });
  const choosers = [
    chooser(t("Load a zip"), { accept: ".zip,.py", multiple: true }, status),
    chooser(t("Load a folder"), { webkitdirectory: true }, status),
  ];
  const buttons = make("div", { className: "buttons" }, downloadButton(), ...choosers.flat());
  place.replaceChildren(buttons, status, storageWarning());
  void checkSaved(status).then((trouble) => say(status, trouble));
}

function chooser(label: string, kind: Partial<HTMLInputElement>, status: Element): HTMLElement[] {
  const input = make("input", { ...kind, type: "file", hidden: true });
  input.onchange = () => {
    const chosen = [...(input.files ?? [])];
    input.value = ""; // so that the same file can be chosen again
    unpack(chosen).then(
      ({ files, unknown }) => load(files, unknown, status),
      (error: unknown) => say(status, sentences(t("Nothing was loaded."), messageOf(error))),
    );
  };
  return [button(label, () => input.click()), input];
}

async function load(files: Files, unknown: string[], status: Element): Promise<void> {
  const { found, replaced, kept } = merge(files);
  const trouble = await checkSaved(status);
  const failing = found.filter((each) => savedFile(each).state === "fails");
  const open = found.filter((each) => each.onPage && savedFile(each).state === "unchecked");
  say(
    status,
    t("Answers loaded: {count}.", { count: found.length }),
    listed(t("Newer code replaced yours, which is now in my_kestrel/earlier/"), names(replaced)),
    listed(t("These fail their checks, so they do not count"), names(failing)),
    listed(t("Left out, since this book has no such exercise"), unknown),
    trouble || listed(t("These need PyTorch, so check them in their notebooks"), names(open)),
    listed(t("The code here stays, since it may be newer than what you loaded"), names(kept)),
  );
  if (kept.length === 0) return;
  const take = async (): Promise<void> => {
    for (const exercise of kept) new Versions(exercise, files).takeLoaded();
    const said = t("Now using the loaded code. What it replaced is in my_kestrel/earlier/");
    say(status, listed(said, names(kept)), await checkSaved(status));
  };
  status.append(button(t("Use the loaded code instead"), () => void take()));
}

function checkSaved(status: Element): Promise<string> {
  return recheck((words) => say(status, words));
}

function names(some: Exercise[]): string[] {
  return some.map(({ name }) => name);
}

function listed(words: string, items: string[]): string {
  return items.length ? t("{words}: {names}.", { words, names: listOf(items) }) : "";
}

function say(status: Element, ...paragraphs: string[]): void {
  status.replaceChildren(...paragraphs.filter(Boolean).map((text) => make("p", {}, text)));
}
