from kestrel.model.weights import Layer
from kestrel.model.llama import Buffers
from kestrel.kernels.interface import Array
from kestrel.kernels.interface import Batch


def attention_half(
    self, layer: Layer, b: Buffers, pending: Array | None, batch: Batch, cache: Array
) -> None:
    """Add `pending` to the stream, store the KV, and leave attention's result in `b.mixed`."""
    c, k, tokens = self.config, self.kernels, len(batch.token_ids)
    heads = b.qkv.reshape(tokens, -1, c.head_dim)
    k.rms_norm(b.residual, pending, layer.attention_norm, c.norm_eps, b.normed)
    k.matmul(b.normed, layer.qkv, b.qkv)
    if layer.head_norm is not None:
        k.norm_heads(heads, layer.head_norm, c.norm_eps)
    k.rope(heads, c.num_heads + c.num_kv_heads, batch.positions, self.angles)
    k.write_kv(heads, batch.slots, cache)
    k.attention(heads, cache, batch, b.mixed.reshape(tokens, -1, c.head_dim))
