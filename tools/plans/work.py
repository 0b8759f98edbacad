"""What a day's main path and a project ask of a student, read from the book."""

import re
from dataclasses import dataclass
from functools import cache

import nbformat

from kestrel.course.checking.exercise import Exercise, exercises_of
from kestrel.course.grading.notebook import CHECK
from kestrel.course.manifest import CHAPTERS, DAYS
from tools.address import ROOT
from tools.minutes import minutes, sections

MINUTES_AN_EVENING = 120
PROJECTS = range(1, 6)


@dataclass(frozen=True)
class Chapter:
    """All but `optional` is of the main path."""

    minutes: float
    text: str  # with the exercises' statements
    code: list[str]
    exercises: list[Exercise]  # as the day lists them, so a `Heavy` one is not loaded
    optional: list[Exercise]


@dataclass(frozen=True)
class Project:
    opening: str  # the brief, before its evenings
    evenings: list[str]


@cache
def chapter(day: int) -> Chapter:
    notebook = nbformat.read(CHAPTERS / DAYS[day].notebook, as_version=4)
    text, code = [], []
    for cell in (x for each in sections(notebook) if not each.is_further for x in each.cells):
        tags = cell.metadata.get("tags", [])
        if cell.cell_type == "markdown" or "exercise" in tags:
            text.append(cell.source)
        if cell.cell_type == "code" and "set-up" not in tags:
            code.append(cell.source)
    names, listed = CHECK.findall("\n".join(code)), exercises_of(day).data.values()
    return Chapter(
        minutes(notebook)[0],
        "\n\n".join(text),
        code,
        exercises=[each for each in listed if each.name in names],
        optional=[each for each in listed if each.name not in names],
    )


@cache
def project(number: int) -> Project:
    brief = (ROOT / f"book/project{number}.md").read_text("utf-8")
    if not (plan := re.search(r"^## \w+ evenings$.*?(?=^## )", brief, re.M | re.S)):
        raise ValueError(f'Project {number} has no section such as "Four evenings".')
    return Project(brief[: plan.start()], re.split(r"^\d+\. ", plan[0], flags=re.M)[1:])
