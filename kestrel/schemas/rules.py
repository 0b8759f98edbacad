"""Write schemas as rules of a grammar, in llguidance's dialect of Lark (day 23).

llguidance can do that itself, but it holds an object's keys to the schema's order. A model that
skips a key and comes back to it would lose it. So objects, and what leads to them, are written
here, and llguidance gets the rest: the leaves.
"""

import copy
import json
import math
import textwrap
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple, TypeGuard

from kestrel.schemas import limits
from kestrel.schemas.definitions import PREFIX, Definitions, Schema, subschemas
from kestrel.schemas.keywords import ALTERNATIVES
from kestrel.schemas.limits import Budget, SchemaError
from kestrel.schemas.members import Spelling, object_rules, set_rules

OF_OBJECTS = {"type", "properties", "required", "additionalProperties"}
OF_ARRAYS = {"type", "items", "minItems", "maxItems", "uniqueItems"}
TYPES = "object", "array", "string", "number", "integer", "boolean", "null"
SPACE = r"[ \t\r\n]{1,40}"  # given no limit, a model can write white space until it is cut off
STRING = r'STRING: /"([^"\\\x00-\x1F\x7F]|\\["\\bfnrt]|\\u[0-9a-fA-F]{4})*"/'


class Style(NamedTuple):
    terminals: str
    options: dict[str, Any]  # llguidance's, for the leaves
    any_order: bool  # of required keys too


