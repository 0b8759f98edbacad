"""The forms in which model families write a call of a tool, and the grammar of each (day 30)."""

import json
import re
import secrets
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kestrel.model.template import Chat
from kestrel.model.tokenizer import Tokenizer
from kestrel.schemas.members import literal, quoted
from kestrel.schemas.rules import AS_TRAINED, Rules, json_grammar
from kestrel.serve.chat_fields import Function
from kestrel.serve.job import Call

MARKERS = {  # by the name of each one's rule
    "tag": "<tool_call>",
    "end_tag": "</tool_call>",
    "tool_calls": "[TOOL_CALLS]",
    "call_id": "[CALL_ID]",
    "args": "[ARGS]",
    "python_tag": "<|python_tag|>",
}
TYPED = f"{quoted('type')} COLON {quoted('function')} COMMA"
# A call as JSON. `named` is a tool's name, and its arguments under either key.
JSON_CALL = f"""
call: OPEN ({TYPED})? fields CLOSE | OPEN {TYPED} {quoted("function")} COLON OPEN fields CLOSE CLOSE
fields: {quoted("name")} COLON named (COMMA {quoted("id")} COLON /"[a-zA-Z0-9_]{{1,40}}"/)?
to_arguments: COMMA ({quoted("arguments")} | {quoted("parameters")}) COLON"""
JSON_HEAD = re.compile(r'"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:\s*')
JSON_OPENINGS = '{"name":', '{"type":"function","name":', '{"type":"function","function":{"name":'


@dataclass(frozen=True)
class CallFormat:
    sign: str  # a template that has this uses this format
    one: str  # the grammar of one call
    several: str
    around: tuple[str, str, str]  # before, between and after calls, as a template writes them
    marker: str  # opens a call
    unmarked: tuple[str, ...] = ()  # so do these, if a tool's name follows
    head: re.Pattern[str] = JSON_HEAD  # finds a call's name, and ends where its arguments begin

    def write(self, calls: Sequence[Mapping[str, Any]]) -> str:
        before, between, after = self.around
        return before + between.join(self._spell(call["function"]) for call in calls) + after

    def read(self, text: str) -> list[Call]:
        """From text that follows the grammar. If it was cut off, so are the last arguments."""
        calls, end = [], 0
        while head := self.head.search(text, end):
            try:
                _, end = json.JSONDecoder().raw_decode(text, head.end())
            except (ValueError, RecursionError):
                end = len(text)
            calls.append(Call(_new_id(), head[1], text[head.end() : end]))
        return calls

    def named(self, name: str, arguments: str) -> str:
        """The rule for one tool's name and arguments."""
        return f"{quoted(name)} to_arguments {arguments}"

    def _spell(self, function: Mapping[str, Any]) -> str:
        return json.dumps(function, ensure_ascii=False)


class ArgsFormat(CallFormat):
    """The name stands before the JSON, not in it."""

    def named(self, name: str, arguments: str) -> str:
        return f"{literal(name)} (call_id /[a-zA-Z0-9]{{1,40}}/)? args SPACE? {arguments}"

    def _spell(self, function: Mapping[str, Any]) -> str:
        return f"{function['name']}[ARGS]{json.dumps(function['arguments'], ensure_ascii=False)}"


FORMATS = (
    CallFormat(  # Qwen, SmolLM3
        sign="<tool_call>",
        one="tag SPACE? call SPACE? end_tag",
        several="(tag SPACE? call SPACE? end_tag SPACE?)+",
        around=("<tool_call>\n", "\n</tool_call>\n<tool_call>\n", "\n</tool_call>"),
        marker="<tool_call>",
    ),
    ArgsFormat(  # Mistral, from Small 3.2 on
        sign="[ARGS]",
        one="tool_calls SPACE? named",
        several="(tool_calls SPACE? named)+",
        around=("[TOOL_CALLS]", "[TOOL_CALLS]", ""),
        marker="[TOOL_CALLS]",
        head=re.compile(r"\[TOOL_CALLS\]\s*([^\s\[]+)\s*(?:\[CALL_ID\]\s*\w+\s*)?\[ARGS\]\s*"),
    ),
    CallFormat(  # Mistral, before that
        sign="[TOOL_CALLS]",
        one="tool_calls? SPACE? BEGIN call END",
        several="tool_calls? SPACE? BEGIN call (COMMA call)* END",
        around=("[TOOL_CALLS][", ", ", "]"),
        marker="[TOOL_CALLS]",
        unmarked=tuple(f"[{opening}" for opening in JSON_OPENINGS),
    ),
    CallFormat(  # Llama 3, whose template takes one call a turn; and any other
        sign="",
        one="python_tag? call",
        several="python_tag? call",
        around=("", "\n", ""),
        marker="<|python_tag|>",
        unmarked=JSON_OPENINGS,
    ),
)


def format_of(template: str) -> CallFormat:
    return next(each for each in FORMATS if each.sign in template)


def with_calls_in_content(chat: Chat, template: str) -> Chat:
    """Some templates never read a message's `tool_calls`. The model must still see its own."""
    if "tool_calls" in template:
        return chat
    messages = [dict(message) for message in chat.messages]
    for message in messages:
        if calls := message.pop("tool_calls", None):
            message["content"] += format_of(template).write(calls)
    return replace(chat, messages=messages)


def call_grammar(
    how: CallFormat,
    tokenizer: Tokenizer,
    functions: Sequence[Function],
    several: bool,
    or_schema: Mapping[str, Any] | None,
) -> str:
    """Calls of these functions, or else JSON of that schema."""
    rules = Rules(AS_TRAINED)
    named = [how.named(f.name, rules.add(_arguments(f), not f.strict, True)) for f in functions]
    other = "" if or_schema is None else f" | %lark {{\n{json_grammar(or_schema)}\n}}"
    markers = [f"{rule}: {_marker(tokenizer, text)}" for rule, text in MARKERS.items()]
    start = rules.grammar(f"{how.several if several else how.one}{other}")
    return "\n".join([start, JSON_CALL, f"named: {' | '.join(named)}", *markers])


def _marker(tokenizer: Tokenizer, text: str) -> str:
    """It may be a token of its own, which a grammar names by its id."""
    token = tokenizer.id_of(text)
    return literal(text) if token is None else f"<[{token}]> | {literal(text)}"


def _arguments(function: Function) -> dict[str, Any]:
    """A function takes no argument that it does not list, unless its schema says so."""
    schema = {"type": "object", **(function.parameters or {"properties": {}})}
    listed, needed = schema.get("properties"), schema.get("required", [])
    if isinstance(listed, dict) and isinstance(needed, list) and set(map(str, needed)) <= {*listed}:
        schema.setdefault("additionalProperties", False)
    return schema


def _new_id() -> str:
    """Nine letters and digits, since Mistral's template refuses any other."""
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
