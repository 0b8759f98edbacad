"""Tell whose each file is, from the names that Canvas, Moodle, Blackboard or people give."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from kestrel.course.grading.archive import File
from kestrel.course.grading.roster import System
from kestrel.course.manifest import DAYS

SLUGS = "|".join(day.slug for day in DAYS.values())
DAY_IN_NAME = re.compile(rf"[ _-]*(?<![a-z])day[ _-]?(\d\d?)(?!\d)(_({SLUGS}))?", re.I)
PROJECT_IN_NAME = re.compile(r"[ _-]*(?<![a-z])project[ _-]?[1-5](?!\d)", re.I)
# NAME_LATE_USER_FILE_what they called it. With anonymous marking there is no name.
CANVAS = re.compile(
    r"(?:(?P<name>\w+?)_)??(?P<late>LATE_)?(?P<id>\d+|anon_[^\W_]+)_"
    r"(?:\d{3,}_(?P<file>.+)|(?P<typed>(?:text|link)\.html))"
)
# NAME_PARTICIPANT_assignsubmission_file, as a folder or before the file's own name.
MOODLE = re.compile(r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+(?:_(?P<file>.*))?")
# TITLE_LOGIN_attempt_TIME_what they called it. A receipt has only .txt after the time.
BLACKBOARD = re.compile(r"(?P<who>.+?_.+?)_attempt_(?P<time>\d{4}(-\d\d){5})(_(?P<file>.+)|\.txt)")
RECEIPT = re.compile(r"[^:\n]+: *(?P<name>.*) \((?P<login>[^()\n]+)\)\s*$", re.M)
RECEIPT_NAME = ".receipt"
SENT_AGAIN = re.compile(r"-\d+(?=\.[\w.]+$)")  # Canvas numbers a name that it has seen before
ENDINGS = re.compile(r"(\.(ipynb|json|txt|py|zip))+$|\.\w+$", re.I)
NOT_A_NAME = re.compile(r"my_kestrel|notebooks|(week|hw|homework|lab)[ _-]?\d+|\(\d+\)|", re.I)


@dataclass(frozen=True)
class Owned:
    file: File
    student: str
    id: str  # the system's own, if there is one
    late: bool
    parts: tuple[str, ...]  # of its path as the student had it
    is_loose: bool = False  # in no folder, and with no day in its name
    system: System = ""
    time: datetime | None = None  # when it was handed in, if its name says

    @property
    def export(self) -> tuple[str, ...]:
        """The folder or zip that the system made."""
        named = CANVAS, MOODLE, BLACKBOARD
        return tuple(takewhile(lambda x: not any(n.fullmatch(x) for n in named), self.file.parts))

    @property
    def label(self) -> str:
        """Two students may have one name."""
        return "_".join(filter(None, [self.student, self.id]))


def is_work(name: str) -> bool:
    return ".ipynb" in name.lower() or name.lower().endswith((".py", ".json"))


def owners_of(files: Sequence[File], root: str) -> list[Owned]:
    """`root` is the name of the folder or zip that holds them."""
    flat = _canvas_folders(files)
    exported = {file: found for file in files if (found := _exported(file, flat))}
    exported |= _from_blackboard(files)
    others = [file for file in files if file not in exported]
    notebooks = [file.parts for file in others if ".ipynb" in file.name.lower()]
    wrappers = _wrappers(notebooks or [file.parts for file in others if is_work(file.name)])
    assignment = (root, *wrappers)[-1].removesuffix(".zip").removesuffix("submissions")
    return [exported.get(file) or _by_hand(file, wrappers, assignment) for file in files]


def newest_attempts(files: Sequence[Owned]) -> list[Owned]:
    """Of one student's files. Blackboard can export every attempt, and the others only the last."""
    timed = sorted((each.time, each.export) for each in files if each.time)
    newest = {export: time for time, export in timed}
    return [each for each in files if not each.time or each.time == newest[each.export]]


def _canvas_folders(files: Sequence[File]) -> set[tuple[str, ...]]:
    """Those that hold two students' files, or none but Canvas's. A date can look like its ids."""
    ids = defaultdict(set)
    for file in files:
        for place, part in enumerate(file.parts):
            if found := CANVAS.fullmatch(part):
                ids[file.parts[:place]].add(found["id"])
    alone = all(any(map(CANVAS.fullmatch, file.parts)) for file in files if is_work(file.name))
    return {folder for folder in ids if alone or not folder or len(ids[folder]) > 1}


