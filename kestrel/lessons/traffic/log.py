"""Read a log of prompts or chats into the requests that an engine would have seen (day 25)."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kestrel.base.jsonl import Entry
from kestrel.lessons.traffic.jsonl import read_records
from kestrel.lessons.traffic.shapes import Chat, Record, is_record, read_record

if TYPE_CHECKING:
    from kestrel.model.tokenizer import Tokenizer

log = logging.getLogger("kestrel")
LONGEST_PROMPT, LONGEST_LOG = 2_000_000, 100_000_000  # characters


@dataclass(frozen=True)
class Sent:
    """One request, and the line of the log that it came from."""

    line: int
    token_ids: list[int]
    cache_salt: str | None = None
    unit: str = "line"  # or "item", where `line` is a place in a JSON array


def read_log(path: Path, tokenizer: "Tokenizer") -> Iterator[Sent]:
    """The whole file is checked before any of it is tokenised, which is the slow part."""
    if not (requests := list(_requests(read_records(path, _records, is_record), path))):
        raise ValueError(f"{path} holds no request.")
    if unread := sorted({name for _, _, request in requests for name in request.unread}):
        said = "These fields hold text that is not counted as part of a prompt: %s."
        log.warning(said, ", ".join(ascii(name[:40]) for name in unread[:20]))
    for line, unit, request in requests:
        try:
            if isinstance(request.prompt, tuple):
                ids = list(request.prompt)
            elif isinstance(request.prompt, str):
                ids = tokenizer.encode(request.prompt)
            else:
                ids = tokenizer.encode_chat(request.prompt, request.tools, request.keywords)
        except ValueError as error:
            raise ValueError(f"{path}, {unit} {line}: {error}") from error
        yield Sent(line, ids, request.cache_salt, unit)


def _records(value: Any) -> list[Record]:
    records = read_record(value)
    if any(_length(record) > LONGEST_PROMPT for record in records):
        raise ValueError(f"its prompt has more than {LONGEST_PROMPT:,} characters.")
    return records


def _requests(
    entries: Iterator[tuple[Entry, list[Record]]], path: Path
) -> Iterator[tuple[int, str, Record]]:
    transcripts: Counter[int] = Counter()
    characters = 0
    for entry, record in ((entry, each) for entry, records in entries for each in records):
        prompts: Any = [record.prompt]
        if isinstance(record.prompt, list) and not record.continues:
            prompts = _turns(record.prompt, record.cache_salt, transcripts)
        for request in (replace(record, prompt=prompt) for prompt in prompts):
            if (characters := characters + _length(request)) > LONGEST_LOG:
                raise ValueError(
                    f"{path}, {entry.unit} {entry.number}: the prompts so far come to more than "
                    f"{LONGEST_LOG:,} characters. Study a shorter stretch of the log."
                )
            yield entry.number, entry.unit, request


def _turns(chat: Chat, salt: str | None, transcripts: Counter[int]) -> Iterator[Chat]:
    """A chat that ends in a reply is a transcript: each of its replies took a request.

    Some logs write the transcript so far after every turn. So one that goes on from the whole of
    an earlier one takes that one's place, and only its new replies count.
    """
    if len(chat) < 2 or chat[-1]["role"] != "assistant":
        yield from [chat] * bool(chat)
        return
    keys = list(accumulate(chat, lambda key, m: hash((key, repr(m))), initial=hash(salt)))
    known = max((length for length in range(len(chat)) if transcripts[keys[length]] > 0), default=0)
    transcripts[keys[known]] -= known > 0
    transcripts[keys[-1]] += 1
    for index in range(max(known, 1), len(chat)):
        if chat[index]["role"] == "assistant":
            yield chat[:index]


def _length(record: Record) -> int:
    """A message counts for ten characters more, because the template wraps even an empty one."""
    if isinstance(record.prompt, str | tuple):
        return len(record.prompt)
    calls = [record.tools, *(message.get("tool_calls") for message in record.prompt)]
    return sum(len(m["content"]) + 10 for m in record.prompt) + sum(len(str(c)) for c in calls if c)
