"""Decide what to mark among one student's files, and say why the others are not marked."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from kestrel.course.grading.archive import INNER_LIMIT, File, is_clutter
from kestrel.course.grading.chapters import CHAPTERS, filled_in
from kestrel.course.grading.exam import Stamp, stamp_in
from kestrel.course.grading.notebook import (
    Cell,
    day_of_exercise,
    days_answered,
    days_begun,
    read_cells,
    read_script,
)
from kestrel.course.grading.owners import DAY_IN_NAME, Owned, owners_of
from kestrel.course.manifest import DAYS

MAX_BYTES = 50_000_000
# In my_kestrel/: an answer that passed, and the text of an editor on the site.
ANSWER = re.compile(r"day\d\d_(\w+)\.(?:py|json)")
REPLACED = {"earlier", "outdated"}  # its folders of what is no longer the answer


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

    @property
    def days(self) -> list[int]:
        return [self.day, *self.more_days] if self.day else []


@dataclass(frozen=True)
class Notice:
    student: str
    file: str
    text: str
    is_private: bool = False  # it names another student


class HandIn:
    """One student's `work`, and `notices` on what an instructor should look at."""

    def __init__(
        self, files: Sequence[Owned], days: Collection[int] = DAYS, chapters: Path = CHAPTERS
    ) -> None:
        self.files, self.days, self.chapters = files, days, chapters
        self.work: list[Submission] = []
        self.notices: list[Notice] = []
        self._beside = cache(self._files_under)
        answers, scripts = [], []
        for each in files:
            name, answer = each.parts[-1].lower(), ANSWER.fullmatch(each.parts[-1])
            if ".ipynb" in name and name.endswith((".ipynb", ".json", ".txt")):
                self._take(each, self._read(each))
            elif problem := _problem(each.file):
                self._skip(each, problem)
            elif answer and each.parts[-2:-1] == ("checked",):
                pass  # the student's own machine wrote it, so it earns nothing
            elif answer and REPLACED.intersection(each.parts[-2:-1]):
                self._skip(each, "It is my_kestrel's record of an older answer.")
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
            elif script.problem:
                self._skip(each, script.problem)
            else:
                self._take(each, script)

    def _skip(self, each: Owned, why: str) -> None:
        self.notices.append(Notice(each.label, each.file.name, f"Not marked. {why}"))

    def _take(self, each: Owned, work: Submission) -> None:
        first, *more = [day for day in work.days if day in self.days] or [0]
        if work.days and not first:
            self._skip(each, "Its day was not asked for.")
            return
        if work.problem:
            self._skip(each, work.problem)
        elif (named := _days_named(each.parts[-1])) and work.days and {*named} - {*work.days}:
            said = f"Its name says day {named[0]}, but it holds day {work.day}, which is marked."
            self.notices.append(Notice(each.label, each.file.name, said))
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
        return Submission(
            each.label, name, first or None, cells, problem or None, (*more,), paper, beside
        )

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
        for each, name in sorted(files, key=lambda pair: pair[0].parts[-1].endswith(".py")):
            if (day := day_of_exercise()[name]) not in self.days:
                self._skip(each, "Its day was not asked for.")
            elif day in in_notebooks and name not in on_site:
                self._skip(each, "The same day is in a notebook, which is marked instead.")
            else:
                try:
                    if code := _answer_in(each):
                        answers[day][name], homes[day] = code, each
                except ValueError as error:
                    self._skip(each, str(error))
        for day, each in sorted(homes.items()):
            folder = re.sub(r"(/page)?/[^/]*$", "", each.file.name)
            cells = filled_in(self.chapters, day, answers[day])
            parts = {f"my_kestrel/{x.parts[-1]}": x.file.path for x, _ in files}
            self.work.append(Submission(each.label, folder, day, cells, None, beside=parts))


def _problem(file: File) -> str:
    if not file.problem and file.path.stat().st_size > MAX_BYTES:
        return f"It is over {MAX_BYTES // 10**6} MB."
    return file.problem


def _days_named(name: str) -> list[int]:
    return [int(found[1]) for found in DAY_IN_NAME.finditer(name) if int(found[1]) in DAYS]


def _answer_in(each: Owned) -> str | None:
    if each.parts[-1].endswith(".py"):
        return "\n".join(cell.source for cell in read_script(each.file.path))
    try:
        match json.loads(each.file.path.read_bytes()):
            case {"format": 1, "draft": str() | None as draft}:
                return draft
            case {"format": 2, "draft": str() | None as draft, "cleared": str() | None}:
                return draft
    except (ValueError, RecursionError):
        pass
    raise ValueError("It is damaged, or comes from a newer version of the book.")


def notebooks_in(folder: Path) -> list[Path]:
    """Jupyter's checkpoints, and the shadow files of an archive made on a Mac, are left out."""
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder.")
    paths = (path for path in sorted(folder.rglob("*")) if path.suffix.lower() == ".ipynb")
    if not (found := [p for p in paths if not any(map(is_clutter, p.relative_to(folder).parts))]):
        raise ValueError(f"There are no .ipynb files in {folder}.")
    return found


def read_submission(folder: Path, path: Path) -> Submission:
    """One notebook of a folder, on its own."""
    file = File(path.relative_to(folder).parts, path, "" if path.is_file() else "It is not a file.")
    return HandIn(owners_of([file], folder.name)).work[0]
