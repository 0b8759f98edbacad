"""The runner of a model with two pools of memory (appendix 35)."""

from kestrel.engine.runner import Runner
from kestrel.engine.span import joined
from kestrel.hybrid.config import FULL
from kestrel.hybrid.model import HybridModel
from kestrel.hybrid.slots import Slots
from kestrel.kernels.interface import Array, Span, block_bytes


class HybridRunner(Runner):
    """Its blocks have KV for the full-attention layers only."""

    model: HybridModel  # type: ignore[assignment]

    def __init__(self, model: HybridModel, num_blocks: int, block_size: int, slots: Slots) -> None:
        self.model, self.kernels, self.block_size = model, model.kernels, block_size
        self.spare_block, self.slots = num_blocks, slots
        self.kv = self.kernels.new_kv(model.config.shape_of(FULL, num_blocks + 1, block_size))
        self.layers = list(self.kv)
        self.kv_bytes = block_bytes(self.kernels, model.config.shape_of(FULL, 1, block_size))
        self.block_bytes = self.kv_bytes or slots.kind.slot_bytes  # of what a store calls a block
        slots.kind.allocate(slots.pool.num_blocks)

    def forward(self, spans: list[Span]) -> Array:
        batch = joined(self.make_batch(spans, self.block_size), spans)
        state = self.slots.kind.describe(batch, spans, list(map(self.slots.table_of, spans)))
        length = max(span.start + len(span.token_ids) for span in spans)
        return self.model.forward(batch.map(self.kernels.upload), self.layers, state, length)
