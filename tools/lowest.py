"""Run Kestrel on the lowest versions of its light dependencies that pyproject.toml admits.

They go in a folder of their own, in front of the environment's. `make test-colab` covers old
versions of the heavy ones.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from kestrel.model.hub import DEFAULT_MODEL, locate

ROOT = Path(__file__).parents[1]
HEAVY = {"llvmlite", "numba", "numpy"}
BETWEEN = ["huggingface_hub==1.4.1"]  # it calls a progress bar as neither end of the range does
DOWNLOAD = "from kestrel.model.hub import *; assert locate(DEFAULT_MODEL, weights=False).is_dir()"


def lowest_pins() -> list[str]:
    ranges = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    bounds = dict(re.findall(r"^([\w-]+)>=([\d.]+)$", "\n".join(ranges), re.M))
    return [f"{name}=={version}" for name, version in bounds.items() if name not in HEAVY]


def run_on(pins: list[str], *programs: list[str]) -> None:
    print("With", *pins, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        install = "-m", "pip", "install", "--quiet", "--no-warn-conflicts", "--target"
        subprocess.check_call([sys.executable, *install, f"{scratch}/packages", *pins])
        env = os.environ | {"PYTHONPATH": f"{scratch}/packages", "HF_HOME": f"{scratch}/hub"}
        for program in programs:
            subprocess.check_call([sys.executable, *program], env=env, cwd=scratch)


def main() -> None:
    everything = [str(ROOT / "tests/released/program.py"), str(locate(DEFAULT_MODEL)), "."]
    run_on(lowest_pins(), ["-c", DOWNLOAD], everything)
    run_on(BETWEEN, ["-c", DOWNLOAD])


if __name__ == "__main__":
    main()
