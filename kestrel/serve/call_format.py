"""What a form of tool call must say: its grammar, and how to read and write a call (day 30)."""

import json
import re
import secrets
import string
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from kestrel.schemas.members import quoted
from kestrel.schemas.rules import Rules
from kestrel.serve.chat_fields import Function
from kestrel.serve.job import Call

JSON_HEAD = re.compile(r'"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*')


@dataclass(frozen=True)
class CallFormat:
    sign: str  # a template in which this pattern is found uses this format
    one: str  # the grammar of one call
    several: str
    around: tuple[str, str, str]  # before, between and after calls, as a template writes them
    marker: str  # opens a call
    unmarked: tuple[str, ...] = ()  # so do these, if a tool's name follows
    head: re.Pattern[str] = JSON_HEAD  # finds a call's name, and ends where its arguments begin
    rules: type[Rules] = Rules

    def write(self, calls: Sequence[Mapping[str, Any]]) -> str:
        before, between, after = self.around
        return before + between.join(self._spell(call["function"]) for call in calls) + after

    def read(self, functions: Sequence[Function], text: str) -> list[Call]:
        """From text that follows the grammar. If it was cut off, so are the last arguments."""
        calls, end, by_name = [], 0, {function.name: function for function in functions}
        while head := self.head.search(text, end):
            arguments, end = self._arguments(by_name[head[1]], text, head.end())
            calls.append(Call(_new_id(), head[1], arguments))
        return calls

    def named(self, name: str, arguments: str) -> str:
        """The rule for one tool's name and arguments."""
        return f"{quoted(name)} to_arguments {arguments}"

    def taken_back(self, arguments: Any) -> Any:
        """An earlier call's arguments, as the template needs them."""
        return arguments

    def _arguments(self, function: Function, text: str, start: int) -> tuple[str, int]:
        """As JSON, and where they end."""
        try:
            _, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            end = len(text)
        return text[start:end], end

    def _spell(self, function: Mapping[str, Any]) -> str:
        return json.dumps(function, ensure_ascii=False)


class KeywordFormat(CallFormat):
    """The arguments are written one by one, and not as JSON. Clients get JSON all the same."""

    def taken_back(self, arguments: Any) -> dict[str, Any]:
        """These templates need a mapping, so a call that was cut off keeps what was whole."""
        if isinstance(arguments, str):
            with suppress(ValueError):
                arguments = from_json(arguments, allow_partial=True)
        return arguments if isinstance(arguments, dict) else {}

    @staticmethod
    def as_json(values: Mapping[str, str], whole: bool) -> str:
        """Each value is JSON already. What was cut off stays open, so that no client runs it."""
        pairs = (f"{json.dumps(key, ensure_ascii=False)}: {x}" for key, x in values.items())
        return "{" + ", ".join(pairs) + ("}" if whole else "")


def schema_of(function: Function) -> dict[str, Any]:
    """A function takes no argument that it does not list, unless its schema says so."""
    schema = {"type": "object", **(function.parameters or {"properties": {}})}
    listed, needed = schema.get("properties"), schema.get("required", [])
    if isinstance(listed, dict) and isinstance(needed, list) and set(map(str, needed)) <= {*listed}:
        schema.setdefault("additionalProperties", False)
    return schema


def _new_id() -> str:
    """Nine letters and digits, since Mistral's template refuses any other."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
