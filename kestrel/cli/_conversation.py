"""A chat's turns: kept within the context, and saved between runs."""

import json
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kestrel.base.files import patiently

if TYPE_CHECKING:
    from kestrel import LLM

Message = dict[str, str]
KIND, FORMAT = "kestrel-chat", 1
MOST_BYTES = 50 << 20  # of a saved chat


@dataclass
class Conversation:
    opening: list[Message]  # the system prompt, if there is one
    turns: list[Message] = field(default_factory=list)  # the user's and the model's, in turn
    first: int = 0  # the model no longer sees the messages before this one

    def asking(self, text: str, first: int) -> list[Message]:
        return [*self.opening, *self.turns[first:], {"role": "user", "content": text}]

    def first_that_fits(self, llm: "LLM", text: str, reply_tokens: int) -> int:
        """Dropping a turn changes every later block's fingerprint. So when some must go, enough
        go to free half of the room, and the next turns hit the cache again."""
        from kestrel.engine.intake import PromptTooLong

        def fits(first: int, limit: int) -> bool:
            try:
                return len(llm.engine.intake.tokens(self.asking(text, first))) <= limit
            except PromptTooLong:
                return False

        room = llm.engine.max_len - min(reply_tokens, llm.engine.max_len // 4)
        if fits(self.first, room):
            return self.first
        places = range(self.first + 2, len(self.turns), 2)
        return next((first for first in places if fits(first, room // 2)), len(self.turns))

    def add(self, text: str, reply: str, first: int) -> None:
        self.turns += {"role": "user", "content": text}, {"role": "assistant", "content": reply}
        self.first = first

    def save(self, path: Path) -> None:
        """It replaces an earlier chat, and no other kind of file."""
        if os.path.exists(path):
            try:
                Conversation.load(path)
            except ValueError:
                raise ValueError(f"{path} exists, and is not a saved chat. Name another.") from None
        content = {"kind": KIND, "format": FORMAT, "messages": [*self.opening, *self.turns]}
        temporary = path.with_name(f"{path.name}.{secrets.token_hex(4)}.tmp")
        try:
            temporary.touch(0o600)
            text = json.dumps(content | {"dropped": self.first}, indent=1)
            temporary.write_bytes(f"{text}\n".encode())
            patiently(temporary.replace, path)
        except OSError as error:
            if os.path.exists(temporary):
                temporary.unlink()
            raise ValueError(f"Cannot write {path}: {error.strerror}.") from error

    @classmethod
    def load(cls, path: Path) -> "Conversation":
        try:
            with path.open("rb") as file:
                found: Any = json.loads(file.read(MOST_BYTES))
            if found["kind"] == KIND and found["format"] == FORMAT:
                return cls._checked(found["messages"], found["dropped"])
            why = f"it is in format {found['format']!r}, and this version reads {FORMAT}"
        except OSError as error:
            why = str(error.strerror)
        except (ValueError, TypeError, KeyError, RecursionError):
            why = "it is not a chat that /save wrote"
        raise ValueError(f"Cannot load {path}: {why}.")

    @classmethod
    def _checked(cls, messages: Any, first: Any) -> "Conversation":
        opening = [each for each in messages[:1] if each["role"] == "system"]
        turns = messages[len(opening) :]
        in_turn = [each["role"] for each in turns] == ["user", "assistant"] * (len(turns) // 2)
        texts = all(isinstance(each["content"], str) for each in messages)
        if not (in_turn and texts and type(first) is int and first in range(0, len(turns) + 1, 2)):
            raise ValueError
        return cls(opening, turns, first)
