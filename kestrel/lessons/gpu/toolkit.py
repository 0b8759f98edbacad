"""Triton, or where it has no wheel a stand-in, with which kernels can still be read (day 12)."""

from types import SimpleNamespace

from kestrel.base.rounding import cdiv

try:
    import triton
    import triton.language as tl
    from triton.language import constexpr, tensor

    HAS_TRITON = True
except ImportError:
    HAS_TRITON = False
    constexpr = tensor = object
    tl = SimpleNamespace(constexpr=constexpr, tensor=tensor)
    triton = SimpleNamespace(jit=lambda function: function, cdiv=cdiv)

__all__ = ["HAS_TRITON", "constexpr", "tensor", "tl", "triton"]
