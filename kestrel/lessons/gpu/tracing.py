"""Run a kernel in Triton's interpreter, and record every address that it touches (day 12).

Only this module uses the interpreter's private parts. It works on Triton 3.6, 3.7 and 3.9.
"""

import inspect
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction, InterpreterBuilder, TensorHandle

from kestrel.lessons.gpu.sectors import Access, Trace


class Arena:
    """Copies of the arrays, far apart, so that a stray address is not mistaken for a good one."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.slot = 1 << max([20, *(a.nbytes.bit_length() + 3 for a in arrays.values())])
        self.memory = np.empty(self.slot * len(arrays), np.uint8)  # the gaps are never touched
        self.copies: dict[str, np.ndarray] = {}
        for number, (name, array) in enumerate(arrays.items()):
            start = number * self.slot + self.slot // 4
            self.copies[name] = self.memory[start : start + array.nbytes].view(array.dtype)
            self.copies[name][:] = array.ravel()

    def pointer(self, name: str) -> Any:
        kind = tl.pointer_type(getattr(tl, self.copies[name].dtype.name))
        return tl.tensor(TensorHandle(np.array([self.copies[name].ctypes.data], "u8"), kind), kind)

    def locate(self, program: tuple[int, ...], kind: str, addresses: np.ndarray) -> Access:
        """Refuse an access outside its array before it is made."""
        number = (int(addresses[0]) - self.memory.ctypes.data) // self.slot
        name = list(self.copies)[min(max(number, 0), len(self.copies) - 1)]
        array = self.copies[name]
        indices = (addresses.astype(np.int64) - array.ctypes.data) // array.itemsize
        if len(stray := indices[(indices < 0) | (indices >= array.size)]):
            raise IndexError(
                f"Program {', '.join(map(str, program))} {kind}s element {stray[0]} of {name}, "
                f"which has {array.size}. Is a mask missing, or an index wrong?"
            )
        return Access(program, kind, name, indices, array.itemsize)


def interpret(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> Trace:
    """Do `kernel[grid](*arguments, **constants)`, with NumPy arrays for the tensors."""
    if not isinstance(kernel, InterpretedFunction):
        raise ValueError("Tracing needs a process in which TRITON_INTERPRET=1 from the start.")
    constants = {k: v for k, v in constants.items() if k not in ("num_warps", "num_stages")}
    given = inspect.signature(kernel.fn).bind(*arguments, **constants).arguments
    arrays = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
    owner = {id(array): name for name, array in reversed(arrays.items())}  # one may be given twice
    arena = Arena({name: arrays[name] for name in owner.values()})
    pointers = {name: arena.pointer(owner[id(array)]) for name, array in arrays.items()}
    trace = Trace()

    def spy(kind: str, mask_at: int) -> Any:
        real: Callable[..., Any] = getattr(InterpreterBuilder, f"create_masked_{kind}")

        def record(builder: Any, addresses: Any, *rest: Any, **named: Any) -> Any:
            live = np.broadcast_to(rest[mask_at].data, addresses.data.shape).astype(bool)
            if live.any():
                program = tuple(builder.grid_idx[: len(grid)])
                trace.append(arena.locate(program, kind, addresses.data[live]))
            return real(builder, addresses, *rest, **named)

        return patch.object(InterpreterBuilder, f"create_masked_{kind}", record)

    with spy("load", 0), spy("store", 1), np.errstate(all="ignore"):  # a card makes NaN quietly
        kernel[grid](**given | pointers)
    for name, copy in arena.copies.items():
        arrays[name][...] = copy.reshape(arrays[name].shape)
    return trace
