"""A trace: for each request in turn, the names of its blocks (day 26)."""

import reprlib
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

from kestrel.lessons.traffic.jsonl import read_lines

Trace = list[list[bytes]]


def chained(requests: Iterable[Iterable[Hashable]]) -> Trace:
    """Name each block by its id and all the ids before it, as a fingerprint would."""
    names: dict[tuple[bytes, Hashable], bytes] = {}
    trace = []
    for ids in requests:
        name, request = b"", []
        for block in ids:
            name = names.setdefault((name, block), len(names).to_bytes(8))
            request.append(name)
        trace.append(request)
    return trace


def read_trace(path: Path) -> Trace:
    """Read JSON Lines in Mooncake's format. Only `hash_ids` is used."""
    trace = chained(ids for _, ids in read_lines(path, _hash_ids))
    if not any(trace):
        raise ValueError(f"{path} has no blocks: every hash_ids is empty.")
    return trace


def _hash_ids(line: Any) -> list[int | str]:
    if not isinstance(line, dict) or "hash_ids" not in line:
        raise ValueError('it has no "hash_ids". A line looks like {"hash_ids": [0, 1, 2]}.')
    if not isinstance(ids := line["hash_ids"], list):
        raise ValueError(f"hash_ids must be a list, not {reprlib.repr(ids)}.")
    for block in ids:
        if type(block) not in (int, str):
            raise ValueError(f"hash_ids holds {reprlib.repr(block)}. Use whole numbers or strings.")
    return ids
