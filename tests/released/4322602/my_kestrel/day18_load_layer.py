from kestrel.model.checkpoint import Checkpoint
from kestrel.kernels.interface import Kernels
from kestrel.model.weights import Layer
import torch
from kestrel.kernels.interface import Array


def upload_scale(kernels: Kernels, scale: torch.Tensor) -> Array:
    return kernels.upload(scale.to(torch.float32, copy=True).numpy())


def load_layer(checkpoint: Checkpoint, kernels: Kernels, index: int) -> Layer:
    """Take every tensor of one layer, and hand each to the kernel set."""

    def take(name: str, *shape: int) -> torch.Tensor:
        return checkpoint.take(f"model.layers.{index}.{name}.weight", *shape)

    c = checkpoint.config
    heads = {"q": c.num_heads, "k": c.num_kv_heads, "v": c.num_kv_heads}
    qkv = [take(f"self_attn.{x}_proj", heads[x] * c.head_dim, c.hidden_size) for x in "qkv"]
    gate_up = [take(f"mlp.{x}_proj", c.mlp_size, c.hidden_size) for x in ("gate", "up")]
    head_norm = None
    if c.head_norm:
        scales = [take(f"self_attn.{x}_norm", c.head_dim).expand(heads[x], -1) for x in "qk"]
        head_norm = upload_scale(kernels, torch.cat(scales))
    return Layer(
        attention_norm=upload_scale(kernels, take("input_layernorm", c.hidden_size)),
        qkv=kernels.pack(torch.cat(qkv)),
        head_norm=head_norm,
        output=kernels.pack(take("self_attn.o_proj", c.hidden_size, c.num_heads * c.head_dim)),
        mlp_norm=upload_scale(kernels, take("post_attention_layernorm", c.hidden_size)),
        gate_up=kernels.pack(torch.cat(gate_up)),
        down=kernels.pack(take("mlp.down_proj", c.hidden_size, c.mlp_size)),
    )