def _exported(file: File, flat: Collection[tuple[str, ...]]) -> Owned | None:
    for place, part in enumerate(file.parts):
        below = file.parts[place + 1 :]
        if found := MOODLE.fullmatch(part):
            inside = (*filter(None, [found["file"]]), *below)
            return Owned(
                file, found["name"], found["id"] or "", False, inside or (part,), system="Moodle"
            )
        found = CANVAS.fullmatch(part)
        is_file = not below or part.lower().endswith(".zip")
        if (
            found
            and is_file
            and file.parts[:place] in flat
            and not DAY_IN_NAME.search(found["name"] or "")
        ):
            inside = SENT_AGAIN.sub("", found["file"] or found["typed"]), *below
            return Owned(
                file, found["name"] or "", found["id"], bool(found["late"]), inside, system="Canvas"
            )
    return None


def _from_blackboard(files: Sequence[File]) -> dict[File, Owned]:
    """A title and a login may both hold underscores. The receipt tells where they meet."""
    named = [
        (file, place, found)
        for file in files
        for place, part in enumerate(file.parts)
        if (found := BLACKBOARD.fullmatch(part)) and _time(found["time"])
    ]
    receipts = {}
    for file, _, found in named:
        if not found["file"] and not file.problem:
            with file.path.open(encoding="utf-8-sig", errors="replace") as receipt:
                said = RECEIPT.match(receipt.readline(1000))
            if said and found["who"].endswith(f"_{said['login']}"):
                receipts[found["who"]] = said["name"], said["login"]
    titles: dict[tuple[str, ...], str] = {}  # without a receipt, it is what all the names share
    for file, place, found in named:
        title = titles.get(file.parts[:place], found["who"].rpartition("_")[0])
        while "_" in title and not found["who"].startswith(f"{title}_"):
            title = title.rpartition("_")[0]
        titles[file.parts[:place]] = title
    owned = {}
    for file, place, found in reversed(named):  # the outermost name wins
        after_title = found["who"].removeprefix(f"{titles[file.parts[:place]]}_")
        name, login = receipts.get(found["who"], ("", after_title))
        inside = found["file"] or RECEIPT_NAME, *file.parts[place + 1 :]
        time = _time(found["time"])
        owned[file] = Owned(file, name, login, False, inside, system="Blackboard", time=time)
    return owned


def _time(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(text, "%Y-%m-%d-%H-%M-%S")
    return None


def _by_hand(file: File, wrappers: tuple[str, ...], assignment: str) -> Owned:
    """The student is the folder, or else the file's name without the chapter's."""
    parts = file.parts[len(wrappers) :] if file.parts[: len(wrappers)] == wrappers else file.parts
    if len(parts) == 1:
        student = _named(parts[0]) or ENDINGS.sub("", parts[0])
        return Owned(file, student, "", False, parts, is_loose=not DAY_IN_NAME.search(parts[0]))
    student = parts[0]
    if student.lower().endswith(".zip"):
        student = _named(student) or ENDINGS.sub("", student)
    if assignment.endswith("-"):  # SLUG-submissions/SLUG-USER/
        student = student.removeprefix(assignment)
    return Owned(file, student, "", False, parts[1:])


def _named(name: str) -> str:
    return PROJECT_IN_NAME.sub("", DAY_IN_NAME.sub("", ENDINGS.sub("", name))).strip(" _-")


def _wrappers(paths: list[tuple[str, ...]]) -> tuple[str, ...]:
    """The folders around the whole class. One student's own folder is no wrapper."""
    depth = 0
    while len({parts[depth] for parts in paths}) == 1 and all(len(p) > depth + 1 for p in paths):
        depth += 1
    inside = [parts[depth:] for parts in paths]
    names = {name for parts in inside if not NOT_A_NAME.fullmatch(name := _named(parts[0]))}
    days = {int(found[1]) for parts in inside if (found := DAY_IN_NAME.search(parts[0]))}
    if len(names) > 1 and len(days) < len(inside):  # one file for each day is one student's work
        return paths[0][:depth]
    around = paths[0][:depth] if paths else ()
    return around[:1] if around and around[0].endswith("submissions") else ()
