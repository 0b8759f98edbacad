"""Compile a kernel again with a reader's function inside it, and keep the result on disk.

numba's cache cannot see that a function in another file has changed. So every function is copied
under a name that holds a digest of all the code and constants that the kernel reaches.
"""

import hashlib
import inspect
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from kestrel.course.checking.extract import nested_codes, plain
from kestrel.kernels.cpu.target import parallel_kernel

# These change only with numba's version or the kernels' edition, and the cache knows of both.
STEADY = "numpy.", "numba.", "math.", "kestrel.kernels.cpu.", "kestrel.base.rounding."


def is_compiled(thing: Any) -> bool:
    """A numba function, or the pair of them that `row_kernel` makes."""
    home = getattr(thing, "__globals__", {}).get("__name__")
    return is_jitted(thing) or (home == parallel_kernel.__module__ and plain(thing) is not thing)


def fingerprint(kernel: Any, **parts: Any) -> str | None:
    """None if it reaches something that a copy might treat otherwise, or that might change unseen.

    That includes `fastmath`, whose bits may depend on the code around it, and a part's own threads.
    """
    if not parts and not is_compiled(kernel):
        return None
    todo, facts = [kernel], list[object]()
    for thing in todo:
        function, options = plain(thing), _options(thing)
        typed = is_jitted(thing) and (thing.locals or not thing._can_compile)
        threaded = options.get("parallel") and (thing is not kernel or not parts)
        if typed or threaded or options.get("fastmath") or function.__closure__:
            return None
        facts += [sorted((k, v) for k, v in options.items() if k != "parallel")]
        for code in nested_codes(function.__code__):
            constants = [c for c in code.co_consts if not isinstance(c, CodeType)]
            facts += [code.co_code, code.co_names, code.co_varnames, constants]
        for value in [*_globals(function, parts).values(), function.__defaults__]:
            if is_compiled(value):
                todo += [] if value in todo else [value]
                facts.append(todo.index(value))
            elif (name := _describe(value)) is None:
                return None
            else:
                facts.append(name)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def with_parts(kernel: Any, **parts: Any) -> Any:
    """`kernel`, a loop over `prange`, with each of `parts` in the place of the global so named."""
    tag, copies = fingerprint(kernel, **parts), dict[Any, Any]()

    def twin_of(thing: Any) -> FunctionType:
        function = plain(thing)
        twin = FunctionType(function.__code__, {"__name__": __name__}, None, function.__defaults__)
        twin.__qualname__ = f"{function.__name__}_{tag}_{len(copies)}"
        return twin

    def fill(twin: Any, thing: Any) -> None:
        for name, value in _globals(plain(thing), parts).items():
            if is_compiled(value) and value not in copies and (tag or _is_kestrels(plain(value))):
                copies[value] = numba.jit(**_options(value))(inner := twin_of(value))
                fill(inner, value)
            twin.__globals__[name] = copies.get(value, value) if is_compiled(value) else value

    fill(root := twin_of(kernel), kernel)
    cached = parallel_kernel(root)
    return cached if tag else numba.jit(**cached.targetoptions)(root)


def _options(thing: Any) -> dict[str, Any]:
    return getattr(thing, "targetoptions", {"nopython": True, "error_model": "numpy"})


def _is_kestrels(function: Any) -> bool:
    return str(function.__globals__.get("__name__")).startswith("kestrel.")


def _globals(function: Any, parts: Mapping[str, Any]) -> dict[str, Any]:
    """Those that it names. Only Kestrel's own functions have theirs replaced by `parts`."""
    known = function.__globals__ | (parts if _is_kestrels(function) else {})
    names = (name for code in nested_codes(function.__code__) for name in code.co_names)
    return {name: known[name] for name in names if name in known}


def _describe(value: Any) -> str | None:
    if isinstance(value, tuple):
        return None if None in (each := list(map(_describe, value))) else repr(each)
    if isinstance(value, int | float | str | np.generic | np.ufunc | None):
        return repr(value)
    home = "" if inspect.ismodule(value) else f"{getattr(value, '__module__', '?')}."
    name = f"{home}{getattr(value, '__name__', '?')}."
    return name if name.startswith(STEADY) and "?" not in name else None
