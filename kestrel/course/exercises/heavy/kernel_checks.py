"""What the checks of Triton kernels share. A kernel is traced and compiled, and never timed."""

from typing import TYPE_CHECKING, Any

import torch

from kestrel.course.checking.exercise import Wrong
from kestrel.course.labs.gpu_lab import COLAB, NEEDS, KernelError, report, trace
from kestrel.lessons.gpu.cards import T4
from kestrel.lessons.gpu.sectors import Trace
from kestrel.lessons.gpu.toolkit import HAS_TRITON

if TYPE_CHECKING:
    from kestrel.lessons.gpu.report import Report

NO_TRITON = "" if HAS_TRITON else f"This exercise needs {NEEDS['triton']}. {COLAB}"


def digits(*shape: int) -> torch.Tensor:
    """Seeded whole numbers from 1 to 9, whose sums are exact in any order."""
    return torch.randint(1, 10, shape, generator=torch.Generator().manual_seed(0)).float()


def traced(
    case: str, right: torch.Tensor, hint: str, kernel: Any, grid: tuple[int, ...],
    inputs: list[torch.Tensor], *rest: Any,
) -> Trace:  # fmt: skip
    """Launch `kernel(*inputs, out, *rest)`, and require that `out` comes back as `right`."""
    out = torch.full_like(right, torch.nan)
    try:
        accesses = trace(kernel, grid, *(x.clone() for x in inputs), out, *rest)
    except KernelError as error:
        raise Wrong(f"For {case}: {error}") from None
    if len(bad := (~torch.isclose(out, right, rtol=1e-4, atol=1e-6)).nonzero()):
        at = tuple(bad[0].tolist())
        flat = int(torch.arange(out.numel()).view(out.shape)[at])
        if not any(flat in store.indices for store in accesses.stores):
            raise Wrong(f"For {case}, nothing was stored in out{list(at)}.")
        raise Wrong(f"For {case}, out{list(at)} is {out[at]:.5g}, not {right[at]:.5g}. {hint}")
    return accesses


def compiled(kernel: Any, *arguments: Any, hint: str = "") -> "Report":
    """The interpreter accepts more than the compiler does, so an answer must satisfy both."""
    try:
        return report(kernel, T4, *arguments)
    except KernelError as error:
        raise Wrong(f"It runs in the interpreter, but does not compile. {error}\n{hint}") from None
