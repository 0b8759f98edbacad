"""The API reference: the `api-reference` directive lists the package, each name with an anchor."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.util.docutils import SphinxDirective

from kestrel.course.manifest import APPENDIX, DAYS, PACKAGE, Module, modules
from tools.book.api import Entry, entries, read, sentence
from tools.book.definitions import definition
from tools.book.taught import taught

REFERENCE = "book/reference"
DAY = re.compile(r" \((?:day|appendix) (\d+)\)(?=\.$)")
KIT = (
    "grading/exam.py",
    "quiz/question.py",
    "language/speaking.py",
    "reader/today.py",
    "reader/my_*.py",
    "display/[!_]*.py",
    "labs/[!_]*.py",
    "checking/exercise.py",
    "checking/challenge.py",
)

Anchored = tuple[str, Entry]


@dataclass(frozen=True)
class Section:
    heading: str
    opening: str
    entries: list[Anchored]  # each module, and then what it holds


def sections() -> Iterator[Section]:
    yield Section(
        "The finished engine",
        "Import `LLM`, `Parts` and `Piece` from `kestrel`, as well as `SamplingParams` and "
        "`Result`, which day 22 builds.",
        _listed(
            PACKAGE / f"{name}.py" for name in ("llm", "options", "parts", "assembly", "devices")
        ),
    )
    yield Section(
        "The teaching kit",
        "Import `begin`, `show`, `table`, `Knobs`, `Question`, `speak`, `my_engine` and "
        "`my_server` from `kestrel.course`, and the rest from their own modules.",
        _listed(path for pattern in KIT for path in sorted((PACKAGE / "course").glob(pattern))),
    )
    by_day = defaultdict[int, list[Anchored]](list)
    for module in modules().values():
        for number, listed in _by_day(module).items():
            by_day[number] += listed
    for number, listed in sorted(by_day.items()):
        built = f"Built {'in' if number >= APPENDIX else 'on'} {DAYS[number].name.lower()}."
        yield Section(DAYS[number].heading, built, listed)


def _listed(paths: Iterable[Path]) -> list[Anchored]:
    listed = []
    for module in map(read, paths):
        listed.append((module.path, Entry("module", module.path, "", sentence(module))))
        listed += [(f"{module.path}.{entry.name}", entry) for entry in entries(module)]
    return listed


def _by_day(module: Module) -> dict[int, list[Anchored]]:
    """A member with no day of its own has its class's. The module is named again on each day."""
    listed, days = [], dict[str, int]()
    for anchor, entry in _listed([module.path]):
        stated = DAY.search(entry.sentence)
        inherited = days.get(anchor.rpartition(".")[0], module.day)
        days[anchor] = int(stated[1]) if stated else taught().get(anchor, inherited)
        listed.append((anchor, replace(entry, sentence=DAY.sub("", entry.sentence))))
    head, *members = listed
    return {
        day: [head if day == module.day else (f"{module.name}-day-{day}", head[1])]
        + [(anchor, entry) for anchor, entry in members if days[anchor] == day]
        for day in set(days.values())
    }


class Reference(SphinxDirective):
    def run(self) -> list[nodes.Node]:
        return [
            nodes.section(
                "",
                nodes.title("", section.heading),
                _paragraph(section.opening),
                *(_define(*anchored) for anchored in section.entries),
                ids=[nodes.make_id(section.heading)],
            )
            for section in sections()
        ]


def _define(anchor: str, entry: Entry) -> nodes.Node:
    before = "class " if entry.kind == "class" else ""
    term = [nodes.Text(before), nodes.strong("", entry.name), nodes.Text(entry.arguments)]
    meaning = nodes.definition("", _paragraph(entry.sentence))
    return definition(anchor, f"api-{entry.kind}", term, [meaning])


def _paragraph(words: str) -> nodes.paragraph:
    """A docstring's only markup is `code`: its * and < are arithmetic."""
    pieces = enumerate(re.split(r"`([^`]*)`", words))
    return nodes.paragraph(
        "", "", *(nodes.literal("", x) if i % 2 else nodes.Text(x) for i, x in pieces)
    )


def setup(app: Any) -> None:
    app.add_directive("api-reference", Reference)
