"""Measure one hand-in: run what it needs of its notebook in a sandbox, and then its bench."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from kestrel.course.grading.home import Home
from kestrel.course.grading.judge import MAX_FEEDBACK, NOT_GRADED, RECORDER, Brief
from kestrel.course.grading.kernel import START_SECONDS, Kernel, Stopped, started
from kestrel.course.grading.marking import MACHINE_LACKS, Rules
from kestrel.course.grading.projects.benches import BENCHES, Measured, Secret
from kestrel.course.grading.projects.excerpt import ENTRANT, Excerpt
from kestrel.course.grading.projects.remote import GARBLED, Remote
from kestrel.course.grading.projects.rubrics import HAND_IN, Rubric

MEASURED = "measured"
MOST_STOPS = 3  # each one starts the notebook again, without the cell that stopped
NO_ROOM = "No space left on device"
SIZES = (256, 3072, 576), (1, 3072, 576)  # project 3's tokens, vocabulary and width


@dataclass(frozen=True)
class Measurement:
    result: str  # MEASURED, "not right", "timed out", "crashed" or NOT_GRADED
    feedback: str
    figures: list[float] = field(default_factory=list)

    def marks(self, rubric: Rubric) -> float | None:
        if self.result == NOT_GRADED:
            return None
        return rubric.marks(self.figures) if self.result == MEASURED else 0


class MachineFault(Exception):
    """Something failed before any of the student's code had run."""


@dataclass
class Measuring:
    rubric: Rubric
    excerpt: Excerpt
    files: Mapping[str, Path]
    secret: Secret
    rules: Rules
    home: Home
    stopped: dict[str, Stopped] = field(default_factory=dict)  # by the code of the cell
    errors: list[str] = field(default_factory=list)  # of the cells that raised

    def run(self) -> Measurement:
        try:
            figures, feedback = self._measure()
            found = Measurement(MEASURED, feedback, figures)
        except Stopped as stop:
            found = Measurement(*stop.args)
        except ValueError as error:
            found = Measurement("not right", str(error))
        except (TypeError, LookupError, ArithmeticError, RecursionError):
            found = Measurement("not right", GARBLED)
        except (MachineFault, OSError, MemoryError) as error:
            return Measurement(NOT_GRADED, f"The grader's machine cannot run the bench. {error}")
        return self._fair(found)

    def _fair(self, found: Measurement) -> Measurement:
        """Marks that this machine or a lost cell may have cost are left to the instructor."""
        if found.marks(self.rubric) == self.rubric.rows[self.rubric.measured]:
            return found
        said = found.feedback[:MAX_FEEDBACK]
        if lacks := [x for x in [*self.errors, said] if MACHINE_LACKS.search(x) or NO_ROOM in x]:
            said = f"It needs code that did not run on the grader's machine. {lacks[0]}"
            return Measurement(NOT_GRADED, said)
        if stop := next(iter(self.stopped.values()), None):
            lost = f"A cell that it needs had to be left out. {stop.args[1]}"
            if found.result == MEASURED:
                return Measurement(NOT_GRADED, f"{lost}\n\n{said}")
            return Measurement(stop.args[0], lost)
        if self.errors:
            said += f"\n\nA cell raised {self.errors[0]}"
        return replace(found, feedback=said)

    def _measure(self) -> Measured:
        opening = (
            "from kestrel.course.grading.projects.entrant import Entrant\n"
            f"{ENTRANT} = Entrant({self.rubric.number}, {RECORDER}.line, globals())\n"
            "del Entrant"
        )
        if self.rubric.number == 3:
            opening += "\nimport triton\ndel triton"
        while True:
            with self._kernel(opening, self.files) as kernel:
                if not self._ran_cells(kernel):
                    continue
                kernel.send(f"{ENTRANT}.serve()")
                name, settings = self._chosen(remote := Remote(kernel, self.rules.limits))
                if bench := BENCHES.get(self.rubric.number):
                    figures, said = bench(remote, self.secret, settings)
                    break
                launches = [remote.call("plan", *sizes) for sizes in SIZES]
            figures, said = self._traced(launches)
            break
        if not self.excerpt.is_named:
            name = ", ".join([name[:80], *(f"{key}={value}" for key, value in settings.items())])
            said += f"\n\nThe notebook has no `{HAND_IN}`, so the grader chose `{name}`."
        return figures, said

    @contextmanager
    def _kernel(self, opening: str, files: Mapping[str, Path]) -> Iterator[Kernel]:
        """`opening` is our own code, so its failure is this machine's."""
        rules = self.rules
        with ExitStack() as stack:
            try:
                kernel = stack.enter_context(
                    started(Brief(), files, self.home, rules.is_sandboxed, rules.limits)
                )
                failures = list(kernel.run(opening, replace(rules.limits, seconds=START_SECONDS)))
            except Stopped as stop:
                raise MachineFault(stop.args[1]) from None
            except ValueError as error:  # no sandbox
                raise MachineFault(error) from None
            if failures:
                raise MachineFault(": ".join(failures[-1][1:]))
            yield kernel

    def _ran_cells(self, kernel: Kernel) -> bool:
        """False if one ended the kernel."""
        self.errors = []
        for code in (each for each in self.excerpt.cells if each not in self.stopped):
            try:
                for kind, name, text in kernel.run(code, self.rules.limits):
                    if kind == "error":
                        self.errors.append(f"{name}: {text}"[:MAX_FEEDBACK])
            except Stopped as stop:
                if len(self.stopped) == MOST_STOPS:
                    raise
                self.stopped[code] = stop
                return False
        return True

    def _chosen(self, remote: Remote) -> tuple[str, dict[str, int]]:
        """The solution's name, and its settings."""
        first, *others = self.rubric.names
        if not (chosen := remote.call("choose", self.excerpt.is_named)):
            self.errors += self.excerpt.faults
            said = f"The notebook does not end with a `{HAND_IN}` that has its `{first}`."
            raise Stopped("not right" if self.errors else NOT_GRADED, said)
        name, settings = chosen
        for key, value in dict(settings).items():
            if key not in others or type(value) is not int:
                keys = ", ".join(f"`{each}`" for each in self.rubric.names)
                raise Stopped(
                    NOT_GRADED,
                    f"`{HAND_IN}` has `{key}={value!r}`. Its keys can be {keys}, "
                    "and a setting is a whole number.",
                )
        return str(name), dict(settings)

    def _traced(self, launches: list[str]) -> Measured:
        opening = "from kestrel.course.grading.projects import launches\nlaunches.try_out()"
        seeds, figures = self.secret.seeds("inputs", range(len(SIZES))), []
        with self._kernel(opening, {}) as kernel:
            for each, (tokens, *_), seed in zip(launches, SIZES, seeds, strict=True):
                code = f"launches.send_score({RECORDER}.line, {str(each)!r}, {tokens}, {seed})"
                [(result, name, text)] = kernel.run(code, self.rules.limits)
                if result == "error":
                    raise Stopped(NOT_GRADED, f"The bench raised {name}: {text}")
                if result != MEASURED:
                    raise Stopped(result, f"With `tokens={tokens}`: {text}")
                figures.append(float(text))
        return figures, f"{figures[0]:,.0f} KiB for 256 tokens, and {figures[1]:,.0f} KiB for one."
