"""Compile the reader's numba functions as Kestrel's own kernels are, and keep the result on disk.

numba finds compiled code by a function's name, and does not notice an edit to a function that it
calls. So each copy made here has a name that ends with a digest of the reader's files.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.extending import is_jitted
from numpy import ndarray

from kestrel.course.checking.extract import plain
from kestrel.course.reader import saved
from kestrel.kernels.cpu import attention as paged
from kestrel.kernels.cpu.target import helper, kernel, parallel_kernel, row_kernel
from kestrel.kernels.interface import Batch


def rebuilt(function: Any, wrap: Callable[[Any], Any] = helper, edition: str = "") -> Any:
    """A plain copy, with globals of its own. The numba functions beside it go through `wrap`."""
    home = plain(function).__globals__
    space = home | {"__name__": __name__}  # numba imports this module when it loads from disk
    for name, value in home.items():
        if is_jitted(value) and value.py_func.__globals__ is home:
            space[name] = wrap(_copy(value, space, edition))
    return _copy(function, space, edition)


def row_kernel_of(function: Any) -> Any:
    copy = rebuilt(function, edition=_edition([function]))
    return row_kernel(copy) if "prange" in copy.__code__.co_names else kernel(copy)


def attention_with(pieces: dict[str, Any]) -> Callable[..., None]:
    """A kernel set's `attention` method: our driver, around the reader's `score` or `mix`."""
    edition = _edition(pieces.values())
    yours = {name: helper(rebuilt(piece, edition=edition)) for name, piece in pieces.items()}
    space = vars(paged) | yours
    space["attend"] = kernel(_copy(paged.attend, space, edition))
    driver = parallel_kernel(_copy(paged.attention, space, edition))

    def attention(self: Any, heads: ndarray, cache: ndarray, batch: Batch, out: ndarray) -> None:
        driver(heads, cache, batch.positions, batch.starts, batch.block_tables, self.threads, out)

    return attention


def _edition(functions: Iterable[Any]) -> str:
    """A saved file may import the tiles' sizes from our attention, so that is a source too."""
    codes = [plain(function).__code__ for function in (*functions, paged.attend)]
    editions = (code.co_name + saved.edition(Path(code.co_filename)) for code in codes)
    return saved.digest("".join(editions).encode())


def _copy(function: Any, space: dict[str, Any], edition: str) -> Any:
    source = plain(function)
    code = source.__code__
    if edition:
        code = code.replace(co_qualname=f"{code.co_name}_{edition}")
    return FunctionType(code, space, None, source.__defaults__, source.__closure__)
