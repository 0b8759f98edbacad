"""One row for each student: the best mark on each exercise, weighted, and a total."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from kestrel.course.grading.adjust import TOTAL, Adjustment
from kestrel.course.grading.judge import NOT_GRADED
from kestrel.course.grading.late import Lateness, LateRule, lateness_of
from kestrel.course.grading.students import Student

MISSING = "missing"
BEST_FIRST = "passed", NOT_GRADED, "not right", "timed out", "crashed", "not yet", "unreadable"
WHY_NO_TOTAL = {
    "absent": "Nothing was handed in.",
    "unreadable": "Some of the work could not be read.",
    "other day": "The work is of another day.",
    "other work": "No file holds this project.",
    "to mark": "Some rows of the rubric have no mark.",
    NOT_GRADED: "Some of the work was not graded.",
    "how late?": "The work is late, and it is not known by how much.",
}


@dataclass(frozen=True)
class Entry:
    student: Student
    weights: dict[str, float]  # of what this student was asked
    by_hand: Adjustment = field(default_factory=Adjustment)
    late: Lateness = field(default_factory=Lateness)
    rule: LateRule | None = None

    def mark(self, name: str) -> tuple[str, str]:
        found = [marks[name] for _, marks in self.student.marks if name in marks]
        return min(found, key=lambda x: BEST_FIRST.index(x[0]), default=(MISSING, "Not handed in."))

    def points(self, name: str) -> float | None:
        if name in self.by_hand.points or name not in self.weights:
            return self.by_hand.points.get(name)
        result = self.mark(name)[0]
        return None if result == NOT_GRADED else self.weights[name] * (result == "passed")

    @property
    def status(self) -> str:
        """ "marked", or one of WHY_NO_TOTAL."""
        results = {self.mark(name)[0] for name in self.weights if name not in self.by_hand.points}
        whole = {marks[""][0] for _, marks in self.student.marks if "" in marks}  # of no exercise
        if TOTAL in self.by_hand.points:
            return "marked"
        if results and not self.student.files:
            return "absent"
        if MISSING in results or not self.weights:  # it may be in a file that was not marked
            results |= whole
        if trouble := [each for each in (NOT_GRADED, "unreadable") if each in results]:
            return trouble[0]
        if not self.weights or (results and all(self.mark(x)[0] == MISSING for x in self.weights)):
            return "other day" if self.student.work or self.student.has_other_days else "absent"
        return "how late?" if self.penalty is None else "marked"

    @property
    def penalty(self) -> float | None:
        """A total that is given by hand is final."""
        if not self.rule or TOTAL in self.by_hand.points:
            return 0
        penalty = self.rule.penalty(self.late, self.out_of)
        return None if penalty is None else min(penalty, self._earned)

    @property
    def total(self) -> float | None:
        """None where a person has to decide it."""
        if self.status != "marked":
            return None
        return round(self.by_hand.points.get(TOTAL, self._earned - (self.penalty or 0)), 6)

    @property
    def out_of(self) -> float:
        return round(sum(self.weights.values()), 6)

    @property
    def _earned(self) -> float:
        return sum(self.points(name) or 0 for name in self.weights)


def entries_of(
    students: Sequence[Student],
    weights: Mapping[str, float],
    adjustments: Mapping[Student, Adjustment],
    rule: LateRule | None = None,
    due: datetime | None = None,
) -> list[Entry]:
    entries = []
    for each in filter(lambda student: student.is_someone, students):
        by_hand = adjustments.get(each, Adjustment())
        own = {name: weights[name] for name in each.asked if name in weights}
        entries.append(Entry(each, own, by_hand, lateness_of(each, due, by_hand.days_late), rule))
    # Folders say nothing of time. There, those whom the instructor does not name are on time.
    named = any(each.days_late is not None for each in adjustments.values())
    unknown = [x.student for x in entries if x.late.is_late is None and x.student.work]
    in_doubt = [x for x in unknown if x.files[0].system or not named]
    if rule and any(x.is_listed or not any(y.is_listed for y in students) for x in in_doubt):
        raise ValueError(
            f"--late cannot tell whether {in_doubt[0].person.label} was late. For Moodle, give its "
            "worksheet as --roster. For Blackboard, give --due. For folders, give `days late` in "
            "--adjust."
        )
    return entries


def gradebook_rows(entries: Sequence[Entry]) -> Iterator[list[object]]:
    """A question that a student was not asked is left empty."""
    names = list(dict.fromkeys(name for each in entries for name in each.weights))
    last = ["penalty"] if entries[0].rule else []
    yield ["student", "id", "email", "status", "late", "total", "out of", *names, *last]
    for each in entries:
        person, late = each.student.person, "late" if each.late.is_late else ""
        numbers = each.total, each.out_of, *map(each.points, names), *[each.penalty] * len(last)
        who = person.name, person.id or person.login, person.email
        yield [*who, each.status, late, *map(plain, numbers)]


def plain(number: float | None) -> str:
    return "" if number is None else f"{number:.2f}".rstrip("0").rstrip(".")
