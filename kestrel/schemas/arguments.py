"""Rules for a function's arguments, where they are written one by one and not as JSON (day 30)."""

import re
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

from kestrel.schemas.definitions import Definitions, Schema
from kestrel.schemas.keywords import ALTERNATIVES, LOWER, UPPER
from kestrel.schemas.limits import SchemaError
from kestrel.schemas.members import Spelling
from kestrel.schemas.rules import OF_ARRAYS, OF_OBJECTS, TYPES, Rules

LENGTHS = {"minLength", "maxLength"}
OF_NUMBERS = {*UPPER, *LOWER, "multipleOf"}
KEYWORDS = {  # that constrain only one type
    "string": {*LENGTHS, "pattern", "format"},
    "number": OF_NUMBERS,
    "integer": OF_NUMBERS,
    "array": OF_ARRAYS,
    "object": OF_OBJECTS,
}
TYPES_OF: dict[type, set[str]] = {
    str: {"string"},
    int: {"integer", "number"},
    float: {"number"},
    bool: {"boolean"},
    type(None): {"null"},
    list: {"array"},
    dict: {"object"},
}
ALL_VALUES: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
Option = dict[str, Any]  # a schema of one type, which has an enum if its values can be listed


class ArgumentRules(Rules):
    """`add` returns the rule for a list of arguments. A form says how those are spelt."""

    arguments: Spelling
    names: re.Pattern[str]  # that an argument can have

    def add(self, schema: Mapping[str, Any], lenient: bool = False, unique: bool = False) -> str:
        super().add(schema, lenient, unique)
        top = top_of(self._known)
        if others := top.keys() - OF_OBJECTS:
            self._cannot(f"enforce {min(others)} on the arguments as a whole")
        for name in (*top["properties"], *top["required"]):
            if not self.names.fullmatch(name):
                raise SchemaError(f"this model cannot write the name {reprlib.repr(name)}")
        return self._object(top, self.arguments, self._argument)

    def _argument(self, schema: Schema) -> str:
        return self._rule(schema)

    def _cannot(self, what: str) -> None:
        if not self._lenient:
            raise SchemaError(f"this model's form of call cannot {what}")


def top_of(known: Definitions) -> dict[str, Any]:
    """The schema of all the arguments, with sound `properties` and `required`."""
    root = known[known.root]
    if isinstance(root, dict) and root.keys() == {"type", "$ref"}:
        root = known.resolved({"$ref": root["$ref"]})
    top = root if isinstance(root, dict) else {}
    listed, needed = top.get("properties"), top.get("required")
    return top | {
        "properties": listed if isinstance(listed, dict) else {},
        "required": list(map(str, needed)) if isinstance(needed, list) else [],
    }


def options(known: Definitions, schema: Schema) -> list[Option]:
    """What a value may be."""
    found, seen, waiting = list[Option](), set[int](), [schema]
    for each in map(known.resolved, waiting):  # it grows meanwhile
        if each is False or id(each) in seen:
            continue
        seen.add(id(each))
        keywords = each if isinstance(each, dict) else {}
        key, inner = next(iter(keywords.items())) if len(keywords) == 1 else ("", None)
        if isinstance(inner, list) and (key in ALTERNATIVES or (key, len(inner)) == ("allOf", 1)):
            waiting += inner
        else:
            found += _by_type(keywords)
    return found


def lengths(option: Option) -> str:
    """The bounds of a string's length, as a regular expression writes them."""
    least, most = option.get("minLength", 0), option.get("maxLength", 2**31 - 1)
    if not (type(least) is type(most) is int and 0 <= least <= most < 2**31):
        return "*"
    return f"{{{least},{option.get('maxLength', '')}}}"


def _by_type(schema: dict[str, Any]) -> Iterator[Option]:
    given = schema.get("type", "object" if "properties" in schema else None)
    kinds = [kind for kind in TYPES if kind in (given if isinstance(given, list) else [given])]
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    for kind in kinds or TYPES:
        foreign = {"const", "enum"}.union(*KEYWORDS.values()) - KEYWORDS.get(kind, set())
        option = {key: x for key, x in schema.items() if key not in foreign} | {"type": kind}
        listed = values if isinstance(values, list) else ALL_VALUES.get(kind)
        if listed is None:
            yield option
        elif fitting := [value for value in listed if kind in TYPES_OF[type(value)]]:
            yield option | {"enum": fitting}
