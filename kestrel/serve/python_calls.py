"""LFM2's form of tool call: a Python list such as `[add(a=1, b=2)]`, between two tokens (day 30).

Its templates mix Python's way to write a value with JSON's, so the grammar allows both.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

from kestrel.model.markers import CALL_TAGS
from kestrel.schemas.arguments import LENGTHS, ArgumentRules, Option, lengths, options
from kestrel.schemas.definitions import Schema
from kestrel.schemas.members import Spelling, literal, quoted
from kestrel.schemas.rules import Style
from kestrel.serve.call_format import KeywordFormat
from kestrel.serve.chat_fields import Function

NAME = r"[^\s=,)][^=]*"  # of an argument
KEY, CLOSE = re.compile(rf"[\s,]*({NAME})="), re.compile(r"\s*\)")
PIECE = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|True|False|None|[^"']""")
CHARACTER = r"""([^'\\\x00-\x08\x0B-\x1F\x7F]|\\['"\\nrt])"""  # between single quotes
WORDS = {"True": "true", "False": "false", "None": "null"}
ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
ANY_VALUE = f"""
any_text: STRING | /'{CHARACTER}*'/
any_object: OPEN (any_text COLON any_value (COMMA any_text COLON any_value)*)? CLOSE
any_value: any_text | any_object | BEGIN (any_value (COMMA any_value)*)? END | ANY_WORD
ANY_WORD: /-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][+-]?[0-9]+)?|[Tt]rue|[Ff]alse|None|null/"""


def _spellings(value: Any) -> list[str]:
    """Python's, if it is one that `_as_json` reads."""
    text = repr(value)
    return [literal(text)] if text in WORDS or re.fullmatch(f"'{CHARACTER}*'", text) else []


class PythonRules(ArgumentRules):
    arguments = Spelling(
        key=lambda key: literal(f"{key}="),
        any_key="/[a-zA-Z_][a-zA-Z0-9_]{0,63}=/",
        colon="",
        open='"(" SPACE?',
        close=r"/[ \n]{0,40}\)/",
    )
    objects = Spelling(key=lambda key: f"({' | '.join([quoted(key), *_spellings(key)])})")
    names = re.compile(NAME)

    def __init__(self, style: Style) -> None:
        super().__init__(style)
        self._write(ANY_VALUE)

    def _leaf(self, schema: Schema) -> str:
        if schema in (True, {}):
            return "any_value"
        if schema in ({"type": "object"}, {"type": "object", "additionalProperties": True}):
            return "any_object"
        others = [rule for option in options(self._known, schema) for rule in _in_python(option)]
        in_json = super()._leaf(schema)
        return self._named(" | ".join([in_json, *others])) if others else in_json


def _in_python(option: Option) -> list[str]:
    """Any other value, such as a string with a pattern, must be written as JSON."""
    if option.keys() == {"type", "enum"}:
        return [rule for value in option["enum"] for rule in _spellings(value)]
    if option["type"] == "string" and option.keys() <= {"type", *LENGTHS}:
        return [f"/'{CHARACTER}{lengths(option)}'/"]
    return []


class PythonFormat(KeywordFormat):
    def named(self, name: str, arguments: str) -> str:
        return f"{literal(name)} {arguments}"

    def _arguments(self, function: Function, text: str, start: int) -> tuple[str, int]:
        values, end = {}, start
        while key := KEY.match(text, end):
            value, end = _value(text, key.end())
            if end < len(text):
                values[key[1]] = value
        closed = CLOSE.match(text, end)
        return self.as_json(values, bool(closed)), closed.end() if closed else len(text)

    def _spell(self, function: Mapping[str, Any]) -> str:
        pairs = (f"{key}={_written(value)}" for key, value in function["arguments"].items())
        return f"{function['name']}({', '.join(pairs)})"


def _value(text: str, place: int) -> tuple[str, int]:
    """As JSON, and where it ends. One that was cut off ends with the text."""
    pieces, depth = list[str](), 0
    while found := PIECE.match(text, place):
        if depth == 0 and found[0] in (",", ")"):
            return "".join(pieces).strip(), place
        depth += (found[0] in ("[", "{")) - (found[0] in ("]", "}"))
        pieces.append(_as_json(found[0]))
        place = found.end()
    return "", len(text)


def _as_json(piece: str) -> str:
    if not piece.startswith("'"):
        return WORDS.get(piece, piece)
    text = re.sub(r"\\(.)", lambda found: ESCAPED.get(found[1], found[1]), piece[1:-1])
    return json.dumps(text, ensure_ascii=False)


def _written(value: Any) -> str:
    """As in LFM2's model card, with double quotes. A tag inside a string must stay text."""
    words = {in_json: word for word, in_json in WORDS.items()}
    text = json.dumps(value, ensure_ascii=False).replace("<|tool_call_", r"\u003c|tool_call_")
    return re.sub(r'"(?:[^"\\]|\\.)*+"|[a-z]+', lambda found: words.get(found[0], found[0]), text)


PYTHON_CALLS = PythonFormat(
    sign=r"<\|tool_(call|list)_start\|>|List of tools: \[",
    one="list_tag SPACE? BEGIN named END end_list_tag",
    several="list_tag SPACE? BEGIN named (COMMA named)* END end_list_tag",
    around=(f"{CALL_TAGS[0]}[", ", ", f"]{CALL_TAGS[1]}"),
    marker=CALL_TAGS[0],
    head=re.compile(r"([\w.:/-]+)\("),
    rules=PythonRules,
)
