"""Decide what to mark among one student's files, and say why the others are not marked."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from kestrel.course.grading.archive import INNER_LIMIT, File
from kestrel.course.grading.chapters import filled_in
from kestrel.course.grading.exam import Stamp, stamp_in
from kestrel.course.grading.notebook import (
    Cell,
    code_in,
    day_of_exercise,
    days_answered,
    days_begun,
    read_cells,
    read_script,
)
from kestrel.course.grading.notices import Notice, days_text
from kestrel.course.grading.owners import (
    DAY_IN_NAME,
    RECEIPT_NAME,
    Owned,
    newest_attempts,
)
from kestrel.course.grading.projects.rubrics import HAND_IN, projects_in
from kestrel.course.manifest import CHAPTERS, DAYS

MAX_BYTES = 50_000_000
# In my_kestrel/: an answer that passed, and the text of an editor on the site.
ANSWER = re.compile(r"day\d\d_(\w+)\.(?:py|json)")
EDITED = "The site recorded a pass, but the text has changed since. Your instructor has to decide."
RECORDS = {"checked", "earlier", "outdated"}  # its folders that hold no answer to mark


@dataclass(frozen=True)
class Submission:
    student: str
    notebook: str  # its path within the folder
    day: int | None
    cells: list[Cell]
    problem: str | None  # why it cannot be marked
    more_days: tuple[int, ...] = ()
    paper: Stamp | None = None
    beside: dict[str, Path] = field(default_factory=dict)  # the files that its code may open
    is_from_site: bool = False
    doubts: dict[str, str] = field(default_factory=dict)  # why a fail may not be fair, by exercise
    projects: tuple[int, ...] = ()  # whose benches it imports

    @property
    def days(self) -> list[int]:
        return [self.day, *self.more_days] if self.day else []


class HandIn:
    """One student's `work`, and `notices` on what an instructor should look at."""

    def __init__(
        self,
        files: Sequence[Owned],
        days: Collection[int] = DAYS,
        chapters: Path = CHAPTERS,
        project: int | None = None,
    ) -> None:
        self.days, self.chapters = days, chapters
        self.work: list[Submission] = []
        self.notices: list[Notice] = []
        self.has_other_days = False
        self.files = files = self._newest_attempts(files)
        self._beside = cache(self._files_under)
        if project:
            self._take_project(project)
        else:
            self._take_days()

    def _take_days(self) -> None:
        answers, scripts = [], []
        for each in self.files:
            name, answer = each.parts[-1].lower(), ANSWER.fullmatch(each.parts[-1])
            if _may_be_a_notebook(each):
                self._take(each, self._read(each))
            elif problem := _problem(each.file):
                self._skip(each, problem)
            elif answer and RECORDS.intersection(each.parts[-2:-1]):
                pass
            elif answer and answer[1] in day_of_exercise():
                answers.append((each, answer[1]))
            elif name.endswith(".py"):
                scripts.append(each)
            else:
                self._skip(each, "It is not a notebook or a Python file.")
        in_notebooks = {day for work in self.work if not work.problem for day in work.days}
        self._take_answers(answers, in_notebooks)
        for each in scripts:
            script = self._read(each, is_script=True)
            if script.days and in_notebooks.issuperset(script.days):
                self._skip(each, "The same day is in a notebook, which is marked instead.")
            elif script.problem and not script.days and not script.projects:
                self._skip(each, script.problem)
            else:
                self._take(each, script)

    def _take_project(self, number: int) -> None:
        """Its notebooks, or else its scripts. The other files lie beside them when they run."""
        notebooks = [(each, self._read(each)) for each in self.files if _may_be_a_notebook(each)]
        scripts = [x for x in self.files if x.parts[-1].lower().endswith(".py")]
        for found in notebooks, [(each, self._read(each, is_script=True)) for each in scripts]:
            for each, work in found:
                is_named = HAND_IN in code_in(work.cells) and not work.projects
                if number in work.projects or is_named:
                    self.work.append(replace(work, problem=None))
                elif found is not notebooks:
                    pass
                elif not work.cells:
                    self._skip(each, work.problem or "It is empty.")
                    self.work.append(replace(work, problem=work.problem or "It is empty."))
                elif work.projects:
                    self._skip(each, f"It holds project {work.projects[0]}.")
                else:
                    self._skip(each, f"It does not import the bench of project {number}.")
            if any(not work.problem for work in self.work):
                return
        for each in self.files:
            if not _may_be_a_notebook(each):
                self._skip(each, _problem(each.file) or "It is not the project's notebook.")

    def _newest_attempts(self, files: Sequence[Owned]) -> list[Owned]:
        newest = set(newest_attempts(files))
        files = [each for each in files if each.parts != (RECEIPT_NAME,)]
        for each in files:
            if each not in newest:
                self._skip(each, "There is a later attempt.")
        return [each for each in files if each in newest]

    def _skip(self, each: Owned, why: str) -> None:
        self.notices.append(Notice(each.label, each.file.name, f"Not marked. {why}"))

    def _take(self, each: Owned, work: Submission) -> None:
        if work.projects and not work.paper and not any(cell.checks for cell in work.cells):
            self.has_other_days, number = True, work.projects[0]
            said = f"It holds project {number}, which was not asked for. Use `--project {number}`."
            self._skip(each, said)
            return
        first, *more = [day for day in work.days if day in self.days] or [0]
        holds = f"It holds {days_text(work.days)}"
        if misnamed := [day for day in _days_named(each.parts[-1]) if day not in work.days]:
            holds = f"Its name says day {misnamed[0]}, but it holds {days_text(work.days)}"
        if work.days and not first:
            self.has_other_days = True
            self._skip(each, f"{holds}, which was not asked for.")
            return
        if work.problem:
            self._skip(each, work.problem)
        elif misnamed and work.days:
            self.notices.append(Notice(each.label, each.file.name, f"{holds}, which is marked."))
        self.work.append(replace(work, day=first or None, more_days=tuple(more)))

    def _read(self, each: Owned, is_script: bool = False) -> Submission:
        cells, paper, problem = [], None, _problem(each.file)
        try:
            if not problem:
                cells = (read_script if is_script else read_cells)(each.file.path)
                paper = stamp_in(cells)
        except (ValueError, OSError) as error:
            problem = str(error)
        named = _days_named(each.parts[-1])
        days = [] if paper else days_begun(cells) or days_answered(cells) or named
        if not days and not paper:
            problem = problem or "It has no `begin(N)`, no exercise, and no day in its name."
        first, *more = days or [0]
        beside = self._beside(each.parts[:-1])
        name = each.file.name
        work = Submission(
            each.label, name, first or None, cells, problem or None, (*more,), paper, beside
        )
        return replace(work, projects=tuple(projects_in(cells)))

    def _files_under(self, folder: tuple[str, ...]) -> dict[str, Path]:
        found: dict[str, Path] = {}
        room = INNER_LIMIT[1]
        for each in self.files:
            if each.parts[: len(folder)] == folder and not each.file.problem:
                fits = (size := each.file.path.stat().st_size) <= room
                if fits and len(found) < INNER_LIMIT[0] and len(each.parts) > len(folder):
                    found["/".join(each.parts[len(folder) :])], room = each.file.path, room - size
        return found

    def _take_answers(self, files: list[tuple[Owned, str]], in_notebooks: set[int]) -> None:
        """A saved answer comes before an editor's text. A notebook overrules what it has saved."""
        on_site = {name for each, name in files if each.parts[-1].endswith(".json")}
        answers: dict[int, dict[str, str]] = defaultdict(dict)
        homes: dict[int, Owned] = {}
        other_days: set[int] = set()
        doubts: dict[str, str] = {}
        for each, name in sorted(files, key=lambda pair: pair[0].parts[-1].endswith(".py")):
            if (day := day_of_exercise()[name]) not in self.days:
                other_days.add(day)
            elif day in in_notebooks and name not in on_site:
                self._skip(each, "The same day is in a notebook, which is marked instead.")
            else:
                try:
                    code, doubts[name] = _answer_in(each)
                except ValueError as error:
                    code, doubts[name] = None, str(error)
                    self._skip(each, str(error))
                if code or (doubts[name] and name not in answers[day]):
                    answers[day][name], homes[day] = code or "", each
        if other_days and not homes and not in_notebooks:  # the site's zip has the whole term
            self.has_other_days, each = True, files[0][0]
            said = f"Not marked. It holds only {days_text(other_days)}, which was not asked for."
            self.notices.append(Notice(each.label, _folder_of(each), said))
        doubts = {name: why for name, why in doubts.items() if why}
        for day, each in sorted(homes.items()):
            cells = filled_in(self.chapters, day, answers[day])
            parts = {f"my_kestrel/{x.parts[-1]}": x.file.path for x, _ in files}
            work = Submission(each.label, _folder_of(each), day, cells, None, beside=parts)
            self.work.append(replace(work, is_from_site=True, doubts=doubts))