ONE_LINE = Style(
    'COMMA: ", "\nCOLON: ": "\nOPEN: "{"\nCLOSE: "}"\nBEGIN: "["\nEND: "]"',
    {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
    any_order=False,
)
AS_TRAINED = Style(  # for calls of tools, which a model has learnt to write in its own way
    f'SPACE: /{SPACE}/\nCOMMA: SPACE? "," SPACE?\nCOLON: SPACE? ":" SPACE?\n'
    'OPEN: "{" SPACE?\nCLOSE: SPACE? "}"\nBEGIN: "[" SPACE?\nEND: SPACE? "]"',
    {"whitespace_pattern": SPACE},
    any_order=True,
)


class Rules:
    """The rules of one grammar. All its schemas share the limits."""

    objects = Spelling()

    def __init__(self, style: Style) -> None:
        self._style, self._lines = style, [style.terminals, STRING]
        self._parts = Budget(limits.MAX_PARTS, "subschemas, required names and enum values")
        self._constraints = Budget(limits.MAX_CONSTRAINTS, "different constraints")
        self._size = Budget(limits.MAX_GRAMMAR, "characters of grammar")
        self._leaves: dict[tuple[str, bool], str] = {}
        self._count = 0

    def add(self, schema: Mapping[str, Any], lenient: bool = False, unique: bool = False) -> str:
        """Return the name of its rule. If `lenient`, what cannot be enforced is skipped.

        No grammar can keep the items of any array apart, and whoever reads it as a set does not
        mind. So `uniqueItems` is skipped too, unless `unique` insists on it.
        """
        self._lenient, self._unique = lenient, unique
        self._known = Definitions(dict(schema), self._new_name(), self._parts, lenient)
        for name, definition in self._known.items():
            self._write(f"{name}: {self._rule(definition)}")
        return self._known.root

    def grammar(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._lines])

    def _rule(self, schema: Schema) -> str:
        if isinstance(schema, bool):
            return self._leaf(schema)
        keys, kind = schema.keys(), schema.get("type")
        if keys == {"$ref"}:
            return str(schema["$ref"].removeprefix(PREFIX))
        if keys == {"allOf"} and _is_list(schema["allOf"]) and len(schema["allOf"]) == 1:
            return self._rule(schema["allOf"][0])
        if options := self._alternatives(schema):
            return self._named(" | ".join(dict.fromkeys(map(self._rule, options))))
        if kind in ("object", None) and keys <= OF_OBJECTS and _has_members(schema):
            return self._object(schema, self.objects, self._rule)
        if kind == "array" and keys <= OF_ARRAYS and _is_plain_array(schema):
            return self._array(schema)
        return self._leaf(schema)

    def _alternatives(self, schema: dict[str, Any]) -> list[Schema]:
        if _is_list(kinds := schema.get("type")) and schema.keys() & {"properties", "items"}:
            own = {"object": OF_OBJECTS, "array": OF_ARRAYS}
            theirs = {k: (OF_OBJECTS | OF_ARRAYS) - own.get(str(k), set()) for k in map(str, kinds)}
            return [
                {key: x for key, x in schema.items() if key not in others} | {"type": kind}
                for kind, others in theirs.items()
            ]
        for key in ALTERNATIVES:
            if schema.keys() == {key} and _is_list(options := schema[key]):
                if key == "oneOf" and not self._lenient:  # only one may match
                    self._require_sound({key: list(map(self._known.resolved, options))})
                numbers = {"type": "number"} in options
                return [x for x in options if not (_is_nothing(x) or (numbers and _is_decimal(x)))]
        return []

    def _object(self, schema: dict[str, Any], how: Spelling, rule: Callable[[Schema], str]) -> str:
        other, needed = schema.get("additionalProperties", True), schema.get("required", [])
        listed = schema.get("properties", {})
        listed = listed | {key: other for key in needed if key not in listed}
        values = {
            key: rule(value)
            for key, value in listed.items()
            if key in needed or not _is_nothing(value)
        }
        others = None if _is_nothing(other) else rule(other)
        name, any_order = self._new_name(), self._style.any_order
        self._write(object_rules(name, values, set(needed), others, listed, any_order, how))
        return name

    def _array(self, schema: dict[str, Any]) -> str:
        least, most = schema.get("minItems", 0), schema.get("maxItems")
        item = schema.get("items", True)
        if schema.get("uniqueItems"):
            choices = self._choices(item)
            if choices and least <= len(choices) <= 64:
                rules = [self._leaf({"const": choice}) for choice in choices]
                self._write(set_rules(name := self._new_name(), rules, least, most))
                return name
            if not self._may_repeat(schema):
                raise SchemaError("here, uniqueItems needs an enum of at most 64 items")
        rule, bounds = self._rule(item), f"{max(least - 1, 0)},{most - 1 if most else ''}"
        more = "" if most == 1 else f"(COMMA {rule}){{{bounds}}}"
        return self._named(f"BEGIN {rule} {more} END" + ("" if least else " | BEGIN END"))

    def _may_repeat(self, array: dict[str, Any]) -> bool:
        """With `minItems`, a set of repeated items could be too small."""
        return self._lenient or not (self._unique or array.get("minItems", 1) != 1)

    def _choices(self, schema: Schema) -> list[Any]:
        """The values of a plain enum, each once."""
        schema = self._known.resolved(schema)
        if not (isinstance(schema, dict) and schema.keys() - {"type"} == {"enum"}):
            return []
        values = schema["enum"] if _is_list(schema["enum"]) else []
        return [x for n, x in enumerate(values[:65]) if x not in values[:n]]

    def _leaf(self, schema: Schema) -> str:
        if (key := (self._json(schema), self._lenient)) not in self._leaves:
            if not _is_simple(schema):
                schema = self._what_can_be(schema) if self._lenient else self._require_sound(schema)
            self._leaves[key] = self._named(self._json(schema))
        return self._leaves[key]

    def _require_sound(self, schema: Schema) -> Schema:
        if fault := self._fault(schema):
            raise SchemaError(fault)
        return schema

    def _what_can_be(self, schema: Schema) -> Schema:
        """As many of its keywords as can be enforced together."""
        if not self._fault(schema):
            return schema
        kept: dict[str, Any] = {}
        for key, value in schema.items() if isinstance(schema, dict) else ():
            if not self._fault(kept | {key: value}):
                kept[key] = value
        return kept

    def _fault(self, schema: Schema) -> str:
        self._constraints.spend()
        self._size.spend(len(text := self._json(schema)))
        if _common_multiple(self._known.complete(schema)) > limits.MAX_MULTIPLE:
            return f"the limit for the digits of multipleOf is {limits.MAX_MULTIPLE:,}"
        return _fault_of(text)

    def _json(self, schema: Schema) -> str:
        options = {"lenient": self._lenient, "json_allow_general_unicode_escapes": True}
        whole = self._known.complete(schema)
        if any("uniqueItems" in each for each in subschemas(whole)):
            for each in filter(self._may_repeat, subschemas(whole := copy.deepcopy(whole))):
                each.pop("uniqueItems", None)
        return f"%json {json.dumps(whole | {'x-guidance': self._style.options | options})}"

    def _named(self, body: str) -> str:
        self._write(f"{(name := self._new_name())}: {body}")
        return name

    def _new_name(self) -> str:
        self._count += 1
        return f"r{self._count}"

    def _write(self, rules: str) -> None:
        self._size.spend(len(rules))
        self._lines.append(rules)


