"""Mark all that a class has handed in, several notebooks at a time."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kestrel.course.checking.exercise import Exercise
from kestrel.course.grading.archive import Unpacker
from kestrel.course.grading.assignment import days_handed_in, going_further, lacking, never_given
from kestrel.course.grading.chapters import texts_in
from kestrel.course.grading.essays import BY_HAND, essays_in
from kestrel.course.grading.examiner import Asked, Examiner
from kestrel.course.grading.home import Home
from kestrel.course.grading.judge import NOT_GRADED
from kestrel.course.grading.marking import Mark, Marking, Rules, planned, rehearse
from kestrel.course.grading.notebook import exercises_on
from kestrel.course.grading.notices import Notice, days_text
from kestrel.course.grading.owners import owners_of
from kestrel.course.grading.papers import is_own, whose
from kestrel.course.grading.roster import Roster
from kestrel.course.grading.sheet import unreadable
from kestrel.course.grading.students import Student, note_duplicates, students_of
from kestrel.course.grading.submissions import HandIn, Submission
from kestrel.course.manifest import DAYS

OTHER_DAY = "other day"
NOT_IN_EDITION = (
    "The notebook does not have it, and may be of an earlier edition. "
    "Your instructor has to give this mark, or leave the exercise out."
)


class Classwork:
    """Making one reads every file. `rehearse` then tries the checks, and `mark` runs the work."""

    def __init__(
        self, path: Path, scratch: Path, rules: Rules, roster: Roster, days: Collection[int] = ()
    ) -> None:
        self.rules, self.examiner = rules, Examiner(rules.checks, rules.exam)
        self.exam, self.home = self.examiner.exam, Home(scratch.resolve() / "home")
        self.home.shared.mkdir()
        self.unchecked: dict[str, Mark] = {}
        owned = owners_of(Unpacker(scratch).files_in(path), path.resolve().name)
        self.students = students_of(owned, roster)
        for student in self.students:
            hand_in = HandIn(student.files, days or DAYS, rules.chapters)
            student.work, student.has_other_days = hand_in.work, hand_in.has_other_days
            student.notices += hand_in.notices
        pairs = [(student, each) for student in self.students for each in student.work]
        if not pairs:
            said = [x.text for each in self.students for x in _not_asked_for(each)][:1]
            raise ValueError(
                f"There are no .ipynb files or answers to mark in {path}. {''.join(said)}".strip()
            )
        note_duplicates(pairs, texts_in(rules.chapters))
        self.work = [each for _, each in pairs]
        self.days, self.unclear_days = (sorted(days), []) if days else days_handed_in(self.students)
        self.left_out = never_given(self.work, self.days, rules.chapters)
        self.further = going_further(self.work, self.days, rules.chapters)
        for student in self.students:
            student.asked = [*self._exercises(self.days), *self._questions(student)]

    def rehearse(self) -> None:
        days = sorted({day for each in self.work for day in each.days})
        asked: dict[str, Exercise | None] = dict.fromkeys(self._exercises(days))
        self.examiner.try_out(asked)
        for paper in sorted({each.paper.whose for each in self.work if each.paper}):
            self.examiner.try_out(questions := self.exam.exercises(paper) if self.exam else {})
            asked |= questions
        book = texts_in(self.rules.chapters)
        whole = {day for x in self.work if any(c.text in book for c in x.cells) for day in x.days}
        self.unchecked = rehearse(asked, self.rules, self.examiner, self.home, sorted(whole))

    def note_strays(self) -> None:
        for student in self.students:
            for work in student.work:
                if (strays := {*work.days} - {*self.days}) and not work.is_from_site:
                    said = f"It holds {days_text(strays)}, which does not count in the total."
                    student.notices.append(Notice(work.student, work.notebook, said))

    def mark(self, jobs: int) -> Iterator[tuple[Submission, dict[str, Mark]]]:
        """In the students' order. One with files but nothing to mark gets a line that says so."""
        pool = ThreadPoolExecutor(jobs)
        try:
            # Plans are made on this thread: Python 3.11 can fail when two parse code at once.
            queue = []
            for student in self.students:
                for work in student.work or _nothing_to_mark(student):
                    plan = self._planned(student, work)
                    run = pool.submit(plan.run, work.beside) if isinstance(plan, Marking) else None
                    queue.append((student, work, plan, run))
            for student, work, plan, run in queue:
                if run:
                    run.result()
                marks = self._fair(work, plan.marks()) if isinstance(plan, Marking) else plan
                if run:
                    marks |= self._essays(student, work)
                student.marks.append((work, marks))
                yield work, marks
        except BaseException:  # Ctrl-C reaches only this thread
            self.rules.limits.given_up.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _exercises(self, days: Collection[int]) -> list[str]:
        return [name for name in exercises_on(days) if name not in self.left_out]

    def _questions(self, student: Student) -> list[str]:
        """Those of the student's own paper, for an exam may draw from a pool."""
        papers = [x.paper.whose for x in student.work if x.paper and _is_theirs(student, x)]
        drawn = self.exam.draw([*papers, whose(student.person)][0]) if self.exam else []
        return [each.name for each in drawn]

    def _essays(self, student: Student, work: Submission) -> dict[str, Mark]:
        """Keep the paper's essays for the marker. Even an empty one waits for a person."""
        drawn = self.exam.draw(work.paper.whose) if self.exam and work.paper else []
        student.essays += (found := essays_in(work.cells, drawn))
        return {each.name: (NOT_GRADED, BY_HAND) for each in found}

    def _planned(self, student: Student, work: Submission) -> Marking | dict[str, Mark]:
        """What to run, or else the marks."""
        if work.problem and student.has_other_days and not student.work:
            return {"": (OTHER_DAY, work.problem)}
        if work.problem:
            return unreadable(work)
        asked: Asked = dict.fromkeys(self._exercises(work.days))
        if work.paper:
            if not self.exam:
                return {"": (NOT_GRADED, "It is a paper of an exam. Name that with --exam.")}
            asked = self.exam.exercises(work.paper.whose)
            if work.paper != self.exam.stamp(work.paper.whose):
                said = f"Its questions are not those that {self.exam.path.name} now gives."
                return dict.fromkeys(self._questions(student), (NOT_GRADED, said))
            if not _is_theirs(student, work):
                self._note_whose(student, work, work.paper.whose)
                said = "It is not this student's own paper."
                return dict.fromkeys(self._questions(student), (NOT_GRADED, said))
        return Marking(planned(work.cells, self.rules), asked, self.rules, self.examiner, self.home)

    def _note_whose(self, student: Student, work: Submission, paper: str) -> None:
        owners = [x.person.label for x in self.students if is_own(x.person, paper)]
        said = f"It is the paper of {owners[0] if owners else 'someone else'}."
        student.notices.append(Notice(work.student, work.notebook, said, is_private=True))

    def _fair(self, work: Submission, marks: dict[str, Mark]) -> dict[str, Mark]:
        doubts = work.doubts | dict.fromkeys(lacking(work, self.rules.chapters), NOT_IN_EDITION)
        for name, (result, _) in marks.items():
            if name in self.unchecked:
                marks[name] = self.unchecked[name]
            elif name in doubts and result != "passed":
                marks[name] = NOT_GRADED, doubts[name]
        return marks


def _is_theirs(student: Student, work: Submission) -> bool:
    """Without a roster, all that shows is one student's having the papers of two."""
    papers = {each.paper.whose for each in student.work if each.paper}
    if student.is_listed and work.paper:
        return is_own(student.person, work.paper.whose)
    return len(papers) == 1


def _not_asked_for(student: Student) -> list[Notice]:
    return [each for each in student.notices if "not asked for" in each.text]


def _nothing_to_mark(student: Student) -> list[Submission]:
    if not student.is_someone:
        return []
    notices = student.notices[-1:]
    if student.has_other_days:
        notices = _not_asked_for(student)[:1]
    return [Submission(x.student, x.file, None, [], x.text) for x in notices]
