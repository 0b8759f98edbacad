"""Take a schema apart into flat definitions, of keywords that constrain a value (day 23)."""

import reprlib
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

from kestrel.schemas import limits
from kestrel.schemas.keywords import ALTERNATIVES, BY_NAME, IN_A_LIST, NESTED, constraints_of
from kestrel.schemas.limits import Budget, SchemaError, require_at_most

PREFIX = "#/$defs/"
Schema = dict[str, Any] | bool


class Definitions(dict[str, Schema]):
    """The schema, as `root`, and all that it refers to. Each `$ref` is PREFIX and a name here."""

    def __init__(self, schema: dict[str, Any], name: str, parts: Budget, lenient: bool) -> None:
        self.root, self._document, self._parts, self._lenient = name, schema, parts, lenient
        self.links: dict[str, dict[str, int]] = defaultdict(dict)
        self._same_value: dict[str, set[str]] = defaultdict(set)  # links that step into nothing
        self._names, self._found = {id(schema): name}, [(name, schema)]
        self._anchors = _anchors(schema, parts)
        for each, original in self._found:  # it grows meanwhile
            self[each] = self._copy(original, each, 1, True)
        limits.require_shallow(self.links, self.root)
        try:
            TopologicalSorter(self._same_value).prepare()
        except CycleError:
            raise SchemaError("a $ref leads back to itself, and never to a value") from None

    def resolved(self, schema: Schema) -> Schema:
        """What a subschema stands for, if it is only a reference."""
        while isinstance(schema, dict) and schema.keys() == {"$ref"}:
            schema = self[schema["$ref"].removeprefix(PREFIX)]
        return schema

    def complete(self, schema: Schema) -> dict[str, Any]:
        """One subschema, with the definitions that it needs."""
        references = (each["$ref"] for each in subschemas(schema) if "$ref" in each)
        needed = [reference.removeprefix(PREFIX) for reference in dict.fromkeys(references)]
        known = set(needed)
        for name in needed:
            needed += (new := [other for other in self.links[name] if other not in known])
            known.update(new)
        whole = schema if isinstance(schema, dict) else {"allOf": [schema]}
        return whole | ({"$defs": {name: self[name] for name in needed}} if needed else {})

    def _copy(self, schema: Any, owner: str, depth: int, same_value: bool) -> Schema:
        self._parts.spend()
        require_at_most(depth, limits.MAX_NESTING, "levels of nesting")
        if isinstance(schema, bool):
            return schema
        if not isinstance(schema, dict):
            self._refuse(f"{reprlib.repr(schema)} stands where a schema should")
            return True
        copy = constraints_of(schema, self._lenient)
        for key, value in list(copy.items()):
            where = owner, depth + 1, same_value and key in (*ALTERNATIVES, "allOf", "not")
            if key in ("properties", "required") and isinstance(value, dict | list):
                require_at_most(len(value), limits.MAX_PROPERTIES, "properties in one object")
            if key in BY_NAME and isinstance(value, dict):
                copy[key] = {name: self._copy(inner, *where) for name, inner in value.items()}
            elif key in IN_A_LIST and isinstance(value, list):
                copy[key] = [self._copy(inner, *where) for inner in value]
            elif key in NESTED:
                copy[key] = self._copy(value, *where)
            elif isinstance(value, list):
                self._parts.spend(len(value))
        if "$ref" in copy and (name := self._name_of(copy.pop("$ref"))):
            copy["$ref"] = PREFIX + name
            self.links[owner][name] = max(depth, self.links[owner].get(name, 0))
            if same_value:
                self._same_value[owner].add(name)
        return copy

    def _name_of(self, reference: Any) -> str | None:
        address, _, pointer = str(reference).partition("#")
        try:
            target: Any = self._anchors[address] if address else self._document
            if pointer and not pointer.startswith("/"):
                target = self._anchors[f"#{pointer}"]
            for step in unquote(pointer).split("/")[1:]:
                step = step.replace("~1", "/").replace("~0", "~")
                target = target[int(step) if isinstance(target, list) else step]
        except (LookupError, TypeError, ValueError):
            self._refuse(f"the $ref {reprlib.repr(reference)} is not inside it")
            return None
        if id(target) not in self._names:
            self._names[id(target)] = name = f"{self.root}_{len(self._names)}"
            self._found.append((name, target))
        return self._names[id(target)]

    def _refuse(self, reason: str) -> None:
        if not self._lenient:
            raise SchemaError(reason)


def _anchors(schema: dict[str, Any], parts: Budget) -> dict[str, Any]:
    """The schema and its definitions, by any other name that they give themselves."""
    named = [schema]
    for key in ("$defs", "definitions"):
        if isinstance(schema.get(key), dict):
            parts.spend(len(schema[key]))
            named += [each for each in schema[key].values() if isinstance(each, dict)]
    by_id = {str(each["$id"]): each for each in named if "$id" in each}
    return by_id | {f"#{each['$anchor']}": each for each in named if "$anchor" in each}


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """Itself, and all that are written inside it."""
    if not isinstance(schema, dict):
        return
    yield schema
    for key, value in schema.items():
        if key in (*BY_NAME, "$defs") and isinstance(value, dict):
            value = list(value.values())
        elif key not in NESTED:
            continue
        for inner in value if isinstance(value, list) else [value]:
            yield from subschemas(inner)
