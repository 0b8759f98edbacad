"""Mark a generated class from a zip like Canvas's, and compare the marks with a real kernel's.

Running every cell of 300 notebooks takes hours, so the class shares a few versions of each day, and
each version is run in full once. The grader keeps nothing from one notebook to the next.
"""

import csv
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from zipfile import ZipFile

import nbformat

from benchmarks.hand_ins import hand_in, shown_by_run_all
from benchmarks.record import parser, record, shown
from kestrel.base.limits import usable_cpus
from kestrel.base.machine import this_machine


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--days", type=int, nargs="+", default=[7, 8, 9])
    options.add_argument("--students", type=int, default=100)
    options.add_argument("--versions", type=int, default=10, help="of each day")
    arguments, dice = options.parse_args(), Random(0)
    versions = [
        (day, hand_in(day, dice)) for day in arguments.days for _ in range(arguments.versions)
    ]
    version_of = {
        f"student{n}_{1000 + n}_{50000 + n}_day{day:02}.ipynb": place
        for n in range(arguments.students)
        for place, (day, _) in enumerate(versions)
        if place % arguments.versions == n % arguments.versions
    }
    with tempfile.TemporaryDirectory() as folder:
        with ZipFile(Path(folder, "submissions.zip"), "w") as archive:
            for name, place in version_of.items():
                archive.writestr(name, nbformat.writes(versions[place][1]))
        start = time.perf_counter()
        command = [
            sys.executable,
            "-m",
            "kestrel.cli",
            "grade",
            "submissions.zip",
            "--report=report",
        ]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        graded = shown(notebooks=len(version_of), seconds=time.perf_counter() - start)
        with Path(folder, "grades.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
    start = time.perf_counter()
    with ThreadPoolExecutor(usable_cpus()) as pool:
        passes = list(pool.map(shown_by_run_all, [notebook for _, notebook in versions]))
    each_in_full = (time.perf_counter() - start) / len(versions)
    differing = [
        row
        for row in rows
        if int(row["mark"]) != (row["exercise"] in passes[version_of[row["notebook"]]])
    ]
    print(*differing[:10], sep="\n")
    figures = graded | shown(
        days=arguments.days,
        versions=len(versions),
        marks=len(rows),
        passed=sum(int(row["mark"]) for row in rows),
        differing=len(differing),
        speed_over_run_all=each_in_full * len(version_of) / graded["seconds"],
    )
    name = "-".join(map(str, ["grading-days", *arguments.days]))
    record(arguments, name, this_machine().name, ["ipykernel", "nbclient"], figures)
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
