"""Mark one notebook: run it from top to bottom, and keep the last verdict on each exercise."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from kestrel.course.grading.chapters import chapter_of, texts_in
from kestrel.course.grading.examiner import Asked, Examiner, asks_a_value, refusal
from kestrel.course.grading.home import Home
from kestrel.course.grading.judge import MAX_FEEDBACK, NOT_GRADED, RECORDER, REFUSED, VALUE
from kestrel.course.grading.kernel import Kernel, Limits, Stopped, started
from kestrel.course.grading.keyboard import NO_INPUT
from kestrel.course.grading.notebook import BINDING, Cell
from kestrel.course.grading.skipping import Step, steps
from kestrel.course.manifest import CHAPTERS
from kestrel.model.hub import DEFAULT_MODEL, locate

Mark = tuple[str, str]  # the result, and the feedback
MOST_STOPS = 12  # each one starts the notebook again
VERDICTS = "passed", "not right", "not yet", "timed out", "crashed", NOT_GRADED, REFUSED
NO_MODEL = re.compile(r"is not a folder, nor a hub model|The download of '.+?' stopped")
MACHINE_LACKS = re.compile(
    rf"{NO_MODEL.pattern}|No module named '\w+'|StdinNotImplementedError|{NO_INPUT}"
    "|failure in name resolution|Name or service not known|nodename nor servname"
    "|Network is unreachable"
)


@dataclass(frozen=True)
class Rules:
    """What is the same for the whole class."""

    checks: Path | None = None
    limits: Limits = field(default_factory=Limits)
    exam: Path | None = None
    chapters: Path = CHAPTERS
    is_sandboxed: bool = True


class Marking:
    """A cell that raises ends only itself. One that ends the kernel is left out of the next try.

    Any thread may call `run`. The rest is for the thread that has the examiner.
    """

    def __init__(
        self, plan: Sequence[Step], asked: Asked, rules: Rules, examiner: Examiner, home: Home
    ) -> None:
        self.plan, self.asked, self.rules = plan, asked, rules
        self.examiner, self.home = examiner, home
        self.brief = replace(examiner.brief(asked, home.is_rehearsal), stopped={})
        self.stopped_cells: dict[str, Mark] = {}
        self.verdicts: dict[str, Mark] = {}
        self.failures: dict[str, Mark] = {}  # of exercises whose cell did not reach its check
        self.unrun: dict[str, Mark] = {}  # by each name that a failed cell would have made
        self.troubles: list[tuple[str, str]] = []  # code that this machine could not run, and why
        self.last: Mark = NOT_GRADED, ""

    def run(self, files: Mapping[str, Path]) -> None:
        rules = self.rules
        for _ in range(MOST_STOPS + 1):
            try:
                with started(self.brief, files, self.home, rules.is_sandboxed, rules.limits) as k:
                    if not (stop := self._run_all(k)):
                        return
                    self.last = stop
            except (Stopped, OSError) as error:
                self.last = NOT_GRADED, f"The grader could not start a kernel: {error}"
                return

    def marks(self) -> dict[str, Mark]:
        found = self.failures | self.verdicts
        return {name: self._fair(name, found.get(name, self.last)) for name in self.asked}

    def _run_all(self, kernel: Kernel) -> Mark | None:
        """Return why the kernel ended, if it did."""
        self.verdicts, self.failures, self.unrun, self.troubles = {}, {}, {}, []
        try:
            for step in self.plan:
                self._run(kernel, step, step.cell.checks)
            for name in self.asked:
                if name not in self.verdicts and name not in self.failures:
                    ask = Cell("code", f"{RECORDER}.by_name({name!r}, get_ipython().user_ns)")
                    self._run(kernel, Step(ask, True), [name])
        except Stopped as stop:
            return stop.args
        return None

    def _run(self, kernel: Kernel, step: Step, checks: Sequence[str]) -> None:
        code, turn, checking = step.cell.source, None, []
        failure = self.stopped_cells.get(code)
        try:
            for kind, name, text in () if failure else kernel.run(code, self.rules.limits):
                if kind == "start" and re.fullmatch(r"[0-9]{1,9}", text):
                    turn, checking = int(text), [name]
                elif kind == "lost":
                    self.troubles.append((name[:MAX_FEEDBACK], NO_INPUT))
                elif kind == "error" and name == "NotImplementedError":
                    failure = "not yet", "Fill it in, then check it again."
                elif kind == "error":
                    failure = "not right", f"Its cell raised {name}: {text}"[:MAX_FEEDBACK]
                else:
                    self._record(kind, name, text)
                    turn = None
        except Stopped as stop:
            if turn is None:
                self.stopped_cells[code] = stop.args
            else:
                self.brief.stopped[turn] = stop.args
            raise
        if failure:
            self.failures |= dict.fromkeys([*checks, *checking], failure)
            self.unrun |= dict.fromkeys(map("".join, BINDING.findall(code)), failure)
            is_books = code in self.stopped_cells and not step.is_students
            if is_books or MACHINE_LACKS.search(failure[1]):
                self.troubles.append((code, failure[1]))

    def _record(self, kind: str, name: str, text: str) -> None:
        """A kernel's word that a value has passed counts for nothing."""
        if name in self.brief.values:
            if kind in (VALUE, "timed out", "crashed"):
                self.verdicts[name] = kind, text if kind == VALUE else text[:MAX_FEEDBACK]
        elif name in self.asked and kind in VERDICTS:
            state = "not right" if kind == REFUSED and not self.home.is_rehearsal else kind
            self.verdicts[name] = state, text[:MAX_FEEDBACK]

    def _fair(self, name: str, mark: Mark) -> Mark:
        """What this machine lacks is not charged to the student."""
        if mark[0] == VALUE:
            mark = self.examiner.judge(name, self.asked[name], mark[1])
        if self.asked[name] and mark[0] == "not yet":  # a paper has no checks to say why
            failure = self.unrun.get(name, mark)
            mark = ("not yet", "No answer was given.") if failure[0] == "not yet" else failure
        state, feedback = mark
        causes = [feedback] if MACHINE_LACKS.search(feedback) else []
        for missing in re.findall(r"NameError: name '(\w+)'", feedback):
            causes += [why for code, why in self.troubles if missing in re.findall(r"\w+", code)]
        causes *= state == "not right"
        if state != "passed" and (name, NO_INPUT) in self.troubles:
            causes = [NO_INPUT]
        if causes:
            said = f"It needs code that did not run on the grader's machine. {causes[0]}"
            return NOT_GRADED, said
        return mark


