"""A student's row of a project's gradebook: one measured mark, and the rest by hand."""

from dataclasses import dataclass

from kestrel.course.grading.adjust import TOTAL
from kestrel.course.grading.gradebook import Entry
from kestrel.course.grading.judge import NOT_GRADED
from kestrel.course.grading.projects.measuring import Measurement
from kestrel.course.grading.projects.rubrics import Rubric


@dataclass(frozen=True, kw_only=True)
class ProjectEntry(Entry):
    rubric: Rubric
    measurement: Measurement | None  # None if no file of theirs could be run

    def mark(self, name: str) -> tuple[str, str]:
        if name == self.rubric.measured and self.measurement:
            return self.measurement.result, self.measurement.feedback
        return "not marked yet", ""

    def points(self, name: str) -> float | None:
        if name == self.rubric.measured and self.measurement and name not in self.by_hand.points:
            return self.measurement.marks(self.rubric)
        return self.by_hand.points.get(name)

    @property
    def empty_rows(self) -> list[str]:
        return [name for name in self.weights if self.points(name) is None]

    @property
    def status(self) -> str:
        if TOTAL in self.by_hand.points:
            return "marked"
        if not self.empty_rows:
            return "how late?" if self.penalty is None else "marked"
        if self.rubric.measured not in self.empty_rows:
            return "to mark"
        if self.measurement:
            return NOT_GRADED
        if self.student.work:
            return "unreadable"
        return "other work" if self.student.files else "absent"
