"""Make the old names in `moved.py` work, as each module is imported.

An old module is the same object as the new one, so classes and caches are not duplicated.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from operator import attrgetter
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from kestrel.base.moved import ARGUMENTS, ATTRIBUTES, MODULES, NAMES


def module_today(old: str) -> str | None:
    """Where a module of a release is now, or None if it has not moved."""
    folder, _, last = old.rpartition(".")
    if old in MODULES:
        return MODULES[old]
    return f"{MODULES[folder]}.{last}" if folder in MODULES else None


class Finder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != "kestrel":
            return None
        if today := module_today(name):
            exists = find_spec(f"kestrel.{today}")
            return exists and ModuleSpec(fullname, _Alias(f"kestrel.{today}"))
        if name in NAMES.keys() | ATTRIBUTES.keys() | ARGUMENTS.keys():
            spec = PathFinder.find_spec(fullname, path)
            assert spec and spec.origin, f"moved.py names {name}, which does not exist"
            spec.loader = _WithOldNames(fullname, spec.origin)
            return spec
        return None


class _Alias(Loader):
    def __init__(self, today: str) -> None:
        self.today = today

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self.today)


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        name = module.__name__.removeprefix("kestrel.")
        if name in NAMES:
            vars(module)["__getattr__"] = functools.partial(_find_name, name)
        for owner, renamed in ATTRIBUTES.get(name, {}).items():
            for old, new in renamed.items():
                setattr(getattr(module, owner), old, _other_name_for(new))
        for place, renamed in ARGUMENTS.get(name, {}).items():
            owner, _, function = place.rpartition(".")
            holder = getattr(module, owner) if owner else module
            setattr(holder, function, _taking(renamed, getattr(holder, function)))


def _find_name(module: str, old: str) -> Any:
    if old not in NAMES[module]:
        raise AttributeError(f"module 'kestrel.{module}' has no attribute {old!r}")
    return resolve_name(f"kestrel.{NAMES[module][old]}")


def _other_name_for(attribute: str) -> property:
    return property(attrgetter(attribute), lambda self, value: setattr(self, attribute, value))


def _taking(renamed: dict[str, str], function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        for old in renamed.keys() & named.keys() if named else ():
            named[renamed[old]] = named.pop(old)
        return function(*arguments, **named)

    return call
