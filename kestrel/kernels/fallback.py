"""A GPU's kernel set, with the reference in place of some of its kernels (day 21)."""

from collections.abc import Collection
from typing import Any

from kestrel.kernels.interface import Kernels
from kestrel.kernels.reference import ReferenceKernels

PACKED = {"pack", "embed", "matmul"}  # in a quantised set, these share a layout of their own


class FallbackKernels:
    """Its bits are not the set's, so it has a `numerics` id, and so blocks, of its own."""

    def __init__(self, kernels: Kernels, replaced: Collection[str]) -> None:
        self.kernels, self.replaced = kernels, set(replaced)
        self.reference = ReferenceKernels(kernels.dtype, kernels.device)
        if hasattr(kernels, "quantization") and self.replaced & PACKED:
            self.replaced |= PACKED
        version = self.reference.numerics.partition("/")[0]
        self.numerics = f"{kernels.numerics}/{version}-for-{'+'.join(sorted(self.replaced))}"

    def __getattr__(self, name: str) -> Any:
        return getattr(self.reference if name in self.replaced else self.kernels, name)
