"""Keep count of what a folder's quota has cost each model, across restarts (day 28)."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kestrel.base.private import write_private

TALLY = "quota-v1.json"
NOBODY = ""  # the model of a block that has no label


@dataclass
class Tally:
    """Of two writers at one moment, one may lose its counts."""

    quota: int | None = None  # in bytes, when it last cost something
    models: dict[str, Counter[str]] = field(default_factory=dict)


def read_tally(home: Path) -> Tally:
    try:
        found = json.loads((home / TALLY).read_bytes())
        models = found["models"].items()
        counts = {name: Counter({k: int(n) for k, n in each.items()}) for name, each in models}
        return Tally(int(found["quota"]), counts)
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return Tally()


def add_to_tally(home: Path, quota: int, more: Mapping[str, Counter[str]]) -> None:
    models = read_tally(home).models
    models |= {name: models.get(name, Counter()) + counts for name, counts in more.items()}
    write_private(home / TALLY, json.dumps({"quota": quota, "models": models}).encode())
