"""Compile a small C program, and watch it run with Linux's perf (day 6)."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kestrel.lessons.profiling.cachegrind import compile_c, run_tool

EVENTS = "task-clock,page-faults,cycles,instructions,L1-dcache-loads,L1-dcache-load-misses"


def why_no_perf() -> str:
    """What this machine lacks, or nothing."""
    if sys.platform != "linux":
        return "perf is a Linux tool, so this cell does not run here."
    if missing := [tool for tool in ("gcc", "perf") if not shutil.which(tool)]:
        return f"Not installed: {', '.join(missing)}. On Debian: apt-get install gcc linux-perf."
    trial = subprocess.run(["perf", "stat", "-e", "task-clock", "true"], capture_output=True)
    said = " ".join(trial.stderr.decode(errors="replace").split())[:200]
    return f"perf is installed, but cannot watch programs here: {said}" if trial.returncode else ""


def perf_stat(source: str) -> dict[str, str]:
    """Each event's total as perf prints it, which is "<not supported>" where it has no counter."""
    report = _perf(source, f"stat -x ; -e {EVENTS} --log-fd 1 ./program")
    rows = [line.split(";") for line in report.splitlines() if line.count(";") > 2]
    return {event: f"{value} {unit}".strip() for value, unit, event, *_ in rows if event}


def perf_profile(source: str) -> dict[str, float]:
    """Each function's share of the samples, largest first. A timer takes them, not a counter."""
    record = "record -e cpu-clock:u --no-buildid-cache -o samples ./program"
    report = _perf(source, record, "report -i samples --stdio --sort symbol")
    rows = re.findall(r"^ +(\d+)[.,](\d\d)% +\[\.\] (\S+)", report, re.MULTILINE)
    return {name: int(whole + hundredths) / 10_000 for whole, hundredths, name in rows}


def _perf(source: str, *commands: str) -> str:
    if reason := why_no_perf():
        raise RuntimeError(reason)
    with tempfile.TemporaryDirectory() as scratch:
        folder = compile_c(source, Path(scratch)).parent
        return "".join(run_tool(["perf", *command.split()], folder) for command in commands)
