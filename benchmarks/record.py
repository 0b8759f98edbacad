"""Write a benchmark's figures beside what they were measured on."""

import argparse
import datetime
import json
import platform
import shlex
import statistics
import subprocess
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).with_name("results")
FORMAT = 1  # raise it when a field goes, or changes its meaning


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=RESULTS, help="folder for the record")
    parser.add_argument("--commit", help="the commit being measured, in a copy without .git")
    return parser


def summary(samples: Sequence[float]) -> dict[str, Any]:
    median = statistics.median(samples)
    return {
        "median": median,
        "spread": (max(samples) - min(samples)) / median,
        "runs": len(samples),
    }


def _commit() -> str:
    """Of this source, wherever the program was started. Writing a record does not change it."""
    git = f"git -C {shlex.quote(str(Path(__file__).parent))}"
    changed, _ = subprocess.getstatusoutput(f"{git} diff --quiet HEAD -- :/ :!results")
    return subprocess.getoutput(f"{git} describe --always") + "-dirty" * (changed == 1)


def record(
    arguments: argparse.Namespace,
    name: str,
    hardware: str,
    packages: list[str],
    figures: Any,
    extend: bool = False,
) -> Path:
    """With `extend`, an earlier record of the same commit and versions keeps its other rows."""
    content: dict[str, Any] = {
        "format": FORMAT,
        "hardware": hardware,
        "date": datetime.date.today().isoformat(),
        "commit": arguments.commit or _commit(),
        "versions": {"python": platform.python_version()} | {p: version(p) for p in packages},
        "figures": json.loads(json.dumps(figures), parse_float=lambda x: float(f"{float(x):.4g}")),
    }
    slug = "-".join("".join(c if c.isalnum() else " " for c in hardware.lower()).split())
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / f"{name}-{slug}.json"
    if extend and path.exists():
        before = json.loads(path.read_text())
        same = all(before[key] == content[key] for key in ("commit", "versions"))
        content["figures"] = (before["figures"] if same else {}) | content["figures"]
    path.write_text(json.dumps(content, indent=1) + "\n")
    print(f"Recorded in {path}")
    return path


def shown(**row: Any) -> dict[str, Any]:
    """Print a row as soon as it is measured, and hand it back."""
    cells = (f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in row.items())
    print("  ".join(cells), flush=True)
    return row