def planned(cells: Sequence[Cell], rules: Rules) -> list[Step]:
    return steps(cells, texts_in(rules.chapters))


def rehearse(
    asked: Asked, rules: Rules, examiner: Examiner, home: Home, days: Collection[int] = ()
) -> dict[str, Mark]:
    """Check the reference code. Return a mark for each exercise that cannot be checked here.

    What the exercises need of the chapters of `days` runs too, so that it is compiled only once.
    """
    asked = {name: each for name, each in asked.items() if not asks_a_value(name, each)}
    plan = [Step(Cell("code", f"{RECORDER}.rehearse({name!r})"), True) for name in asked]
    for day in days:
        plan += [x for x in planned(chapter_of(rules.chapters, day), rules) if not x.is_students]
    marking = Marking(plan, asked, rules, examiner, replace(home, is_rehearsal=True))
    marking.run({})
    if any(NO_MODEL.search(why) for _, why in [*marking.troubles, *marking.verdicts.values()]):
        with suppress(ValueError):
            locate(DEFAULT_MODEL)  # a sandbox cannot download it
            marking.run({})
    home.link_compiled_code()
    unchecked = {}
    for name, (state, feedback) in marking.marks().items():
        if state == REFUSED:
            raise ValueError(refusal(name, bool(asked[name]), feedback))
        if state != "passed":
            unchecked[name] = NOT_GRADED, f"The grader's machine cannot check it. {feedback}"
    return unchecked
