"""The catalogues as JSON, which `tools/book/catalogues.py` writes. A browser has no Babel."""

import json
from functools import cache
from pathlib import Path


@cache
def messages_in(language: str, name: str) -> dict[str, str]:
    path = Path(__file__).parent / language / f"{name}.json"
    messages: dict[str, str] = json.loads(path.read_bytes())
    return messages
