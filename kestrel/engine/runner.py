"""Own the KV memory, and run the model on what the scheduler chose (day 22)."""

from collections.abc import Callable

import numpy as np

from kestrel.engine.request import Request
from kestrel.engine.scheduler import Work
from kestrel.engine.scoring import score_prompt
from kestrel.engine.span import joined, next_span
from kestrel.kernels.interface import Array, Span, block_bytes, make_batch
from kestrel.model.llama import Llama


class Runner:
    """Turns the scheduler's plan into one pass of the model."""

    make_batch = staticmethod(make_batch)
    next_span = staticmethod(next_span)

    def __init__(self, model: Llama, num_blocks: int, block_size: int) -> None:
        self.model, self.kernels, self.block_size = model, model.kernels, block_size
        self.spare_block = num_blocks  # one more than the pool knows of, for rows that are padding
        self.kv = self.kernels.new_kv(model.config.kv_shape(num_blocks + 1, block_size))
        self.layers = list(self.kv)
        self.block_bytes = block_bytes(self.kernels, model.config.kv_shape(1, block_size))

    def run(self, work: Work) -> tuple[list[Request], Array]:
        """Return the requests that have caught up, and a row of logits for each."""
        ready, spans = [], []
        # Single tokens go first, because a GPU has a kernel of its own for them.
        for request, count in sorted(work, key=lambda item: item[1] > 1):
            # This is 0, unless the request wants the log-probabilities of its prompt.
            done = score_prompt(request, count, self.forward, self.model.max_seqs)
            start, table = request.computed + done, request.block_table
            spans.append(self.next_span(request.tokens, start, count - done, table))
            if spans[-1].wants_logits:
                ready.append(request)
        return ready, self.forward(spans)

    def forward(self, spans: list[Span]) -> Array:
        """A row of logits for each span that wants one."""
        batch = joined(self.make_batch(spans, self.block_size), spans).map(self.kernels.upload)
        return self.model.forward(batch, self.layers)

    def copy_block(self, block: int) -> Callable[[], np.ndarray]:
        return self.kernels.copy_block(self.kv, block)

    def fill_block(self, block: int, data: np.ndarray) -> None:
        self.kernels.fill_block(self.kv, block, data)

    def flush(self) -> None:
        """Wait for any work that goes on after `run` has returned. Here there is none."""

    def close(self) -> None:
        """Stop whatever was started: a process, a thread. Memory goes with the runner itself."""

    def stats(self) -> dict[str, int]:
        """Counts to add to `LLM.stats`."""
        return {}
