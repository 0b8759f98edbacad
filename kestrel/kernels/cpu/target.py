"""The CPU that numba compiles for, and how Kestrel's kernels are compiled (day 9)."""

import functools
import hashlib
import os
import platform
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import codegen
from numba.core.cpu_options import ParallelOptions
from numba.extending import register_jitable

from kestrel.base import rounding
from kestrel.base.machine import arm_extensions, this_machine


def _features() -> list[str]:
    """NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can choose a narrower path than the CPU's own."""
    if numba.config.CPU_FEATURES is not None:
        return numba.config.CPU_FEATURES.split(",")
    if platform.machine().lower() in ("arm64", "aarch64"):  # LLVM leaves some out here
        return [f"+{name}" for name in ("neon", *arm_extensions())]
    return codegen.get_host_cpu_features().split(",")


FEATURES = _features()
PATH = "avx512" if "+avx512f" in FEATURES else "avx2" if "+avx2" in FEATURES else "portable"
PATH = os.environ.get("KESTREL_TARGET", PATH)  # for a browser, or to test another CPU's tiles
L2_BYTES = 512 << 10 if PATH == "wasm" else this_machine().caches[:2][-1].size
MANY_ROWS = 32  # with fewer, waking the threads costs a row-by-row kernel more than they save

# numba's cache notices an edit to a kernel's own file, but not to a helper in the next one.
_SHARED = {
    "cpu": ("target", "tile", "memory", "fused", "matmul", "attention", "storage", "matrix_unit"),
    "quantised": ("format", "instructions", "integers", "rounding", "inputs", "product"),
}
_FILES = [Path(__file__).parents[1] / at / f"{name}.py" for at in _SHARED for name in _SHARED[at]]
_FACTS = f"{PATH} {L2_BYTES}".encode(), *map(Path.read_bytes, _FILES)
_EDITION = hashlib.sha256(b"".join(_FACTS)).hexdigest()[:8]
# Division by zero is not checked for, and no time goes on compiling an entry point for C.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


# The same two functions, made known to numba.
cdiv, round_up = map(register_jitable, (rounding.cdiv, rounding.round_up))


def kernel(function: Callable[..., Any], parallel: bool = False) -> Any:
    """Compile once and keep the result. No `fastmath`: it lets LLVM reorder sums."""
    function.__qualname__ += f"_{_EDITION}"  # the cache's file is named after this
    return numba.njit(cache=PATH != "wasm", nogil=True, parallel=parallel, **_OPTIONS)(function)


def parallel_kernel(function: Callable[..., Any]) -> Any:
    """Only `prange` loops go parallel, so that no sum is ever split between threads."""
    only_prange = dict.fromkeys(("comprehension", "reduction", "setitem", "numpy"), False)
    # Not a plain dictionary: numba would empty it, and compile a second signature with defaults.
    options = ParallelOptions({"prange": True, "inplace_binop": False} | only_prange)
    return kernel(function, PATH != "wasm" and options)  # a page has no threads


def row_kernel(function: Callable[..., Any]) -> Any:
    """Compile a `prange` over rows twice: with threads for a big batch, and as a plain loop."""
    twin = types.FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += "_threaded"

    @functools.wraps(function)
    def run(rows: Any, *arguments: Any) -> None:
        (plain if len(rows) < MANY_ROWS else threaded)(rows, *arguments)

    threaded, plain = parallel_kernel(twin), kernel(function)
    return run


def helper(function: Callable[..., Any]) -> Any:
    """A piece of a kernel. It is inlined, so tiles passed to it stay in registers.

    It cannot make arrays. In return it counts no references, which takes a call, and so a spill.
    """
    return numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function)