def _may_be_a_notebook(each: Owned) -> bool:
    """A zip that could not be opened may hold anything."""
    name = each.parts[-1].lower()
    is_notebook = ".ipynb" in name and name.endswith((".ipynb", ".json", ".txt"))
    return is_notebook or (name.endswith(".zip") and bool(each.file.problem))


def _folder_of(answer: Owned) -> str:
    return re.sub(r"(/page)?/[^/]*$", "", answer.file.name)


def _problem(file: File) -> str:
    if not file.problem and file.path.stat().st_size > MAX_BYTES:
        return f"It is over {MAX_BYTES // 10**6} MB."
    return file.problem


def _days_named(name: str) -> list[int]:
    return [int(found[1]) for found in DAY_IN_NAME.finditer(name) if int(found[1]) in DAYS]


def _answer_in(each: Owned) -> tuple[str | None, str]:
    """The code, and any doubt of it. The first format kept no copy of the text that passed."""
    if each.parts[-1].endswith(".py"):
        return "\n".join(cell.source for cell in read_script(each.file.path)), ""
    try:
        match json.loads(each.file.path.read_bytes()):
            case {"format": 1, "draft": str() | None as draft} as record:
                return draft, EDITED if record.get("passed") is True else ""
            case {"format": 2, "verdict": {"state": "passed", "draft": str() as passed}}:
                return passed, ""
            case {"format": 2, "draft": str() | None as draft, "cleared": str() | None}:
                return draft, ""
    except (ValueError, RecursionError):
        pass
    raise ValueError("It is damaged, or comes from a newer version of the book.")
