"""The sampling settings that a model's makers recommend (day 17)."""

from pathlib import Path
from typing import Any

from kestrel.model.jsonfile import read_json

FILE = "generation_config.json"
NAMES = {name: name for name in ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")}
NAMES["max_new_tokens"] = "max_tokens"


def read_sampling(folder: Path) -> dict[str, Any]:
    """Those that it states, by the names of `SamplingParams`."""
    stated = read_json(folder / FILE, needed=False)
    found = {ours: stated[name] for name, ours in NAMES.items() if stated.get(name) is not None}
    if stated.get("do_sample") is False:
        return found | {"temperature": 0}
    return ({"temperature": 1} if stated.get("do_sample") else {}) | found
