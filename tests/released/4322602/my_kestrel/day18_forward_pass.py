from kestrel.kernels.interface import Batch
from collections.abc import Sequence
from kestrel.kernels.interface import Array


def forward(self, batch: Batch, kv: Sequence[Array]) -> Array:
    """Write the batch's KV into `kv`, and return logits for `batch.logit_rows`.

    The logits are a view of a buffer, which the next call overwrites.
    """
    k, weights = self.kernels, self.weights
    b, logits = self.buffers.first(len(batch.token_ids)), self.logits[: len(batch.logit_rows)]
    k.embed(weights.embedding, batch.token_ids, b.residual)
    pending = None  # what the layer before has yet to add to the residual stream
    for layer, cache in zip(weights.layers, kv, strict=True):
        self.attention_half(layer, b, pending, batch, cache)
        if layer is weights.layers[-1]:  # all the KV is written: only logits are left to make
            if not len(logits):
                return logits
            b = self.narrow(b, batch.logit_rows)
        self.mlp_half(layer, b)
        pending = b.update
    k.rms_norm(b.residual, pending, weights.final_norm, self.config.norm_eps, b.normed)
    k.matmul(b.normed, weights.head, logits)
    return logits


forward_pass = forward
