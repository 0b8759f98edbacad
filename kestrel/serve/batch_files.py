"""Read the rows of a batch file (day 30).

A row's id holds its line number and a hash of that line, so it does not depend on `custom_id`
being there, or being unique.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from kestrel.base.jsonl import Entry, read_entries
from kestrel.serve.providers import body_of, id_of, is_row

ID_PREFIX = "batch_req_v1_"
CHAT, TEXT = "/v1/chat/completions", "/v1/completions"


@dataclass(frozen=True)
class Row(Entry):
    @property
    def id(self) -> str:
        digest = hashlib.sha256(self.text.encode(errors="surrogateescape")).hexdigest()
        return f"{ID_PREFIX}{self.number}_{digest[:12]}"

    @property
    def place(self) -> str:
        return f"{self.unit.capitalize()} {self.number}"

    @property
    def custom_id(self) -> str | None:
        """A line that cannot be read may still begin with one."""
        with suppress(ValueError):
            fields = (
                self.value
                if self.is_json
                else from_json(self.text[:4096].encode(), allow_partial=True)
            )
            return id_of(fields) if isinstance(fields, dict) else None
        return None

    def request(self) -> tuple[str, dict[str, Any]]:
        """Its route and its body. Raises a ValueError that says what is wrong with the line."""
        if not is_row(row := self.value) or ("body" in row and self.custom_id is None):
            raise ValueError('it needs a "custom_id", and a "body" that is an object.')
        body = body_of(row)
        url = row.get("url") or (TEXT if "prompt" in body else CHAT)
        url = f"/v1/{str(url).strip(' /').removeprefix('v1/')}"  # Azure's have no /v1
        if url not in (CHAT, TEXT) or str(row.get("method") or "POST").strip().upper() != "POST":
            raise ValueError(f"a request is a POST to {CHAT} or {TEXT}.")
        return url, body


def read_rows(path: Path) -> Iterator[Row]:
    return (Row(entry.number, entry.text, entry.unit) for entry in read_entries(path, is_row))


def row_ids(path: Path) -> set[str]:
    """A file in which no line is a request is the wrong file, not a batch of mistakes."""
    ids, fault = set[str](), f"{path} has no request."
    for row in read_rows(path):
        try:
            if fault and (row.custom_id is not None or row.request()):
                fault = ""
        except ValueError as error:
            fault += "" if ids else f" {row.place}: {error}"
        ids.add(row.id)
    if fault:
        raise ValueError(fault)
    return ids