def json_grammar(schema: Mapping[str, Any]) -> str:
    """For a reply that is JSON of this schema, on one line."""
    return _json_grammar(json.dumps(schema))


@lru_cache(16)  # a batch often has one schema for all its prompts
def _json_grammar(schema: str) -> str:
    rules = Rules(ONE_LINE)
    return rules.grammar(rules.add(json.loads(schema)))


def reason_in(error: str) -> str:
    """llguidance goes on to quote the grammar, which the caller never saw."""
    first = error.partition("\n")[0].rpartition("JSON schema: ")[2]
    return textwrap.shorten(first, 300)


@lru_cache(256)
def _fault_of(rule: str) -> str:
    from llguidance import LLMatcher

    return reason_in(LLMatcher.validate_grammar(f"start: {rule}"))


def _common_multiple(schema: Schema) -> int:
    """llguidance needs a state for each remainder. Of 0.25, the digits are 25."""
    steps = (each.get("multipleOf", 1) for each in subschemas(schema))
    digits = (
        f"{Decimal(str(abs(x))).normalize():f}".replace(".", "")
        for x in steps
        if type(x) in (int, float)
    )
    return math.lcm(*(int(each) or 1 for each in digits))


def _is_list(value: object) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and len(value) > 0


def _is_nothing(schema: Schema) -> bool:
    return schema in (False, {"not": {}}, {"not": True})


def _is_simple(schema: Schema) -> bool:
    """Whether llguidance is sure to take it: a type, or some strings to choose from."""
    if isinstance(schema, bool):
        return schema
    if "enum" in schema and schema.keys() <= {"type", "enum"}:
        strings = _is_list(schema["enum"]) and all(isinstance(x, str) for x in schema["enum"])
        return strings and schema.get("type", "string") == "string"
    return schema.keys() <= {"type"} and schema.get("type", "null") in TYPES


def _is_decimal(schema: Schema) -> bool:
    """Pydantic's Decimal is a number, or the same number as a string, by a lookahead."""
    return isinstance(schema, dict) and str(schema.get("pattern")).startswith("^(?!^[-+.]*$)")


def _has_members(schema: dict[str, Any]) -> bool:
    needed = schema.get("required", [])
    names = isinstance(needed, list) and all(isinstance(name, str) for name in needed)
    listed, other = schema.get("properties", {}), schema.get("additionalProperties")
    is_map = schema.get("type") == "object" and isinstance(other, dict)
    return names and isinstance(listed, dict) and (len(listed) > 0 or is_map)


def _is_plain_array(schema: dict[str, Any]) -> bool:
    least = schema.get("minItems", 0)
    most = schema.get("maxItems", 2**31 - 1)
    bounded = type(least) is type(most) is int and 0 <= least <= most < 2**31 and most > 0
    item = schema.get("items", True)
    return bounded and not isinstance(item, list) and not _is_nothing(item)
