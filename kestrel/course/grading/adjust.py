"""The marks and comments that an instructor gives by hand, in a file that outlasts each marking."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kestrel.course.grading.essays import TO_READ
from kestrel.course.grading.roster import EMAILS, IDS, LOGINS
from kestrel.course.grading.students import Student
from kestrel.course.grading.tables import Row, first, read_number, read_table
from kestrel.course.grading.weights import EXERCISE, POINTS

WHO = "student", "name", *IDS, *LOGINS, *EMAILS
COMMENT = "comment", "comments", "feedback"
DAYS_LATE = "days late"
COLUMNS = *WHO, *EXERCISE, *POINTS, *COMMENT, DAYS_LATE, *TO_READ
TOTAL = "total"


@dataclass
class Adjustment:
    """By exercise, or TOTAL."""

    points: dict[str, float] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    days_late: float | None = None


def read_adjustments(
    path: Path | None,
    students: Sequence[Student],
    weights: Mapping[str, float],
    encoding: str | None = None,
) -> dict[Student, Adjustment]:
    found: dict[Student, Adjustment] = defaultdict(Adjustment)
    for row in read_table(path, WHO, encoding)[1] if path else []:
        try:
            if unknown := [x for x in row if row[x] and x not in COLUMNS]:
                raise ValueError(
                    f"the column {unknown[0]!r} is not known. "
                    "Use student, exercise, points, days late and comment"
                )
            student = _student(row, students)
            _add(row, found[student], {x: weights[x] for x in student.asked if x in weights})
        except ValueError as error:
            raise ValueError(f"In {path}, in the row of {first(row, *WHO)!r}, {error}.") from None
    return dict(found)


def _student(row: Row, students: Sequence[Student]) -> Student:
    """Whoever fits all that the row says of them."""
    said = [row[each] for each in WHO if row.get(each)]
    fitting = [
        each
        for each in students
        if said and all(x == each.person.id or each.person.is_called(x) for x in said)
    ]
    if len(fitting) != 1:
        who = " or ".join(each.person.label for each in fitting)
        raise ValueError(f"it could be {who}" if who else "the class has no such student")
    return fitting[0]


def _add(row: Row, adjustment: Adjustment, weights: Mapping[str, float]) -> None:
    most = {**weights, TOTAL: sum(weights.values())}
    named = first(row, *EXERCISE) or TOTAL
    if not (name := {each.casefold(): each for each in most}.get(named.casefold())):
        raise ValueError(f"{named!r} is not one of their exercises that count")
    if text := first(row, *POINTS):
        if (points := read_number(text)) is None or points > most[name] + 0.005:
            raise ValueError(f"the points of {name} must be from 0 to {most[name]:g}, not {text!r}")
        if adjustment.points.setdefault(name, min(points, most[name])) != min(points, most[name]):
            raise ValueError(f"{name} gets a second mark")
    if text := first(row, DAYS_LATE):
        if (days := read_number(text)) is None or adjustment.days_late not in (None, days):
            raise ValueError(f"the days late must be one number, such as 2, not {text!r}")
        adjustment.days_late = days
    if comment := first(row, *COMMENT):
        adjustment.comments[name] = f"{adjustment.comments.get(name, '')} {comment}".strip()
