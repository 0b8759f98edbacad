"""A trace: for each request in turn, the names of its blocks (day 26)."""

import reprlib
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

from kestrel.base.rounding import is_whole
from kestrel.lessons.traffic.jsonl import read_records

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
    """Read requests in Mooncake's format. Only `hash_ids` is used."""
    trace = chained(ids for _, ids in read_records(path, _hash_ids, _is_request))
    if not any(trace):
        raise ValueError(f"{path} has no blocks: every hash_ids is empty.")
    return trace


def _is_request(value: Any) -> bool:
    return isinstance(value, dict) and "hash_ids" in value


def _hash_ids(line: Any) -> list[int | str]:
    if not _is_request(line):
        raise ValueError('it has no "hash_ids". A line looks like {"hash_ids": [0, 1, 2]}.')
    if not isinstance(ids := line["hash_ids"], list):
        raise ValueError(f"hash_ids must be a list, not {reprlib.repr(ids)}.")
    for block in ids:
        if type(block) not in (int, str) and not (type(block) is float and is_whole(block)):
            raise ValueError(f"hash_ids holds {reprlib.repr(block)}. Use whole numbers or strings.")
    return ids
