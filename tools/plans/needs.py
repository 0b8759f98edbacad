"""Which earlier days a day or a project needs. `book/plans.md` states the rule for readers."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache

from kestrel.course.checking.exercise import Exercise
from kestrel.course.manifest import DAYS, PACKAGE, modules
from tools.address import ROOT
from tools.book.days import mentions
from tools.book.glossary import UNMISTAKABLE
from tools.book.terms import Term, read_terms
from tools.plans.work import chapter, project

LEAST_SIGNS = 3  # fewer is a passing mention


@dataclass(frozen=True)
class Signs:
    """That a day leans on an earlier one."""

    named: int  # times
    terms: int  # different ones
    code: bool
    same_part: bool

    @property
    def is_passing(self) -> bool:
        return self.named + self.terms + self.code + self.same_part < LEAST_SIGNS

    @property
    def is_need(self) -> bool:
        return not self.is_passing and (self.same_part or (self.code and self.named > 1))


@cache
def signs(day: int) -> dict[int, Signs]:
    """By earlier day."""
    main = chapter(day)
    named = Counter(each.number for *_, each in mentions(main.text))
    named[day - 1] += len(re.findall(r"\byesterday\b", main.text, re.I))
    terms = terms_used(main.text, day)
    code = days_imported([*main.code, *_solutions_files(main.exercises)])
    return {
        x: Signs(named[x], terms[x], x in code, DAYS[x].part == DAYS[day].part)
        for x in range(1, day)
    }


def needs(day: int) -> set[int]:
    return {earlier for earlier, found in signs(day).items() if found.is_need}


def background(day: int) -> set[int]:
    """Days of earlier parts from which it takes only an idea or two."""
    return {earlier for earlier, found in signs(day).items() if not found.is_passing} - needs(day)


@cache
def project_needs(number: int, evenings: int | None = None) -> frozenset[int]:
    """Of the whole project, or of its first evenings.

    A brief is short, so it names no day in passing. Its bench's imports count too.
    """
    task = "\n".join([project(number).opening, *project(number).evenings[:evenings]])
    named = {day.number for *_, day in mentions(task)}
    linked = set(map(int, re.findall(r"notebooks/day(\d+)", task)))
    benches = re.findall(r"^from kestrel\.course\.labs\.(\w+) import .*\bscore\b", task, re.M)
    code = [(PACKAGE / f"course/labs/{name}.py").read_text("utf-8") for name in benches]
    return frozenset(named | linked | days_imported(code))


def with_needs(days: Iterable[int]) -> set[int]:
    """These days, those that they need, and so on."""
    found = set(days)
    for day in reversed(DAYS):
        if day in found:
            found |= needs(day)
    return found


def background_of(days: Collection[int]) -> set[int]:
    """The background of these days that is not among them."""
    return {earlier for day in days for earlier in background(day)} - set(days)


def terms_used(text: str, day: int) -> Counter[int]:
    """How many of each day's terms the text of `day` uses. A term has its latest meaning."""
    text, found = " ".join(text.split()), Counter[int]()
    for term in _glossary():
        days = [each.number for each in term.meanings if each.number <= day]
        names = "|".join(re.escape(name) for name in term.names if UNMISTAKABLE.search(name))
        if days and names and re.search(rf"(?<![\w-])({names})(e?s)?(?![\w-])", text):
            found[max(days)] += 1
    return found


def days_imported(sources: Iterable[str]) -> set[int]:
    names = set[str]()
    for source in sources:
        for node in ast.walk(ast.parse(re.sub(r"^[%!].*", "", source, flags=re.M))):
            if isinstance(node, ast.ImportFrom):
                names |= {f"{node.module}", *(f"{node.module}.{x.name}" for x in node.names)}
    return {module.day for name, module in modules().items() if name in names}


def _solutions_files(exercises: Iterable[Exercise]) -> list[str]:
    """Of the engine and the lessons. A `Heavy` exercise is left out, so as not to load it."""
    light = [each for each in exercises if isinstance(each, Exercise)]
    names = {getattr(each.solution, "__module__", "") for each in light}
    return [module.path.read_text("utf-8") for name, module in modules().items() if name in names]


@cache
def _glossary() -> list[Term]:
    return list(read_terms((ROOT / "book/glossary.md").read_text("utf-8")).values())
