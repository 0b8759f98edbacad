"""The forms in which model families write a call of a tool, and the grammar of each (day 30)."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from kestrel.model.template import Chat
from kestrel.model.tokenizer import Tokenizer
from kestrel.schemas.members import literal, quoted
from kestrel.schemas.rules import AS_TRAINED, json_grammar
from kestrel.serve.call_format import CallFormat, schema_of
from kestrel.serve.chat_fields import Function
from kestrel.serve.parameter_calls import PARAMETER_CALLS
from kestrel.serve.python_calls import PYTHON_CALLS

MARKERS = {  # by the name of each one's rule
    "tag": "<tool_call>",
    "end_tag": "</tool_call>",
    "tool_calls": "[TOOL_CALLS]",
    "call_id": "[CALL_ID]",
    "args": "[ARGS]",
    "python_tag": "<|python_tag|>",
    "list_tag": "<|tool_call_start|>",
    "end_list_tag": "<|tool_call_end|>",
}
TYPED = f"{quoted('type')} COLON {quoted('function')} COMMA"
# A call as JSON. `named` is a tool's name, and its arguments under either key.
JSON_CALL = f"""
call: OPEN ({TYPED})? fields CLOSE | OPEN {TYPED} {quoted("function")} COLON OPEN fields CLOSE CLOSE
fields: {quoted("name")} COLON named (COMMA {quoted("id")} COLON /"[a-zA-Z0-9_]{{1,40}}"/)?
to_arguments: COMMA ({quoted("arguments")} | {quoted("parameters")}) COLON"""
JSON_OPENINGS = '{"name":', '{"type":"function","name":', '{"type":"function","function":{"name":'


class ArgsFormat(CallFormat):
    """The name stands before the JSON, not in it."""

    def named(self, name: str, arguments: str) -> str:
        return f"{literal(name)} (call_id /[a-zA-Z0-9]{{1,40}}/)? args SPACE? {arguments}"

    def _spell(self, function: Mapping[str, Any]) -> str:
        return f"{function['name']}[ARGS]{json.dumps(function['arguments'], ensure_ascii=False)}"


FORMATS = (
    PARAMETER_CALLS,
    PYTHON_CALLS,
    CallFormat(  # Qwen up to 3, SmolLM3
        sign="<tool_call>",
        one="tag SPACE? call SPACE? end_tag",
        several="(tag SPACE? call SPACE? end_tag SPACE?)+",
        around=("<tool_call>\n", "\n</tool_call>\n<tool_call>\n", "\n</tool_call>"),
        marker="<tool_call>",
    ),
    ArgsFormat(  # Mistral, from Small 3.2 on
        sign=r"\[ARGS\]",
        one="tool_calls SPACE? named",
        several="(tool_calls SPACE? named)+",
        around=("[TOOL_CALLS]", "[TOOL_CALLS]", ""),
        marker="[TOOL_CALLS]",
        head=re.compile(r"\[TOOL_CALLS\]\s*([^\s\[]+)\s*(?:\[CALL_ID\]\s*\w+\s*)?\[ARGS\]\s*"),
    ),
    CallFormat(  # Mistral, before that
        sign=r"\[TOOL_CALLS\]",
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
    return next(each for each in FORMATS if re.search(each.sign, template))


def with_earlier_calls(chat: Chat, template: str) -> Chat:
    """Some templates never read a message's `tool_calls`. The model must still see its own."""
    how, messages = format_of(template), [dict(message) for message in chat.messages]
    for message in messages:
        calls = [_taken_back(how, call) for call in message.pop("tool_calls", ())]
        if calls and "tool_calls" in template:
            message["tool_calls"] = calls
        elif calls:
            message["content"] += how.write(calls)
    return replace(chat, messages=messages)


def _taken_back(how: CallFormat, call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    return call | {"function": function | {"arguments": how.taken_back(function["arguments"])}}


def call_grammar(
    how: CallFormat,
    tokenizer: Tokenizer,
    functions: Sequence[Function],
    several: bool,
    or_schema: Mapping[str, Any] | None,
) -> str:
    """Calls of these functions, or else JSON of that schema."""
    rules = how.rules(AS_TRAINED)
    named = [how.named(f.name, rules.add(schema_of(f), not f.strict, True)) for f in functions]
    other = "" if or_schema is None else f" | %lark {{\n{json_grammar(or_schema)}\n}}"
    markers = [f"{rule}: {_marker(tokenizer, text)}" for rule, text in MARKERS.items()]
    start = rules.grammar(f"{how.several if several else how.one}{other}")
    return "\n".join([start, JSON_CALL, f"named: {' | '.join(named)}", *markers])


def _marker(tokenizer: Tokenizer, text: str) -> str:
    """It may be a token of its own, which a grammar names by its id."""
    token = tokenizer.id_of(text)
    return literal(text) if token is None else f"<[{token}]> | {literal(text)}"
