"""Replay a decode step as one CUDA graph, in place of hundreds of launches (day 29).

A graph records addresses and grid sizes, not values. So each step's inputs are copied into the
same buffers, and its batch is padded up to one of a few recorded sizes. This is tested on a
stand-in for a card, and has not been run on a real one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from kestrel.base._lazy import export
from kestrel.base.rounding import cdiv
from kestrel.engine.padding import graph_sizes, pad_to_graph
from kestrel.engine.runner import Runner
from kestrel.kernels.interface import Array, Batch, Span, make_batch
from kestrel.model.llama import Llama

Step = Callable[[], object]
Pad = Callable[[list[Span], Sequence[int], int], list[Span] | None]


def __getattr__(name: str) -> Any:
    """`CudaGraphs` is imported on first use, because it needs PyTorch."""
    return export("kestrel", {"CudaGraphs": "kernels.triton.graphs"}, name)


class GraphRunner(Runner):
    """A runner that replays a recording for each decode step."""

    def __init__(
        self,
        model: Llama,
        num_blocks: int,
        block_size: int,
        record: Callable[[Step], Step] | None = None,
        pad: Pad = pad_to_graph,
    ) -> None:
        if model.config.experts:
            raise ValueError("A CUDA graph cannot record a choice of experts. Use `Runner`.")
        super().__init__(model, num_blocks, block_size)
        self.sizes, self.pad = graph_sizes(model.max_seqs), pad
        widest = Span([0], 0, [self.spare_block] * cdiv(model.max_len, block_size), True)
        self.inputs = make_batch([widest] * model.max_seqs, block_size).map(self.kernels.upload)
        if record is None:
            from kestrel.kernels.triton.graphs import CudaGraphs

            record = CudaGraphs()
        self.replays = {
            size: record(partial(model.forward, self._first(size), self.layers))
            for size in reversed(self.sizes)  # largest first, so that the rest fit in its scratch
        }

    def _first(self, size: int) -> Batch:
        """A batch made of views of the first rows of the fixed inputs."""
        views = self.inputs.map(lambda array: array[:size])
        return replace(views, starts=self.inputs.starts[: size + 1], singles=size)

    def forward(self, spans: list[Span]) -> Array:
        padded = self.pad(list(spans), self.sizes, self.spare_block)
        if padded is None:
            return super().forward(spans)
        batch = make_batch(padded, self.block_size)
        for name in ("token_ids", "positions", "slots", "block_tables"):  # the rest never change
            values = getattr(batch, name)
            corner = tuple(slice(extent) for extent in values.shape)
            getattr(self.inputs, name)[corner] = self.kernels.upload(values)
        self.replays[len(padded)]()
        return self.model.logits[: len(spans)]
