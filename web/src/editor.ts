/** A Python editor. It is the largest script, so only a page with exercises fetches it. */

import {
  defaultKeymap,
  history,
  historyKeymap,
  indentLess,
  indentMore,
} from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  indentOnInput,
  indentUnit,
  syntaxHighlighting,
} from "@codemirror/language";
import { Annotation, EditorState, type Extension } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";

import { t } from "./language";
import { indentOf } from "./wrapping";

export interface Settings {
  text: string;
  label: string;
  /** The id of the element that explains the keys. */
  describedBy: string;
  edited: (text: string) => void;
  submit: () => void;
}

const fromPage = Annotation.define<boolean>();

export class Editor {
  private readonly view: EditorView;

  constructor(settings: Settings) {
    const submit = (): boolean => (settings.submit(), true);
    this.view = new EditorView({
      doc: settings.text,
      extensions: [
        [pythonLanguage, syntaxHighlighting(classHighlighter), bracketMatching()],
        [indentUnit.of("    "), indentOnInput(), tabIndents()],
        [lineNumbers(), EditorView.lineWrapping, hangingIndents(), history()],
        keymap.of(["Shift-Enter", "Mod-Enter"].map((key) => ({ key, run: submit }))),
        keymap.of([...defaultKeymap, ...historyKeymap]),
        EditorState.phrases.of({ "Selection deleted": t("Selection deleted") }), // it says no other
        EditorView.contentAttributes.of({
          "aria-label": settings.label,
          "aria-describedby": settings.describedBy,
        }),
        EditorView.updateListener.of(({ docChanged, transactions }) => {
          const typed = docChanged && !transactions.some((each) => each.annotation(fromPage));
          if (typed) settings.edited(this.text);
        }),
      ],
    });
    // What is typed here is not for the page's own shortcuts.
    this.view.dom.addEventListener("keydown", (event) => event.stopPropagation());
  }

  get element(): HTMLElement {
    return this.view.dom;
  }

  get text(): string {
    return this.view.state.doc.toString();
  }

  set text(insert: string) {
    if (insert === this.text) return;
    const changes = { from: 0, to: this.view.state.doc.length, insert };
    this.view.dispatch({ changes, annotations: fromPage.of(true) });
  }
}

function hangingIndents(): Extension {
  return EditorView.decorations.compute(["doc"], ({ doc }) => {
    const lines = Array.from({ length: doc.lines }, (_, index) => doc.line(index + 1));
    const indented = lines.map(({ text, from }) =>
      Decoration.line({ attributes: { style: indentOf(text) } }).range(from),
    );
    return Decoration.set(indented);
  });
}

/** Tab passes through an editor until the reader works in it, and again after Escape. */
function tabIndents(): Extension {
  let working = false;
  return [
    EditorView.domEventObservers({
      blur: () => (working = false),
      click: () => (working = true),
      input: () => (working = true),
      keydown: ({ key }) => {
        if (key !== "Tab" && key !== "Shift") working = key !== "Escape";
      },
    }),
    keymap.of([
      {
        key: "Tab",
        run: (view) => working && indentMore(view),
        shift: (view) => working && indentLess(view),
      },
    ]),
  ];
}
