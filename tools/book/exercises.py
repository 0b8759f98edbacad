"""Write a chapter's exercises for its page. They can be read as they are; scripts add the rest."""

import json
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from kestrel.course.checking.exercise import Exercise, exercises_of
from kestrel.course.checking.starters import Starter, starter_of
from kestrel.course.manifest import Day
from kestrel.course.reader.references import answer_text
from tools.book.measuring import invitation
from tools.book.results import RESULTS

SET_UP = '<a href="../book/setup.html">Set-up</a>'


def open_exercises(day: Day, notebook: NotebookNode) -> None:
    exercises, code = exercises_of(day.number), list[dict[str, Any]]()
    for index, cell in enumerate(notebook.cells):
        tags = cell.metadata.get("tags", [])
        if "exercise" in tags:
            starter = starter_of(cell.source)
            needs = exercises.data[starter.name].needs
            text = _exercise(day, starter, exercises[starter.name], needs)
            notebook.cells[index] = new_markdown_cell(text, id=cell.id)
            code.append({"source": starter.code, "exercise": starter.name, "results": {}})
        elif cell.cell_type == "code" and "set-up" not in tags:
            results = cell.metadata.get(RESULTS, {})
            code.append({"source": cell.source, "exercise": "", "results": results})
    title, rest = notebook.cells[0].source.split("\n\n", 1)
    colab, rest = rest.split("\n\n", 1)
    opening = _opening(day, [cell["exercise"] for cell in code if cell["exercise"]])
    notebook.cells[0].source = "\n\n".join([title, opening, colab, rest])
    chapter = json.dumps(code).replace("<", r"\u003c")
    script = f'<script type="application/json" id="chapter-cells">{chapter}</script>'
    notebook.cells.append(new_markdown_cell(script))


def _opening(day: Day, names: list[str]) -> str:
    here = [name for name in names if not exercises_of(day.number).data[name].needs]
    count = f"All {len(names)}" if here == names else f"{len(here)} of the {len(names)}"
    return (
        f'<p class="opening"><a href="#exercise-{(here or names)[0]}">Go to an exercise.</a> '
        f"{count} can be checked on this page, with nothing installed. The outputs and timings "
        f"here come from the machine that built the book.{invitation(day)} To run every cell "
        f"on your machine, see {SET_UP}.</p>"
    )


def _exercise(day: Day, starter: Starter, exercise: Exercise, needs: str) -> str:
    """Markdown, inside HTML. Blank lines part the two."""
    name, count = exercise.name, len(exercise.hints)
    elsewhere = (
        f'<p class="aside">This check needs {needs}, which a browser does not have. Run it in '
        f'<a href="{day.notebook}" download>today\'s notebook</a>: {SET_UP} says how.</p>'
    )
    values_only = (
        '<p class="aside">On this page, Check tests the values that your kernel gives. '
        f'<a href="{day.notebook}" download>Today\'s notebook</a> also compiles it.</p>'
    )
    aside = elsewhere if needs else values_only if exercise.compiles else ""
    pieces = [
        f'<div class="exercise{"" if needs else " on-page"}" id="exercise-{name}" '
        f'data-name="{name}" role="group" aria-label="Exercise {name}">'
        f'<p class="exercise-title">Exercise <code>{name}</code></p>'
        f'<div class="statement">{starter.statement}</div><div class="starter">',
        _fenced(starter.code),
        '<p class="aside without-scripts">The editor needs JavaScript, and a page that comes from '
        f"a web server, not from a file.</p></div>{aside}",
        *(_folded("hint", f"Hint {i} of {count}", x) for i, x in enumerate(exercise.hints, 1)),
        _folded("answer", "Our answer", answer_text(exercise)),
        "</div>",
    ]
    return "\n\n".join(pieces)


def _fenced(code: str) -> str:
    return f"````python\n{code.rstrip()}\n````"


def _folded(kind: str, title: str, text: str) -> str:
    return f'<details class="{kind}"><summary>{title}</summary>\n\n{text}\n\n</details>'
