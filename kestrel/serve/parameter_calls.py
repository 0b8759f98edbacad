"""Qwen3.5's form of tool call, with a tag for the function and one for each argument (day 30).

A string stands between its tags with no quotes, so only the schema can tell "5" from 5.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from kestrel.schemas import limits
from kestrel.schemas.arguments import (
    LENGTHS,
    TYPES_OF,
    ArgumentRules,
    Option,
    lengths,
    options,
    top_of,
)
from kestrel.schemas.definitions import Definitions, Schema
from kestrel.schemas.members import Spelling, literal
from kestrel.serve.call_format import KeywordFormat, schema_of
from kestrel.serve.chat_fields import Function

CLOSING = "</parameter>"
END = f"\n{CLOSING}\n"
PARAMETER = re.compile(f"<parameter=([^>]+)>\n(.*?){END}", re.DOTALL)
BARE = "string", "boolean", "null"  # the other types are written as JSON


class ParameterRules(ArgumentRules):
    arguments = Spelling(
        key=lambda key: literal(f"<parameter={key}>\n"),
        any_key=r"/<parameter=[a-zA-Z0-9_.-]{1,64}>\n/",
        colon="",
        open="",
        comma="",
        close='"</function>"',
    )
    names = re.compile("[^>]+")

    def _argument(self, schema: Schema) -> str:
        """With its closing tag, which shows the lexer where a string ends."""
        choices, rules = _choices(self._known, schema), list[str]()
        has_text = any(map(_is_text, choices))
        for option in choices:
            keywords = option.keys() - {"type"}
            if option["type"] in BARE:
                if others := keywords - (LENGTHS if _is_text(option) else {"enum"}):
                    self._cannot(f"enforce {min(others)} on a {option['type']} argument")
                rules += self._bare(option)
            elif not has_text:
                rules.append(f"{self._rule(option)} {literal(END)}")
            elif keywords:
                self._cannot(f"enforce {min(keywords)} on an argument that may be any string too")
        return self._named(" | ".join(dict.fromkeys(rules)))

    def _bare(self, option: Option) -> list[str]:
        if not _is_text(option):
            if any(CLOSING in str(value) for value in option["enum"]):
                raise limits.SchemaError(f"this model cannot write {CLOSING} in an argument")
            return [literal(text + END) for value in option["enum"] for text in _spellings(value)]
        name, unclosed = self._new_name().upper(), r"~/(?s:.*)<\/parameter>(?s:.*)/"
        self._write(f"{name}: (/(?s:.{lengths(option)})/ & {unclosed}) {literal(END)}")
        return [name]


class ParameterFormat(KeywordFormat):
    def named(self, name: str, arguments: str) -> str:
        return literal(f"<function={name}>\n") + f" {arguments}"

    def taken_back(self, arguments: Any) -> dict[str, Any]:
        """The template writes a string as it is, so it must not hold its own closing tag."""
        return {
            key: value.replace(CLOSING, r"<\/parameter>") if isinstance(value, str) else value
            for key, value in super().taken_back(arguments).items()
        }

    def _arguments(self, function: Function, text: str, start: int) -> tuple[str, int]:
        parts = limits.Budget(limits.MAX_PARTS, "subschemas")
        top = top_of(known := Definitions(schema_of(function), "root", parts, lenient=True))
        values, end = {}, start
        while found := PARAMETER.match(text, end):
            schema = top["properties"].get(found[1], top.get("additionalProperties", True))
            values[found[1]], end = _value(found[2], _choices(known, schema)), found.end()
        whole = text.startswith("</function>", end)
        return self.as_json(values, whole), end if whole else len(text)

    def _spell(self, function: Mapping[str, Any]) -> str:
        pairs = function["arguments"].items()
        inside = "".join(f"<parameter={key}>\n{_spellings(x)[0]}{END}" for key, x in pairs)
        return f"<function={function['name']}>\n{inside}</function>"


def _choices(known: Definitions, schema: Schema) -> list[Option]:
    """A schema that nothing fits is skipped. A strict tool has been refused for it already."""
    return options(known, schema) or options(known, True)


def _is_text(option: Option) -> bool:
    return option["type"] == "string" and "enum" not in option


def _spellings(value: Any) -> list[str]:
    """Some templates write `true`, and some `True`."""
    return (
        [value] if isinstance(value, str) else [json.dumps(value, ensure_ascii=False), str(value)]
    )


def _value(text: str, choices: list[Option]) -> str:
    """As JSON. What could be a string or another of the schema's types is the other."""
    for option in choices:
        for value in option.get("enum", ()) if option["type"] in BARE else ():
            if text in _spellings(value):
                return json.dumps(value, ensure_ascii=False)
    if not any(map(_is_text, choices)):
        return text.strip()
    with suppress(ValueError):
        kinds = TYPES_OF[type(from_json(text, allow_inf_nan=False))] - {*BARE}
        if any(option["type"] in kinds for option in choices):
            return text.strip()
    return json.dumps(text, ensure_ascii=False)


PARAMETER_CALLS = ParameterFormat(
    sign="<parameter=",
    one="tag SPACE? named SPACE? end_tag",
    several="(tag SPACE? named SPACE? end_tag SPACE?)+",
    around=("<tool_call>\n", "\n</tool_call>\n<tool_call>\n", "\n</tool_call>"),
    marker="<tool_call>",
    head=re.compile(r"<function=([^>]+)>\n"),
    rules=ParameterRules,
)
