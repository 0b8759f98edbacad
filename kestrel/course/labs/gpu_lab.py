"""Part III's bench: trace a kernel, compile it or run it, whatever this machine has."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from kestrel.course.checking.extract import standalone
from kestrel.kernels.triton.needs import gpu_obstacle
from kestrel.lessons.gpu.cards import Card
from kestrel.lessons.gpu.sectors import Trace
from kestrel.lessons.gpu.toolkit import HAS_TRITON, tl, triton
from kestrel.lessons.gpu.worker import KernelError, worker

if TYPE_CHECKING:  # IPython comes with the first thing displayed: a check needs none
    from IPython.display import Markdown

    from kestrel.lessons.gpu.report import Report

__all__ = [
    "KernelError", "available", "calling", "cuda_source", "describe", "report", "tl", "trace",
    "triton",
]  # fmt: skip

MAX_PROGRAMS, MAX_BYTES = 4096, 16 << 20  # of a trace: the interpreter takes milliseconds a step
COLAB = "To run it, open this notebook in Colab with a T4 GPU."
NEEDS = {
    "triton": "Triton, which is made for Linux only",
    "nvrtc": "NVRTC, NVIDIA's compiler library, which is not installed here",
    "gpu": "an NVIDIA GPU that Triton can use",
}


def has(need: str) -> bool:
    """Whether this machine has "triton", "nvrtc" or a "gpu"."""
    if need not in NEEDS:
        raise ValueError(f"A cell can need {', '.join(map(repr, NEEDS))}; not {need!r}.")
    if need == "nvrtc":
        from kestrel.lessons.gpu.cuda_c import has_nvrtc

        return has_nvrtc()
    if need == "gpu":
        return gpu_obstacle() is None
    return HAS_TRITON


def available(*needs: str) -> bool:
    """Whether this machine has "triton", "nvrtc" or a "gpu". If not, it says what was skipped."""
    missing = [need for need in needs if not has(need)]
    if missing:
        from IPython.display import Markdown, display

        display(Markdown(f"*Skipped the part that needs {NEEDS[missing[0]]}. {COLAB}*"))
    return not missing


def describe() -> None:
    """Say which of the three lessons this machine gets."""
    if has("gpu"):
        print(f"Triton {triton.__version__}, and a GPU: {torch.cuda.get_device_name()}.")
    elif HAS_TRITON:
        print(f"Triton {triton.__version__}, no GPU: kernels are traced and compiled, not timed.")
    else:
        print(f"No Triton here. The NumPy models run, and the rest is skipped.\n{COLAB}")
    if torch.cuda.is_available() and (obstacle := gpu_obstacle()):
        print(f"This machine's GPU cannot be used. {obstacle}")
    print("The cells that need a GPU have not yet been tried on one.")


def trace(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> Trace:
    """Do `kernel[grid](*arguments, **constants)` in the interpreter, and return its accesses."""
    source = _source(kernel)
    if not (isinstance(grid, tuple) and 1 <= len(grid) <= 3):
        raise ValueError(f"The grid is a tuple of one to three sizes, such as (4,); not {grid!r}.")
    if math.prod(grid) > MAX_PROGRAMS:
        raise ValueError(f"A trace takes at most {MAX_PROGRAMS} programs. Use a smaller input.")
    if any(isinstance(value, torch.Tensor) for value in constants.values()):
        raise ValueError("Pass tensors by position, not by name.")
    arrays = {id(a): _to_numpy(a) for a in arguments if isinstance(a, torch.Tensor)}
    sent = [arrays.get(id(argument), argument) for argument in arguments]
    job = "kestrel.lessons.gpu.tracing:interpret"
    accesses, (_, *after) = worker(True).call(job, source, grid, *sent, **constants)
    for argument, array in zip(arguments, after, strict=True):
        if isinstance(argument, torch.Tensor):
            argument.detach().copy_(torch.from_numpy(array))
    return accesses


def report(kernel: Any, card: Card, *arguments: Any, **constants: Any) -> "Report":
    """Compile `kernel[grid](*arguments, **constants)` for `card`, which need not be here."""
    source = _source(kernel)
    from kestrel.lessons.gpu.report import as_argument

    named = {name: as_argument(value) for name, value in constants.items()}
    job = "kestrel.lessons.gpu.report:compile_report"
    return worker(False).call(job, source, card.arch, *map(as_argument, arguments), **named)[0]


@dataclass(frozen=True)
class _Source:
    text: str  # of a module that defines `kernel`


def calling(kernel: Any, **functions: Any) -> Any:
    """For `trace` or `report`: `kernel`, but calling each of `functions` in place of that name."""
    text = _source(kernel)
    for name, function in functions.items():
        given = f"given_{name}"  # the function's own module may use the name too
        text = re.sub(rf"\b{name}(?=\()", given, text) + _source(function, given)
    return _Source(text)


def cuda_source(name: str) -> "Markdown":
    """One kernel of the book's CUDA C, with the comment and the declarations above it."""
    from IPython.display import Markdown

    from kestrel.lessons.gpu.cuda_c import MEMORIES

    kernels = MEMORIES.read_text("utf-8").partition("\n\n")[2].split("\n}\n")
    [code] = [code.strip() for code in kernels if f" {name}(" in code]
    return Markdown(f"`kestrel/lessons/gpu/{MEMORIES.name}`:\n\n````cuda\n{code}\n}}\n````")


def _source(kernel: Any, name: str = "kernel") -> str:
    if isinstance(kernel, _Source):
        return kernel.text
    if not HAS_TRITON:
        raise ValueError(f"This needs {NEEDS['triton']}. {COLAB}")
    if not hasattr(kernel, "arg_names"):
        raise KernelError("It is not a Triton kernel. Put `@triton.jit` above its `def`.")
    return standalone(kernel, name)


def _to_numpy(tensor: torch.Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        raise ValueError("The interpreter gets bfloat16 wrong. Trace in float16 or float32.")
    if not tensor.is_contiguous():
        raise ValueError("A kernel sees memory, not strides. Pass `tensor.contiguous()`.")
    if tensor.nbytes > MAX_BYTES:
        raise ValueError(f"A trace takes tensors of up to {MAX_BYTES >> 20} MiB. Use less.")
    return tensor.detach().cpu().numpy()
