"""Put each student's files together, and find them on the roster."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from kestrel.course.grading.essays import Essay
from kestrel.course.grading.notebook import code_in
from kestrel.course.grading.notices import Notice
from kestrel.course.grading.owners import Owned
from kestrel.course.grading.roster import Person, Roster
from kestrel.course.grading.submissions import Submission


@dataclass(eq=False)
class Student:
    person: Person
    is_listed: bool
    files: list[Owned] = field(default_factory=list)
    work: list[Submission] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    has_other_days: bool = False
    asked: list[str] = field(default_factory=list)  # the exercises and questions that count
    marks: list[tuple[Submission, dict[str, tuple[str, str]]]] = field(default_factory=list)
    essays: list[Essay] = field(default_factory=list)

    @property
    def is_someone(self) -> bool:
        """A loose file that no system has named, such as a README, is not a student."""
        return self.is_listed or bool(self.work) or not all(x.is_loose for x in self.files)


def students_of(files: list[Owned], roster: Roster) -> list[Student]:
    """Those of the roster, in its order, and then whoever else has handed something in."""
    by_label: dict[str, list[Owned]] = defaultdict(list)
    for each in files:
        by_label[each.label.casefold()].append(each)
    found = {
        label: roster.find(first.student, first.id, first.system)
        for label, (first, *_) in by_label.items()
    }
    ids = defaultdict(set)  # two in one export are two people, whatever their names
    for label, (first, *_) in by_label.items():
        if first.system:
            ids[found[label], first.export].add(first.id)
    listed = {person: Student(person, True) for person in roster.people}
    others = []
    for label, (first, *rest) in by_label.items():
        person = found[label]
        is_shared = first.system and len(ids[person, first.export]) > 1
        if person and (not is_shared or first.id in (person.id, person.login)):
            listed[person].files += first, *rest
            continue
        others.append(Student(Person(first.student or first.id, first.id), False, [first, *rest]))
        if roster.people:
            said = "The roster has nobody of this name, or it is not clear who it is."
            others[-1].notices.append(Notice(first.label, first.file.name, said))
    return [*listed.values(), *others]


def note_duplicates(work: list[tuple[Student, Submission]], book: Collection[str]) -> None:
    """One day in two files of one student, and the same answers from two students."""
    days: dict[tuple[Person, int | None], Submission] = {}
    codes: dict[str, tuple[Student, Submission]] = {}
    for student, each in work:
        said = {}
        for day in [None] if each.paper else each.days:
            if (first := days.setdefault((student.person, day), each)) is not each:
                said[f"It repeats {first.notebook}. The better mark of the two counts."] = False
        own = [cell for cell in each.cells if cell.text not in book]
        if each.paper or any(cell.checks for cell in own):
            other, first = codes.setdefault(code_in(own), (student, each))
            if other is not student:
                said[f"Its code is the same as that of {first.notebook}."] = True
        student.notices += [Notice(each.student, each.notebook, *x) for x in said.items()]
