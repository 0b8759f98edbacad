"""Notice an answer that hands its work to Kestrel's own answer. This is a reminder, not a lock."""

import dis
import functools
import inspect
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from kestrel.course.checking.extract import nested_codes, plain


def calls_itself(answer: Any, methods: Sequence[Any]) -> str | None:
    """A function that stands in for a method must not call that method on its first argument."""
    code = getattr(plain(answer), "__code__", None)
    names = {m.__name__ for m in methods if inspect.isfunction(m) and "." in m.__qualname__}
    if code is None or not code.co_argcount:
        return None
    for load, use in pairwise(dis.get_instructions(code)):
        loaded = load.argval[-1] if isinstance(load.argval, tuple) and load.argval else load.argval
        on_first = load.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
        asks = use.opname in ("LOAD_ATTR", "LOAD_METHOD") and use.argval in names
        if on_first and loaded == code.co_varnames[0] and asks:
            return f"{loaded}.{use.argval}"
    return None


def borrowed(answer: Any, ours: Sequence[Any]) -> str | None:
    """The name of the first of `ours` that the answer, or a helper of the reader's, refers to."""
    wanted = {id(plain(thing)) for thing in ours if callable(thing)}
    todo, seen = list(_refers_to(answer)), {id(answer)}
    for thing in todo:
        if id(plain(thing)) in wanted and plain(thing) is not plain(answer):
            return str(plain(thing).__qualname__)
        if id(thing) not in seen and not _is_library(thing):
            seen.add(id(thing))
            todo += _refers_to(thing)
    return None


def _is_library(thing: Any) -> bool:
    """Code from a notebook or a saved file belongs to no module that has a package."""
    home = sys.modules.get(getattr(plain(thing), "__module__", None) or "")
    return bool(getattr(home, "__package__", "")) and not isinstance(thing, functools.partial)


def _refers_to(thing: Any) -> Iterator[Any]:
    if isinstance(thing, functools.partial):
        yield from (thing.func, *thing.args)
    elif inspect.isclass(thing):
        yield from thing.__mro__[1:]
        yield from (getattr(member, "__func__", member) for member in vars(thing).values())
    elif inspect.isfunction(function := plain(thing)):
        names = {name for code in nested_codes(function.__code__) for name in code.co_names}
        found = [function.__globals__[name] for name in names & function.__globals__.keys()]
        found += [sys.modules[name] for name in names & sys.modules.keys()]  # imported inside it
        found += [cell.cell_contents for cell in function.__closure__ or ()]
        found += function.__defaults__ or ()
        for value in found:  # and what it can reach from a module or a class, by a dot
            if inspect.ismodule(value) or inspect.isclass(value):
                inside = (inspect.getattr_static(value, name, None) for name in names)
                found += [x for x in inside if x is not None and all(x is not y for y in found)]
        yield from (getattr(x, "__func__", x) for x in found if callable(x))
