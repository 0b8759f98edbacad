"""Run the unit tests and the chapters, and end with a line per day and what was skipped."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from kestrel.course.manifest import DAYS
from tools.book.keeping import FIRST, SECOND
from tools.book.results import results_cell

ROOT = Path(__file__).parents[1]
NBVAL = ["--nbval-lax", "--nbval-current-env", "--nbval-cell-timeout", "900"]
GROUPS = "units", "gpu", "chapters"
Stage = tuple[list[str], dict[str, str]]  # the arguments and environment of one run of pytest


@dataclass(frozen=True)
class Outcome:
    """Of one test, or one cell of a chapter."""

    name: str
    failed: bool
    skipped: str | None  # the reason
    seconds: float

    @property
    def is_cell(self) -> bool:
        return self.name.startswith("notebooks.")

    @property
    def day(self) -> int | None:
        found = re.search(r"day(\d\d)", self.name)
        return int(found[1]) if found else None


def read_report(path: Path) -> list[Outcome]:
    outcomes = []
    for case in ElementTree.parse(path).iter("testcase"):
        failed = any(child.tag in ("failure", "error") for child in case)
        reason = None
        if (skip := case.find("skipped")) is not None:
            # When a whole file is skipped, pytest puts the reason in the text alone.
            in_text = re.search(r"""Skipped: (.*)['"]\)$""", skip.text or "")
            reason = in_text[1] if in_text else skip.get("message", "")
        name = f"{case.get('classname')}::{case.get('name')}".lstrip(":")
        outcomes.append(Outcome(name, failed, reason, float(case.get("time", 0))))
    return outcomes


def summary(outcomes: list[Outcome]) -> list[str]:
    lines = []
    for day in [None, *DAYS]:
        if group := [outcome for outcome in outcomes if outcome.day == day]:
            ran = [outcome for outcome in group if outcome.skipped is None]
            verdict = "FAILED" if any(o.failed for o in group) else "ok" if ran else "skipped"
            cells = sum(outcome.is_cell for outcome in ran)
            title = DAYS[day].heading if day else "The package"
            lines.append(
                f"{title:<37} {verdict:<7} {cells:>3} cells {len(ran) - cells:>4} tests "
                f"{sum(outcome.seconds for outcome in group):>5.0f} s"
            )
    reasons = Counter(outcome.skipped for outcome in outcomes if outcome.skipped is not None)
    lines += ["", "Skipped:" if reasons else "Nothing was skipped."]
    lines += [f"{count:>5}  {reason}" for reason, count in reasons.most_common()]
    if failures := [outcome for outcome in outcomes if outcome.failed]:
        lines += ["", "Failed:", *(f"  {outcome.name}" for outcome in failures)]
    return lines


def repeated(chapter: NotebookNode, seed: int = 0) -> NotebookNode:
    """Each cell twice at once, and then each once more, from the last to the first.

    If a cell uses an engine, or state from an earlier cell, Stop cuts its first run short.
    Going backwards, a cell meets what all the later cells left, and no earlier one has fixed it.
    """
    code = [cell for cell in chapter.cells if cell.cell_type == "code"]
    cells = [new_code_cell("%load_ext tools.stopping")]
    for cell in code:
        for turn, magic in (FIRST, f"stop {seed} {cell.id}"), (SECOND, "again at once"):
            cells.append(new_code_cell(f"%%{magic}\n{cell.source}", metadata={"turn": turn}))
    cells += [new_code_cell(f"%%again after Run All\n{cell.source}") for cell in reversed(code)]
    return nbformat.v4.new_notebook(cells=cells, metadata=chapter.metadata)


def write_repeated(root: Path, days: Collection[int], seed: int, keep: bool) -> None:
    (root / "notebooks").mkdir()
    for day in (DAYS[number] for number in days):
        chapter = nbformat.read(ROOT / "notebooks" / day.notebook, as_version=4)
        chapter.cells += [results_cell(chapter)] if keep else []
        nbformat.write(repeated(chapter, seed), root / "notebooks" / day.notebook)


def stages(
    days: list[int] | None, groups: Collection[str] = GROUPS, root: Path = ROOT, keep: bool = False
) -> list[Stage]:
    """The chapters are those in `root`'s notebooks/. A day's "units" are all its exercises.

    Triton's interpreter and its compiler cannot share a process, so tests/gpu runs on its own.
    """
    interpret = {"TRITON_INTERPRET": "1"}
    found: dict[str, Stage] = {}
    if days is None:
        found["units"] = [f"--ignore=tests/{name}" for name in ("gpu", "site", "clients")], {}
        found["gpu"] = ["tests/gpu"], interpret
    else:
        exercises = ["tests/test_exercises.py", "tests/gpu/test_gpu_exercises.py"]
        found["units"] = [*exercises, "-k", " or ".join(f"day{n:02}" for n in days)], interpret
    chapters = [str(root / "notebooks" / DAYS[number].notebook) for number in days or DAYS]
    arguments, settings = [*NBVAL, f"--rootdir={root}", *chapters], {"PYTHONPATH": str(ROOT)}
    if keep:
        arguments += "-p", "tools.book.keeping"
        settings["MY_KESTREL"] = "my_kestrel"  # a page must not name a folder of this machine
    found["chapters"] = arguments, settings
    return [stage for group, stage in found.items() if group in groups]


def main() -> None:
    parser = argparse.ArgumentParser("make test", description=__doc__)
    parser.add_argument(
        "--day", type=int, nargs="+", choices=DAYS, metavar=f"1..{max(DAYS)}", help="only these"
    )
    parser.add_argument("--only", nargs="+", choices=GROUPS, help="only these groups of tests")
    parser.add_argument(
        "--again", action="store_true", help="run each cell twice at once, and again after Run All"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the moments when --again stops")
    parser.add_argument(
        "--keep", action="store_true", help="with --again: keep the outputs for `make pages`"
    )
    options, start = parser.parse_args(), time.monotonic()
    if options.keep and not options.again:
        parser.error("KEEP=1 needs AGAIN=1. For the outputs of one plain run, use `make book`.")
    outcomes, failed = [], False
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch) if options.again else ROOT
        if options.again:
            write_repeated(root, options.day or DAYS, options.seed, options.keep)
        if not (chosen := stages(options.day, options.only or GROUPS, root, options.keep)):
            parser.error("One day has no gpu group: all its exercises are in units.")
        for number, (arguments, settings) in enumerate(chosen):
            report = Path(scratch, f"{number}.xml")
            command = [sys.executable, "-m", "pytest", "-rN", f"--junitxml={report}", *arguments]
            # The chapters must not pick up the parts of whoever has been reading in this clone.
            env = os.environ | {"MY_KESTREL": f"{scratch}/my_kestrel"} | settings
            failed |= subprocess.call(command, cwd=ROOT, env=env) != 0
            if report.exists():
                outcomes += read_report(report)
            else:
                outcomes.append(Outcome(f"pytest died: {' '.join(arguments)}", True, None, 0))
    minutes = (time.monotonic() - start) / 60
    verdict = f"{'FAILED' if failed else 'Passed'} in {minutes:.1f} minutes."
    print("", *summary(outcomes), "", verdict, sep="\n")
    sys.exit(failed)


if __name__ == "__main__":
    main()
