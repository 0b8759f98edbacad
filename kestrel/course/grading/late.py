"""How late each student was, and what it costs."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from kestrel.course.grading.owners import newest_attempts
from kestrel.course.grading.students import Student

RULE = re.compile(
    r"(?P<amount>\d+(?:[.,]\d+)?) *(?P<percent>%)?(?: *(?:/|per) *(?P<unit>day|hour))?", re.I
)
# Moodle's status is such as "Submitted for grading - 1 day 2 hours late - Graded".
MOODLE = re.compile(r"((?:\d+ [a-z]+ )+)late\b", re.I)
SECONDS = {"yea": 365 * 86400, "day": 86400, "hou": 3600, "min": 60, "sec": 1}


@dataclass(frozen=True)
class Lateness:
    is_late: bool | None = None  # None if nothing says
    by: timedelta | None = None  # Canvas does not say


def lateness_of(student: Student, due: datetime | None, days: float | None) -> Lateness:
    """`days` is what the instructor says, which comes first."""
    if days is not None:
        return Lateness(days > 0, timedelta(days=days))
    if "identifier" in student.person.row and "status" in student.person.row:
        if not (found := MOODLE.search(student.person.row["status"])):
            return Lateness(False)
        parts = re.findall(r"(\d+) (yea|day|hou|min|sec)", found[1].lower())
        return Lateness(True, timedelta(seconds=sum(int(n) * SECONDS[u] for n, u in parts)))
    if due and (times := [each.time for each in newest_attempts(student.files) if each.time]):
        return Lateness(max(times) > due, max(times) - due)
    if any(each.system == "Canvas" for each in student.files):
        return Lateness(any(each.late for each in student.files))
    return Lateness()


@dataclass(frozen=True)
class LateRule:
    amount: float
    is_percent: bool  # of the points that can be won. Otherwise it is in points
    unit: timedelta | None  # it is taken for each one that has begun

    def penalty(self, late: Lateness, out_of: float) -> float | None:
        """None if it is not known how late the work was, and that matters."""
        if not late.is_late:
            return 0
        each = self.amount * out_of / 100 if self.is_percent else self.amount
        if not self.unit:
            return each
        return None if late.by is None else each * math.ceil(late.by / self.unit)


def read_rule(text: str) -> LateRule:
    if not (found := RULE.fullmatch(text.strip())):
        raise ValueError(f"--late takes a rule such as 10%, 10%/day, 2 or 1/hour; not {text!r}.")
    unit = timedelta(**{f"{found['unit'].lower()}s": 1}) if found["unit"] else None
    return LateRule(float(found["amount"].replace(",", ".")), bool(found["percent"]), unit)
