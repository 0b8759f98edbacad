"""What a module offers its callers. Read, not imported: the book builds where Triton is missing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import griffe
from griffe import ParameterKind as Kind

from kestrel.course.manifest import PACKAGE


@dataclass(frozen=True)
class Entry:
    kind: str  # "function", "class", "method" or "property"
    name: str  # such as "DiskStore.save"
    arguments: str  # in brackets; empty for what is not called
    sentence: str


def read(path: Path) -> griffe.Module:
    return _package()[".".join(path.relative_to(PACKAGE).with_suffix("").parts)]


def entries(module: griffe.Module) -> Iterator[Entry]:
    """What is public and has a sentence. A helper that readers never call has none."""
    for name, each in _own(module).items():
        if name.startswith("_") or not sentence(each):
            continue
        if each.is_function:  # numba hands an intrinsic an argument, as Python hands over `self`
            skip = any("intrinsic" in str(mark.value) for mark in each.decorators)
            yield Entry("function", name, _arguments(each.parameters, skip), sentence(each))
        elif each.is_class:
            yield Entry("class", name, _constructor(each), sentence(each))
            yield from _members(each)


def sentence(thing: griffe.Object) -> str:
    """The first paragraph of a docstring."""
    return " ".join((thing.docstring.value if thing.docstring else "").split("\n\n")[0].split())


@cache
def _package() -> Any:
    return griffe.load(PACKAGE.name, search_paths=[PACKAGE.parent], allow_inspection=False)


def _own(thing: griffe.Object) -> dict[str, Any]:
    return {name: each for name, each in thing.members.items() if not each.is_alias}


def _constructor(kind: griffe.Class) -> str:
    if "NamedTuple" in map(str, kind.bases):
        fields = [each for each in kind.attributes.values() if "property" not in each.labels]
        return _arguments([griffe.Parameter(x.name, default=x.value) for x in fields], False)
    if not (init := kind.all_members.get("__init__")):
        return ""
    for mark in init.decorators:  # type: ignore[union-attr]
        if mark.callable_path.endswith(".takes"):
            return _constructor(_found(mark.value.arguments[0]))  # type: ignore[union-attr]
    return _arguments(kind.parameters, skip=True)


def _arguments(parameters: Any, skip: bool) -> str:
    written = list[str]()
    for each in list(parameters)[skip:]:
        stars = {Kind.var_positional: "*", Kind.var_keyword: "**"}.get(each.kind, "")
        if each.kind is Kind.keyword_only and not any(x.startswith("*") for x in written):
            written.append("*")
        default = "" if stars or each.default is None else f"={_value(each.default)}"
        written.append(f"{stars}{each.name}{default}")
    return f"({', '.join(written)})"


def _value(default: Any) -> str:
    """A name stands for its value, if that is a plain number or text."""
    value = getattr(_found(default), "value", None)
    return value if isinstance(value, str) else "..." if "lambda" in str(default) else str(default)


def _found(name: Any) -> Any:
    """What a name stands for, if it is Kestrel's."""
    path = name.canonical_path if isinstance(name, griffe.ExprName) else ""
    try:
        return _package().modules_collection[path] if path.startswith("kestrel.") else None
    except KeyError:  # griffe does not see a name that is bound by unpacking
        return None


def _members(kind: griffe.Class) -> Iterator[Entry]:
    """A method with no sentence has that of the one it overrides, or of its protocol's."""
    givers = [kind, *kind.mro(), *(each for each in _protocols() if _follows(kind, each))]
    for name, method in _own(kind).items():
        said = (sentence(each[name]) for each in givers if name in each.members)
        if name.startswith("_") or not (words := next(filter(None, said), "")):
            continue
        if method.is_function:
            given = _arguments(method.parameters, "staticmethod" not in method.labels)
            yield Entry("method", f"{kind.name}.{name}", given, words)
        elif "property" in method.labels:
            yield Entry("property", f"{kind.name}.{name}", "", words)


@cache
def _protocols() -> list[griffe.Class]:
    """The most demanding first."""
    modules = [read(path) for path in sorted(PACKAGE.rglob("[!_]*.py"))]
    kinds = [each for module in modules for each in _own(module).values() if each.is_class]
    found = [kind for kind in kinds if "Protocol" in map(str, kind.bases)]
    return sorted(found, key=lambda kind: len(kind.functions), reverse=True)


def _follows(kind: griffe.Class, protocol: griffe.Class) -> bool:
    """By each method's name and arguments: a name alone, such as `add`, says too little."""

    def names(method: Any) -> list[str]:
        return [each.name for each in method.parameters]

    has = kind.all_members
    return all(
        name in has and (not has[name].is_function or names(has[name]) == names(method))
        for name, method in protocol.functions.items()
    )
