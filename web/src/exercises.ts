/** Bring a chapter's exercises to life. `tools/book/exercises.py` writes what this starts from. */

import * as answers from "./answers";
import { Checking } from "./checking";
import { type Exercise, exercises } from "./course";
import { button, make, one } from "./dom";
import { storageWarning } from "./download";
import { startPythonEarly } from "./early";
import { Editor } from "./editor";
import * as folder from "./folder";
import { answerButton, hintButton } from "./help";
import { sentences } from "./joining";
import { t } from "./language";
import type { AboutCode } from "./protocol";
import { standingOf } from "./standing";

/** One of the chapter's code cells. An exercise's source is its starter. */
interface Cell {
  source: string;
  exercise: string;
  results: AboutCode["results"];
}

export function startExercises(): void {
  const cells = JSON.parse(one("#chapter-cells").textContent) as Cell[];
  for (const [place, cell] of cells.entries()) {
    const exercise = exerciseOf(cell);
    if (exercise) start(exercise, cell, cells.slice(0, place));
  }
}

function exerciseOf(cell: Cell): Exercise | undefined {
  return exercises.find(({ name }) => name === cell.exercise);
}

function codeOf(cell: Cell): string {
  const exercise = exerciseOf(cell);
  return (exercise && answers.answerOf(exercise).draft) ?? cell.source;
}

function start(exercise: Exercise, cell: Cell, above: Cell[]): void {
  const { day, name } = exercise;
  const element = one(`#exercise-${name}`);
  const results = Object.fromEntries(above.flatMap((each) => Object.entries(each.results)));
  const question = (): AboutCode => {
    return { day, name, code: editor.text, above: above.map(codeOf), results };
  };
  const checking = exercise.onPage ? new Checking(exercise, question) : null;
  const keys = sentences(
    checking ? t("Shift+Enter checks.") : "",
    t("Tab indents. Esc, then Tab, moves on."),
  );
  const editor = new Editor({
    text: codeOf(cell),
    label: t("Your code for {name}", { name }),
    describedBy: `keys-${name}`,
    edited: (draft) => {
      const { cleared } = answers.answerOf(exercise);
      answers.change(exercise, { draft, cleared: null });
      if (cleared !== draft) answers.keepEarlier(exercise, cleared);
    },
    submit: () => checking?.start(),
  });
  const reset = resetButton(exercise, () => checking?.clearPrinted());
  const state = one(".exercise-title", element).appendChild(make("span", { className: "state" }));
  folder.watch(() => {
    editor.text = codeOf(cell);
    const { passed, label } = standingOf(exercise);
    state.textContent = label;
    state.classList.toggle("passed", passed);
  }, [exercise]);

  const buttons = make("div", { className: "buttons" }, hintButton(element), answerButton(element));
  buttons.append(reset, make("span", { className: "keys", id: `keys-${name}` }, keys));
  one(".starter", element).replaceWith(editor.element, buttons, storageWarning());
  if (checking) {
    buttons.prepend(checking.button);
    buttons.after(checking.printed, checking.verdict);
    startPythonEarly(day, element, editor.element);
  }
}

/** Until the reader types again, the same button brings back what it cleared. */
function resetButton(exercise: Exercise, pressed: () => void): HTMLButtonElement {
  const reset = button(t("Reset"), () => {
    const { draft, cleared } = answers.answerOf(exercise);
    if (draft !== cleared) answers.change(exercise, { draft: cleared, cleared: draft });
    pressed();
  });
  folder.watch(() => {
    reset.textContent = answers.answerOf(exercise).cleared === null ? t("Reset") : t("Undo reset");
  }, [exercise]);
  return reset;
}
