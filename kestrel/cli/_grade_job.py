"""What `kestrel grade` was asked, whether it marks exercises or a project."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from kestrel.course.grading.imports import Column
from kestrel.course.grading.late import LateRule
from kestrel.course.grading.marking import Rules
from kestrel.course.grading.roster import Roster


@dataclass(frozen=True)
class Job:
    hand_ins: Path
    roster: Roster
    has_roster: bool
    rules: Rules
    at_once: int  # notebooks
    adjust: Path | None
    late: LateRule | None
    due: datetime | None
    encoding: str | None
    column: Column | None  # of the roster, which the import fills
    title: str | None
    language: str
