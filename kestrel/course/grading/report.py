"""The folder that an instructor reads: the gradebook, a summary, and a page for each student."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, select_autoescape

from kestrel.course.grading import wording
from kestrel.course.grading.essay_sheet import write_essays
from kestrel.course.grading.gradebook import Entry, gradebook_rows, plain
from kestrel.course.grading.imports import Column, import_table
from kestrel.course.grading.notebook import Cell, day_of_exercise, notebook_of
from kestrel.course.grading.notices import Notice, by_reason
from kestrel.course.grading.outputs import file_names, make_folder, write_file, write_table
from kestrel.course.grading.roster import Roster
from kestrel.course.grading.uploads import write_uploads
from kestrel.course.language.speaking import LANGUAGES, VOICE, speaking, translate

TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=select_autoescape(), trim_blocks=True
)
TEMPLATES.globals.update(day_of=lambda name: day_of_exercise().get(name, ""), plain=plain)
TEMPLATES.globals.update(by_reason=by_reason, words=wording, say=translate)
COMMONEST = 3  # kinds of mistake shown for each exercise


@dataclass(frozen=True)
class Outcome:
    """How the class did on one exercise."""

    name: str
    results: Counter[str]
    mistakes: list[list[str]]  # the feedback, grouped by kind, the commonest first

    @property
    def share(self) -> float:
        return self.results["passed"] / max(1, self.results.total())


def outcome_of(name: str, entries: Sequence[Entry]) -> Outcome:
    """Two messages are of one kind if only their numbers differ."""
    marks = [each.mark(name) for each in entries if each.student.files and name in each.weights]
    kinds = defaultdict(list)
    for result, feedback in marks:
        if result in ("not right", "timed out", "crashed", "not graded"):
            kinds[re.sub(r"-?\d[\d,. ]*", "", feedback)].append(feedback)
    mistakes = sorted(kinds.values(), key=len, reverse=True)[:COMMONEST]
    return Outcome(name, Counter(result for result, _ in marks), mistakes)


def write_report(
    out: Path,
    entries: Sequence[Entry],
    notices: Sequence[Notice],
    roster: Roster,
    column: Column | None,
    title: str,
    summary_page: str = "summary.html",
    language: str = "en",
) -> None:
    """`language` is that of what students read."""
    make_folder(out)
    write_table(out / "gradebook.csv", gradebook_rows(entries))
    write_essays(out / "essays.csv", entries)
    pages = file_names([each.student.person for each in entries], ".html")
    with speaking(language, wording.CATALOGUE):
        if column:
            rows = import_table(roster, column, entries)
            write_table(out / f"{roster.system.lower()}.csv", rows, "utf-8")
        returned = {entry.student: _feedback(entry, title) for entry in entries}
    for name, entry in zip(pages, entries, strict=True):
        write_file(out / "feedback" / name, returned[entry.student]["feedback.html"])
    write_uploads(out, "feedback", returned, roster)
    names = dict.fromkeys(name for each in entries for name in each.weights)
    summary = _rendered(
        summary_page,
        title=title,
        entries=list(zip(entries, pages, strict=True)),
        outcomes=sorted((outcome_of(name, entries) for name in names), key=lambda x: x.share),
        notices=notices,
    )
    write_file(out / "summary.html", summary)


def _feedback(entry: Entry, title: str) -> dict[str, bytes]:
    """In each form that a system may take."""
    text = _rendered("feedback.txt", title=title, entry=entry)
    return {
        "feedback.html": _rendered("feedback.html", title=title, entry=entry),
        ".ipynb": notebook_of([Cell("raw", text.decode())]),
        ".py": b"".join(b"# " + line for line in text.splitlines(keepends=True)),
        ".txt": text,
    }


def _rendered(template: str, **values: object) -> bytes:
    values["language"] = LANGUAGES[VOICE.language]
    return TEMPLATES.get_template(template).render(values).encode(errors="replace")
