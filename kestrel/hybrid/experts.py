"""Qwen3-MoE: a layer has many small MLPs, and a token goes through a few of them (appendix 35).

Attention is Qwen3's, so the cache needs nothing new. A step takes the experts one at a time, each
with the rows that chose it. An expert that no row chose is not read. A row's results are added in
the order of its experts' numbers, which no other row can change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from kestrel.kernels.cpu.turns import TakingTurns
from kestrel.kernels.floats import stack
from kestrel.kernels.interface import Array, Kernels, Matrix
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.config import Experts, ModelConfig
from kestrel.model.llama import Buffers, Llama
from kestrel.model.weights import Layer, load_layer, upload_scale


class Routing(Protocol):
    """What experts need beyond a kernel set."""

    def pack(self, router: np.ndarray) -> Matrix:
        """Keep a router in floats: a small error in a score can choose another expert."""

    def route(self, x: Array, router: Matrix) -> list[tuple[int, Array, Array]]:
        """Each expert in use, the rows that chose it, and their weights. Both orders rise."""

    def gather(self, x: Array, rows: Array, out: Array) -> None:
        """out = x[rows]"""

    def add(self, x: Array, rows: Array, weights: Array, out: Array) -> None:
        """out[rows] += weights * x"""


@dataclass(frozen=True)
class ExpertLayer(Layer):
    """Here `gate_up` and `down` are tuples, with a matrix for each expert."""

    router: Matrix


class MixtureOfExperts(Llama):
    """Llama's forward pass, with experts in the place of some layers' MLP."""

    def __init__(
        self, checkpoint: Checkpoint, kernels: Kernels, max_len: int, max_tokens: int, max_seqs: int
    ) -> None:
        c = checkpoint.config
        assert c.experts
        self.experts, self.routing = c.experts, routing_for(kernels, c.experts, max_tokens)
        super().__init__(checkpoint, kernels, max_len, max_tokens, max_seqs)
        # One expert's activations. They are used again for the next, so they stay in the cache.
        self.gathered = kernels.buffer(max_tokens, c.hidden_size)
        self.gate_up = kernels.buffer(max_tokens, 2 * c.experts.mlp_size)
        self.gated = kernels.buffer(max_tokens, c.experts.mlp_size)
        self.result = kernels.buffer(max_tokens, c.hidden_size, wide=True)

    def load_layer(self, checkpoint: Checkpoint, kernels: Kernels, index: int) -> Layer:
        def read(name: str, *shape: int) -> np.ndarray:
            return checkpoint.read(f"model.layers.{index}.{name}.weight", *shape)

        c, sparse = checkpoint.config, index in self.experts.layers
        if hasattr(kernels, "plan_for"):  # an expert's matrices get as many bits as an MLP's
            mlp_size = self.experts.mlp_size if sparse else c.mlp_size
            kernels.plan_for(replace(c, mlp_size=mlp_size).matrix_shapes())
        if not sparse:
            return load_layer(checkpoint, kernels, index)
        heads = {"q": c.num_heads, "k": c.num_kv_heads, "v": c.num_kv_heads}
        qkv = [read(f"self_attn.{x}_proj", heads[x] * c.head_dim, c.hidden_size) for x in "qkv"]
        scales = [np.tile(read(f"self_attn.{x}_norm", c.head_dim), (heads[x], 1)) for x in "qk"]
        matrices = read_experts(checkpoint, self.experts, index)
        gate_up, down = zip(*(map(kernels.pack, pair) for pair in matrices), strict=True)
        return ExpertLayer(
            router=self.routing.pack(read("mlp.gate", self.experts.total, c.hidden_size)),
            gate_up=gate_up,
            down=down,
            qkv=kernels.pack(stack(qkv)),
            head_norm=upload_scale(kernels, stack(scales)),
            output=kernels.pack(read("self_attn.o_proj", c.hidden_size, c.num_heads * c.head_dim)),
            attention_norm=upload_scale(kernels, read("input_layernorm", c.hidden_size)),
            mlp_norm=upload_scale(kernels, read("post_attention_layernorm", c.hidden_size)),
        )

    def mlp_half(self, layer: Layer, b: Buffers) -> None:
        if not isinstance(layer, ExpertLayer):
            return super().mlp_half(layer, b)
        k, routing = self.kernels, self.routing
        k.matmul(b.mixed, layer.output, b.update)
        k.rms_norm(b.residual, b.update, layer.mlp_norm, self.config.norm_eps, b.normed)
        b.update[:] = 0
        for expert, rows, weights in routing.route(b.normed, layer.router):
            x, count = b.normed, len(rows)
            if count < len(x):  # never in one stream's decode
                routing.gather(b.normed, rows, x := self.gathered[:count])
            gate_up, gated, result = self.gate_up[:count], self.gated[:count], self.result[:count]
            k.matmul(x, layer.gate_up[expert], gate_up)
            k.swiglu(gate_up, gated)
            k.matmul(gated, layer.down[expert], result)
            routing.add(result, rows, weights, b.update)


def model_class(config: ModelConfig, kernels: Kernels, given: type[Llama] = Llama) -> type[Llama]:
    """The class that runs this model: `given`, unless the model has experts."""
    if not config.experts or (isinstance(given, type) and issubclass(given, MixtureOfExperts)):
        return given
    if given is not Llama:
        raise ValueError("Your own model in `parts` does not work with experts. Leave it out.")
    if kernels.numerics.startswith("wasm"):
        raise ValueError("The browser's kernels do not work with a model that has experts.")
    return MixtureOfExperts


def read_experts(
    checkpoint: Checkpoint, experts: Experts, layer: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each expert's `gate_up` and `down`.

    Published folders have three tensors for each expert. transformers 5 can also save them as it
    holds them in memory, in two tensors for a whole layer.
    """
    at, size = f"model.layers.{layer}.mlp.experts", experts.mlp_size
    hidden, read = checkpoint.config.hidden_size, checkpoint.read
    if f"{at}.gate_up_proj" in checkpoint.unread:
        gate_up = read(f"{at}.gate_up_proj", experts.total, 2 * size, hidden)
        yield from zip(gate_up, read(f"{at}.down_proj", experts.total, hidden, size), strict=True)
        return
    for expert in range(experts.total):
        halves = [read(f"{at}.{expert}.{x}_proj.weight", size, hidden) for x in ("gate", "up")]
        yield stack(halves), read(f"{at}.{expert}.down_proj.weight", hidden, size)


def routing_for(kernels: Kernels, experts: Experts, max_tokens: int) -> Routing:
    """The routing that works on this set's arrays. Each is imported only if it is used."""
    if not isinstance(kernels.buffer(1, 1), np.ndarray):
        from kestrel.hybrid.routing_torch import TorchRouting

        return TorchRouting(experts, kernels)
    from kestrel.hybrid.routing_cpu import CpuRouting

    routing: Any = CpuRouting(experts, max_tokens)
    return TakingTurns(routing) if isinstance(kernels, TakingTurns) else routing
