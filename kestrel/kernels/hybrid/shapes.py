"""How a recurrent layer's kernels are told about its state and its weights (appendix 35)."""

from typing import NamedTuple

from kestrel.base.rounding import round_up
from kestrel.kernels.interface import Array

STRIP = 32  # columns of a head's matrix that lie together: 128 rows of them fit in L1


class StateBatch(NamedTuple):
    """Row r of a step starts from the state in slot `reads[r]`, and leaves it in `writes[r]`.

    So one step can take a snapshot after any row, and a kernel need not know of sequences.
    """

    states: Array  # float32 [slots, numbers]: each layer has a stretch of a slot's numbers
    reads: Array  # int32 [tokens], always NumPy's
    writes: Array


class DeltaRule(NamedTuple):
    """The sizes and the small weights of one layer of the gated delta rule."""

    key_heads: int
    key_dim: int
    value_dim: int
    rates: Array  # [value heads]: how fast each forgets
    biases: Array  # [value heads], added to the step sizes
    norm: Array  # [value_dim]
    eps: float

    @property
    def state_size(self) -> int:
        return len(self.rates) * self.key_dim * round_up(self.value_dim, STRIP)
