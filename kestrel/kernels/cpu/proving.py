"""Let a product that has never run on real hardware prove itself on this machine (day 21).

It must give the right bits, and beat the product that would run otherwise. trial.py tests that in
a process of its own, which may crash. The verdict is kept, so a machine waits for it once.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numba

from kestrel.base.machine import this_machine
from kestrel.base.private import make_private_folder, write_private
from kestrel.kernels.cpu.target import FEATURES, PATH
from kestrel.kernels.verdicts import verdict_path

FASTER, NO_SLOWER = 1.05, 0.95  # timings differ by this much with no cause
PATIENCE = 1200  # seconds


class Verdict(NamedTuple):
    """The speeds are over those of the product that would run otherwise."""

    fault: str = ""
    prefill: float = 0
    decode: float = 0

    @property
    def wins(self) -> bool:
        return not self.fault and self.prefill > FASTER and self.decode > NO_SLOWER

    def __str__(self) -> str:
        speeds = f"prefill {self.prefill:.2f} and decode {self.decode:.2f} times as fast"
        return self.fault or f"the right bits; {speeds}"


def record_path(*contest: object) -> Path:
    """A verdict holds for one CPU, one compiler and one edition of the kernels."""
    facts = this_machine().name, sorted(FEATURES), PATH, numba.__version__, contest
    return verdict_path("proved-v1", facts)


def run_trial(name: str, usual: str, bits: int) -> Verdict:
    """Try `name` against `usual` on weights of so many bits, and keep the verdict."""
    print(f"Trying {name} on this CPU, with {bits}-bit weights (once)...", file=sys.stderr)
    command = [sys.executable, "-P", "-m", "kestrel.kernels.cpu.trial", name, usual, str(bits)]
    here = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        ran = subprocess.run(command, capture_output=True, env=here, timeout=PATIENCE, check=True)
        verdict = Verdict(*json.loads(ran.stdout))
    except subprocess.TimeoutExpired:
        verdict = Verdict(f"its trial did not end in {PATIENCE} seconds")
    except subprocess.CalledProcessError as error:
        last = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        verdict = Verdict(f"its trial ended with status {error.returncode}. {last:.200}".strip())
    with suppress(OSError):
        write_private(record_path(name, usual, bits), json.dumps(verdict).encode())
    return verdict


@cache
def verdict_on(name: str, usual: str, bits: int) -> Verdict:
    try:
        return Verdict(*json.loads(record_path(name, usual, bits).read_bytes()))
    except (OSError, ValueError, TypeError):
        return run_trial(name, usual, bits)


def fastest(usual: str, others: Iterable[str], bits: int) -> str:
    """Where no verdict can be kept, nothing is tried: every start would wait, and might differ."""
    kept = (name for name in others if _can_be_kept(record_path(name, usual, bits)))
    verdicts = {name: verdict_on(name, usual, bits) for name in kept}
    winners = [name for name in verdicts if verdicts[name].wins]
    return max(winners, key=lambda name: verdicts[name].prefill, default=usual)


def _can_be_kept(path: Path) -> bool:
    with suppress(OSError):
        make_private_folder(path.parent)
    return os.access(path, os.R_OK) or os.access(path.parent, os.W_OK)
