"""Weights as NumPy arrays. NumPy has no bf16, so an array of uint16 holds it (day 18)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

if TYPE_CHECKING:
    from torch import Tensor


def dtype_name(dtype: Any) -> str:
    """Such as "bfloat16", from that name, from PyTorch's dtype or from an array's."""
    return str(dtype).removeprefix("torch.").replace("uint16", "bfloat16")


def to_float32(values: ndarray) -> ndarray:
    """A copy. A bf16 is the top half of a float32."""
    if values.dtype == np.uint16:
        return np.left_shift(values, 16, dtype=np.uint32, order="C").view(np.float32)
    return values.astype(np.float32, order="C")


def to_bfloat16(values: ndarray) -> ndarray:
    """Round to the nearest, and ties to even."""
    if values.dtype == np.uint16:
        return values
    bits = to_float32(values).view(np.uint32)
    bits[np.isnan(values)] = 0x7FC00000  # rounding could carry another NaN over into a number
    bits += 0x7FFF + (bits >> 16 & 1)
    return (bits >> 16).astype(np.uint16)


def stack(arrays: Sequence[ndarray]) -> ndarray:
    """The rows of each array under those of the one before, even if their dtypes differ."""
    alike = len({array.dtype for array in arrays}) == 1
    return np.concatenate(arrays if alike else [to_float32(array) for array in arrays])


def as_array(weight: "ndarray | Tensor") -> ndarray:
    """The same memory, for NumPy."""
    if isinstance(weight, ndarray):
        return weight
    import torch

    return (weight.view(torch.uint16) if weight.dtype == torch.bfloat16 else weight).numpy()


def as_tensor(weight: "ndarray | Tensor") -> "Tensor":
    """The same memory, for PyTorch."""
    import torch

    tensor = torch.as_tensor(weight)
    return tensor.view(torch.bfloat16) if tensor.dtype == torch.uint16 else tensor
