"""Which files each catalogue translates, and the messages that they hold now."""

import io
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from babel.messages import Catalog
from babel.messages.extract import extract

from kestrel.course.checking.starters import starter_of
from kestrel.course.language.markdown import has_words, messages_of
from kestrel.course.language.speaking import catalogue_of
from kestrel.course.manifest import DAYS
from tools.book.places import ROOT
from tools.translations.literals import python_messages

Message = tuple[str, list[str]]  # and notes for its translator
COURSE = "kestrel/course"
IN_ENGLISH = "book/reference.md"  # as is docs/
# Other days draw with these days' figures, and check with their helpers.
LENT_FIGURES = [f"{COURSE}/figures/day{day:02}.py" for day in (2, 6, 13, 17, 22)]
LENT_CHECKS = [f"{COURSE}/exercises/{x}.py" for x in ("heavy/day07", "heavy/day09", "day27")]
# A day's figures also show words from these.
LABELS = {
    8: ["kestrel/lessons/loops/tiling.py"],
    23: [f"{COURSE}/labs/short_waits.py"],
    28: ["kestrel/lessons/crashes/faults.py"],
    30: [f"{COURSE}/figures/peers.txt"],
}
# The grader's modules, and the projects' benches, whose words reach a student.
TO_STUDENTS = """
archive assignment classwork essays exam examiner gradebook imports judge kernel keyboard marking
notices papers private students submissions values wording projects/benches projects/entr*
projects/excerpt projects/launches projects/measuring projects/project_class projects/remote
projects/rubrics
"""
BENCHES = "heat_flow mystery promises scoring tutor_memory"
PATTERNS = {
    "checks": [
        *LENT_CHECKS,
        *(f"{COURSE}/{x}/*.py" for x in ("checking", "exercises", "exercises/heavy", "reader")),
    ],
    "kit": [
        *LENT_FIGURES,
        *(f"{COURSE}/{x}/*.py" for x in ("display", "figures", "quiz")),
        *(f"{COURSE}/{x}.py" for x in ("manifest", "labs/gpu_lab", "labs/gpu_records")),
        *(f"{COURSE}/language/{x}.py" for x in ("markdown", "notebooks")),
        *(f"tools/book/{x}.py" for x in ("download", "edition", "exercises", "markers")),
        *(f"tools/book/{x}.py" for x in ("measuring", "quiz", "sliders", "source")),
        *(f"tools/book/slides/{x}.py" for x in ("__init__", "exhibits", "outline", "page", "vote")),
        *("_toc.yml", "_config.yml"),
    ],
    "page": [
        *(f"{COURSE}/page/{x}*.py" for x in ("", "engine/", "measuring/")),
        "tools/book/theme.py",
    ],
    "feedback": [
        *(f"{COURSE}/grading/{x}.py" for x in TO_STUDENTS.split()),
        *(f"{COURSE}/labs/{x}.py" for x in BENCHES.split()),
    ],
    "scripts": ["web/src/**/*.ts"],
}


@cache
def files_by_catalogue() -> dict[str, list[Path]]:
    """A file belongs to the first catalogue that names it."""
    patterns = {
        catalogue_of(number): [
            f"notebooks/{day.notebook}",
            f"{COURSE}/**/{catalogue_of(number)}.py",
            *LABELS.get(number, []),
        ]
        for number, day in DAYS.items()
    }
    patterns |= {f"book-{x.stem}": [f"book/{x.name}"] for x in sorted(ROOT.glob("book/*.md"))}
    lent = {ROOT / path for path in (*LENT_FIGURES, *LENT_CHECKS)}
    files, taken = dict[str, list[Path]](), {ROOT / IN_ENGLISH}
    for name, wanted in (patterns | PATTERNS).items():
        found = dict.fromkeys(path for each in wanted for path in sorted(ROOT.glob(each)))
        files[name] = [x for x in found if x not in taken and (name in PATTERNS or x not in lent)]
        taken |= set(files[name])
    return {name: found for name, found in files.items() if found}


def template(name: str) -> Catalog:
    """The catalogue's messages, with no translations."""
    catalogue = Catalog()
    for path in files_by_catalogue()[name]:
        for message, notes in READERS[path.suffix](path.read_text("utf-8")):
            if message not in catalogue and not _is_a_key(message, path):
                catalogue.add(message, auto_comments=notes).flags.clear()
    return catalogue


def _is_a_key(message: str, path: Path) -> bool:
    """In a figure, one small word may be a label. In the site's machinery it never is."""
    is_machinery = path.is_relative_to(ROOT / "tools") or path.parent.name == "language"
    return is_machinery and " " not in message and message.islower()


def _markdown(source: str) -> Iterator[Message]:
    return ((message, []) for message in messages_of(source))


def _notebook(source: str) -> Iterator[Message]:
    notebook = json.loads(source)
    for cell in notebook["cells"]:
        text, tags = "".join(cell["source"]), cell["metadata"].get("tags", [])
        if cell["cell_type"] == "markdown":
            yield from _markdown(text)
        elif "exercise" in tags:
            yield from _markdown(starter_of(text).statement)
        elif "set-up" not in tags:
            code = re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", text)
            yield from ((x, [*notes, "In a code cell."]) for x, notes in python_messages(code))
    for text in _texts(notebook["metadata"].get("lecture", [])):
        yield from _markdown(text)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _script(source: str) -> Iterator[Message]:
    file, options = io.BytesIO(source.encode()), {"jsx": False, "parse_template_string": True}
    found = extract("javascript", file, {"t": None}, options=options)
    return ((str(message), []) for _, message, _, _ in found)


def _settings(source: str) -> Iterator[Message]:
    found = re.findall(r"(?:caption|  title|alt_text|extra_footer): (.*?)(?: }|$)", source, re.M)
    return ((each, []) for each in found)


def _table(source: str) -> Iterator[Message]:
    """Its first line is printed, and the rest is shown."""
    cells = re.split("[\t\n]", source.partition("\n")[2])
    return ((each, []) for each in cells if has_words(each))


READERS = {
    ".txt": _table,
    ".md": _markdown,
    ".ipynb": _notebook,
    ".py": python_messages,
    ".ts": _script,
    ".yml": _settings,
}
