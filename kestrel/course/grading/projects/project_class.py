"""Find each student's project among a class's files, and measure several at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kestrel.course.grading.archive import Unpacker
from kestrel.course.grading.home import Home
from kestrel.course.grading.marking import Rules
from kestrel.course.grading.notebook import code_in
from kestrel.course.grading.notices import Notice
from kestrel.course.grading.owners import owners_of
from kestrel.course.grading.projects.excerpt import excerpt_of
from kestrel.course.grading.projects.measuring import MEASURED, Measurement, Measuring
from kestrel.course.grading.projects.records import Records
from kestrel.course.grading.projects.rubrics import HAND_IN, Rubric
from kestrel.course.grading.roster import Roster
from kestrel.course.grading.students import Student, students_of
from kestrel.course.grading.submissions import HandIn, Submission


class ProjectClass:
    """Making one reads every file. `measure` then runs the work."""

    def __init__(self, path: Path, scratch: Path, rubric: Rubric, roster: Roster) -> None:
        self.rubric, self.home = rubric, Home(scratch.resolve() / "home")
        self.home.shared.mkdir()
        owned = owners_of(Unpacker(scratch).files_in(path), path.resolve().name)
        self.students = students_of(owned, roster)
        codes: dict[str, tuple[Student, Submission]] = {}
        for student in self.students:
            hand_in = HandIn(student.files, project=rubric.number)
            student.work, student.has_other_days = hand_in.work, hand_in.has_other_days
            student.notices += hand_in.notices
            student.asked = list(rubric.rows)
            for place, work in enumerate(self._readable(student)):
                other, first = codes.setdefault(code_in(work.cells), (student, work))
                if other is not student:
                    said = f"Its code is the same as that of {first.notebook}."
                    student.notices.append(Notice(work.student, work.notebook, said, True))
                if place:
                    said = "Another file holds the project too. The better score counts."
                    student.notices.append(Notice(work.student, work.notebook, said))
        if not any(map(self._readable, self.students)):
            said = "".join([x.notices[0].text for x in self.students if x.notices][:1])
            raise ValueError(f"{path} holds no notebook of project {rubric.number}. {said}".strip())

    def measure(
        self, rules: Rules, records: Records, jobs: int
    ) -> Iterator[tuple[Student, Submission, Measurement]]:
        """Each student's best, in order. Work that has not changed keeps its measurement."""
        self.home.link_compiled_code()
        pool = ThreadPoolExecutor(jobs)
        try:
            # All code is parsed first: Python 3.11 can fail when two threads parse at once.
            plans = {
                student: [(x, self._planned(x, rules, records)) for x in self._readable(student)]
                for student in self.students
            }
            keys = {id(plan): records.key(plan) for each in plans.values() for _, plan in each}
            runs = {
                id(plan): pool.submit(plan.run)
                for each in plans.values()
                for _, plan in each
                if keys[id(plan)] not in records.measured
            }
            for student, planned in plans.items():
                found = []
                for work, plan in planned:
                    key, run = keys[id(plan)], runs.get(id(plan))
                    measurement = run.result() if run else records.measured[key]
                    if run:
                        records.keep(key, measurement)
                    found.append((work, measurement))
                    if measurement.result == MEASURED and not plan.excerpt.is_named:
                        said = f"It has no `{HAND_IN}`, so its best call of `score` was marked."
                        student.notices.append(Notice(work.student, work.notebook, said))
                if found:
                    yield student, *max(found, key=lambda each: self._merit(each[1]))
        except BaseException:  # Ctrl-C reaches only this thread
            rules.limits.given_up.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _readable(self, student: Student) -> list[Submission]:
        return [each for each in student.work if not each.problem]

    def _planned(self, work: Submission, rules: Rules, records: Records) -> Measuring:
        excerpt = excerpt_of(work.cells, self.rubric)
        return Measuring(self.rubric, excerpt, work.beside, records.secret, rules, self.home)

    def _merit(self, measurement: Measurement) -> float:
        """One that was not graded might have beaten any mark short of the most."""
        marks = measurement.marks(self.rubric)
        return self.rubric.rows[self.rubric.measured] - 0.001 if marks is None else marks
