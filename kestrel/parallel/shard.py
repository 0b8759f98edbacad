"""One process's share of a checkpoint: some of the heads, and some of the MLP (appendix 31)."""

import os
from dataclasses import replace

import numpy as np

from kestrel.model.checkpoint import Checkpoint
from kestrel.model.config import ModelConfig, read_config
from kestrel.model.hub import locate

OUTPUTS, INPUTS = 0, 1  # a checkpoint's matrices are [outputs, inputs]
CUTS = {
    **dict.fromkeys(("q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"), OUTPUTS),
    **dict.fromkeys(("o_proj", "down_proj"), INPUTS),
}


def sizes_that_fit(config: ModelConfig) -> list[int]:
    """A KV head stays with the query heads that read it, so KV heads are what is dealt out."""
    return [size for size in range(1, config.num_kv_heads + 1) if config.num_kv_heads % size == 0]


class Shard(Checkpoint):
    """It looks like a narrower model, so the forward pass runs it as it would any other."""

    def __init__(
        self, model: str | os.PathLike[str], rank: int, size: int, revision: str | None = None
    ) -> None:
        settings = locate(model, weights=False, revision=revision)  # before a long download
        self.whole = whole = read_config(settings)
        if whole.experts:
            raise ValueError("tensor_parallel_size above 1 does not work with experts.")
        if size not in sizes_that_fit(whole):
            raise ValueError(
                f"tensor_parallel_size is {size}, which does not divide this model's "
                f"{whole.num_heads} query heads and {whole.num_kv_heads} KV heads. "
                f"Sizes that do: {', '.join(map(str, sizes_that_fit(whole)))}."
            )
        super().__init__(model, revision)
        self.rank, self.size = rank, size
        self.config = replace(
            whole,
            num_heads=whole.num_heads // size,
            num_kv_heads=whole.num_kv_heads // size,
            mlp_size=whole.mlp_size // size + (rank < whole.mlp_size % size),  # as `array_split`
        )

    def read(self, name: str, *shape: int) -> np.ndarray:
        axis = CUTS.get(name.split(".")[-2])
        if axis is None:  # embeddings and norms: every process has all of them
            return super().read(name, *shape)
        whole = list(shape)
        whole[axis] = self.whole.mlp_size if ".mlp." in name else shape[axis] * self.size
        return np.array_split(super().read(name, *whole), self.size, axis)[self.rank].copy()
