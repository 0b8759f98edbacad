"""Compile a small C program, and count its misses with valgrind's cachegrind (day 6)."""

import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from kestrel.lessons.locality.geometry import L1, L2, Level


def why_no_cachegrind() -> str:
    """What this machine lacks, or nothing."""
    if sys.platform != "linux":
        return "valgrind is a Linux tool. To run this cell, use Colab."
    missing = [tool for tool in ("gcc", "valgrind") if not shutil.which(tool)]
    if not missing:
        return ""
    return f"Not installed: {', '.join(missing)}. On Debian or Colab: apt-get install gcc valgrind."


def compile_c(source: str, folder: Path) -> Path:
    """-O1 keeps the loops as they were written, and uses no instruction that valgrind lacks."""
    (folder / "program.c").write_text(source, "utf-8")
    run_tool(["gcc", "-O1", "-g", "-fno-inline", "program.c", "-o", "program"], folder)
    return folder / "program"


def cachegrind(source: str, first: Level = L1, last: Level = L2) -> dict[str, Counter[str]]:
    """For each function, its counts under cachegrind's own names.

    Dr is data reads, D1mr those that missed the first level, and DLmr those that missed the last.
    Dw, D1mw and DLmw are the same for writes. Ir is instructions.
    """
    if reason := why_no_cachegrind():
        raise RuntimeError(reason)
    shapes = {"I1": L1, "D1": first, "LL": last}
    flags = [f"--{name}={c.size},{c.ways},{c.line}" for name, c in shapes.items()]
    with tempfile.TemporaryDirectory() as scratch:
        program = compile_c(source, Path(scratch))
        tool = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=counts"]
        run_tool([*tool, *flags, str(program)], program.parent)
        return _by_function((program.parent / "counts").read_text("utf-8"))


def _by_function(report: str) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    events, function = [], ""
    for row in report.splitlines():
        if row.startswith("events:"):
            events = row.split()[1:]
        elif row.startswith("fn="):
            function = row.removeprefix("fn=")
        elif row[:1].isdigit():  # a line of source: its number, then its counts
            counts[function].update(dict(zip(events, map(int, row.split()[1:]), strict=False)))
    return dict(counts)


def run_tool(command: list[str], folder: Path) -> str:
    """Return what it printed."""
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(
            f"{command[0]} ended with status {done.returncode}:\n{done.stderr[-2000:]}"
        )
    return done.stdout
