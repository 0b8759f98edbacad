"""A measurement kept from one machine, to show beside an effect that another machine may hide.

To record one: python -m kestrel.course.labs.recorded NAME MODULE:FUNCTION
To record all again, on a quiet machine, give no arguments.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from kestrel.base.machine import this_machine

FOLDER = Path(__file__).with_name("recordings")


def recorded(name: str) -> tuple[Any, str]:
    """What the measuring function returned, and the machine that it ran on."""
    record = json.loads((FOLDER / f"{name}.json").read_bytes())
    return record["data"], record["machine"]


def record(name: str, method: str) -> None:
    measure: Callable[[], Any] = resolve_name(method)
    machine = this_machine()
    found = {"method": method, "machine": machine.name, "details": str(machine), "data": measure()}
    (FOLDER / f"{name}.json").write_text(json.dumps(found) + "\n", "utf-8", newline="\n")


if __name__ == "__main__":
    known = [(path.stem, json.loads(path.read_bytes())["method"]) for path in FOLDER.glob("*.json")]
    for name, method in [(sys.argv[1], sys.argv[2])] if sys.argv[1:] else known:
        record(name, method)
