"""Compile a kernel again with a reader's function inside it, and keep the result on disk.

numba's cache cannot see that a function in another file has changed. So every function is copied
under a name that holds a digest of all the code and constants that the kernel reaches.
"""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from kestrel.course.checking.extract import nested_codes, plain
from kestrel.kernels.cpu.target import helper, kernel, parallel_kernel, row_kernel

# These change only with numba's version or the kernels' edition, and the cache knows of both.
STEADY = "numpy.", "numba.", "math.", "kestrel.kernels.cpu.", "kestrel.base.rounding."


def is_compiled(thing: Any) -> bool:
    """A numba function, or the pair of them that `row_kernel` makes."""
    home = getattr(thing, "__globals__", {}).get("__name__")
    return is_jitted(thing) or (home == parallel_kernel.__module__ and plain(thing) is not thing)


def fingerprint(root: Any, **parts: Any) -> str | None:
    """None if it reaches something that a copy might treat otherwise, or that might change unseen.

    That includes `fastmath`, whose bits may depend on the code around it, and a part's own threads.
    """
    if not parts and not is_compiled(root):
        return None
    todo, facts = [root], list[object]()
    for thing in todo:
        function, options = plain(thing), _options(thing)
        typed = is_jitted(thing) and (thing.locals or not thing._can_compile)
        threaded = options.get("parallel") and (thing is not root or not parts)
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


def with_parts(driver: Any, **parts: Any) -> Any:
    """`driver`, a loop over `prange`, with each of `parts` in the place of the global so named."""
    root = _copy_all(driver, parts, tag := fingerprint(driver, **parts))
    cached = parallel_kernel(root)
    return cached if tag else numba.jit(**cached.targetoptions)(root)


def row_kernel_of(function: Any) -> Any:
    """A reader's loop over rows, compiled as ours is. With no fingerprint it gets no threads."""
    piece = helper(rebuilt(function))
    if not (tag := fingerprint(piece)):
        return numba.njit(plain(piece))
    root = _copy_all(piece, {}, tag)
    return row_kernel(root) if "prange" in root.__code__.co_names else kernel(root)


def rebuilt(function: Any, wrap: Callable[[Any], Any] = helper) -> Any:
    """A plain copy, with globals of its own. The numba functions beside it go through `wrap`."""
    home = plain(function).__globals__
    space = dict(home)
    for name, value in home.items():
        if is_jitted(value) and value.py_func.__globals__ is home:
            space[name] = wrap(_copy(value, space))
    return _copy(function, space)


def _copy(thing: Any, space: dict[str, Any], suffix: str = "") -> FunctionType:
    function = plain(thing)
    code = function.__code__.replace(co_qualname=function.__name__ + suffix)
    return FunctionType(code, space, None, function.__defaults__, function.__closure__)


def _copy_all(root: Any, parts: Mapping[str, Any], tag: str | None) -> FunctionType:
    """A plain copy of `root`, which calls compiled copies of all that it reaches."""
    copies: dict[Any, Any] = {}

    def twin_of(thing: Any) -> FunctionType:
        # numba imports the module of this name when it loads from disk.
        return _copy(thing, {"__name__": __name__}, f"_{tag}_{len(copies)}")

    def fill(twin: Any, thing: Any) -> None:
        for name, value in _globals(plain(thing), parts).items():
            if is_compiled(value) and value not in copies and (tag or _is_kestrels(plain(value))):
                copies[value] = numba.jit(**_options(value))(inner := twin_of(value))
                fill(inner, value)
            twin.__globals__[name] = copies.get(value, value) if is_compiled(value) else value

    fill(twin := twin_of(root), root)
    return twin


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
