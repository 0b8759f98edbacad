from torch import Tensor
import torch


def apply_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Dimension i of a head pairs with i + head_dim / 2. `cos` and `sin` have one entry a pair."""
    a, b = x.chunk(2, dim=-1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], dim=-1)


rotate_pairs = apply_rope
