"""The forward pass of a model whose layers mix tokens in more than one way (appendix 35).

A layer is Llama's, but for its *mixer*: the part that looks at other tokens.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kestrel.base.rounding import round_up
from kestrel.hybrid.config import FULL, HybridConfig
from kestrel.kernels.floats import stack, to_float32
from kestrel.kernels.interface import Array, Batch, Kernels, Matrix
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.rope import frequencies
from kestrel.model.weights import _load_tables

ANGLES_AT_ONCE = 1024  # positions


class Step(NamedTuple):
    batch: Batch
    kv: Sequence[Array]  # of each full-attention layer
    state: Any  # a WindowBatch or a StateBatch


Mixer = Callable[[Array, Step], Array]  # from normalised rows, to the input of `Layer.output`


@dataclass(frozen=True)
class Layer:
    mixer_norm: Array
    mixer: Mixer
    output: Matrix
    mlp_norm: Array
    gate_up: Matrix
    down: Matrix
    update_norms: Sequence[Array] = ()  # Gemma 3 also normalises what each half adds


class Angles:
    """RoPE's table, filled as positions are reached: a whole one can take hundreds of megabytes."""

    def __init__(self, kernels: Kernels, speeds: np.ndarray, max_len: int) -> None:
        self.kernels, self.speeds, self.filled = kernels, speeds, 0
        self.table = kernels.buffer(round_up(max_len, ANGLES_AT_ONCE), 2 * len(speeds), wide=True)

    def cover(self, length: int) -> None:
        while self.filled < length:
            start, end = self.filled, self.filled + ANGLES_AT_ONCE
            angles = np.outer(np.arange(start, end, dtype=np.float32), self.speeds)
            wide = angles.astype(np.float64)  # as in `rope_table`
            rows = np.concatenate([np.cos(wide), np.sin(wide)], axis=1, dtype=np.float32)
            self.table[start:end], self.filled = self.kernels.upload(rows), end


class Attention:
    """The mixer of a full-attention layer, or of a window layer."""

    def __init__(
        self, model: "HybridModel", index: int, qkv: Sequence[np.ndarray],
        norms: Sequence[np.ndarray], angles: Angles, gate: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        """`norms` has the scales of a query head and of a key head, or nothing."""
        c, self.kernels, self.hybrid_kernels = model.config, model.kernels, model.hybrid_kernels
        self.config, self.angles = c, angles.table
        self.is_full = c.kinds[index] == FULL
        self.place = c.kinds[:index].count(c.kinds[index])  # among the layers of its kind
        self.qkv = model.pack("qkv", *qkv)
        self.gate = None if gate is None else model.pack("output", gate)
        counts = c.num_heads, c.num_kv_heads
        scales = [np.tile(each, (count, 1)) for each, count in zip(norms, counts, strict=False)]
        self.head_norm = self.kernels.upload(stack(scales)) if scales else None
        is_partial = self.angles.shape[1] < c.head_dim
        self.rope = self.hybrid_kernels.partial_rope if is_partial else self.kernels.rope
        self.heads = model.buffer("heads", sum(map(len, qkv)))
        self.mixed, self.gates = (model.buffer(name, len(qkv[0])) for name in ("mixed", "gates"))

    def __call__(self, x: Array, step: Step) -> Array:
        c, k, batch, tokens = self.config, self.kernels, step.batch, len(x)
        qkv, mixed = self.heads[:tokens], self.mixed[:tokens]
        heads, out = qkv.reshape(tokens, -1, c.head_dim), mixed.reshape(tokens, -1, c.head_dim)
        k.matmul(x, self.qkv, qkv)
        if self.head_norm is not None:
            k.norm_heads(heads, self.head_norm, c.norm_eps)
        self.rope(heads, c.num_heads + c.num_kv_heads, batch.positions, self.angles)
        if self.is_full:
            self.hybrid_kernels.plain.write_kv(heads, batch.slots, step.kv[self.place])
            self.hybrid_kernels.plain.attention(heads, step.kv[self.place], batch, out)
        else:
            cache = step.state.layers[self.place]
            self.hybrid_kernels.window_attention(heads, cache, c.window, step.state.batch, out)
        if self.gate is not None:
            k.matmul(x, self.gate, self.gates[:tokens])
            self.hybrid_kernels.sigmoid_gate(mixed, self.gates[:tokens])
        return mixed


class HybridModel:
    """Weights, and every buffer that a step needs. A family says how to load a layer."""

    runs: tuple[str, ...]  # the hybrid kernels that it needs
    final_norm_name = "model.norm.weight"
    norm_offset = 0  # Gemma 3 and Qwen3.5 store a norm's scale less 1

    def __init__(
        self, checkpoint: Checkpoint, kernels: Kernels, hybrid_kernels: Any, max_len: int,
        max_tokens: int, max_seqs: int,
    ) -> None:  # fmt: skip
        assert isinstance(checkpoint.config, HybridConfig)
        self.config: Any = checkpoint.config
        self.checkpoint, self.kernels, self.hybrid_kernels = checkpoint, kernels, hybrid_kernels
        self.max_len, self.max_tokens, self.max_seqs = max_len, max_tokens, max_seqs
        self.state_size = 0  # float32s in a slot: each recurrent layer adds its own
        self._buffers: dict[tuple[str, int], Array] = {}
        self._angles: dict[tuple[float, float, int], Angles] = {}
        hybrid_kernels.warm_up(self.runs)
        self._plan({})
        self.embedding, self.head = _load_tables(checkpoint, kernels)
        self.layers = [self.load_layer(index) for index in range(self.config.num_layers)]
        hidden, mlp = self.config.hidden_size, self.config.mlp_size
        self.final_norm = self._scale(checkpoint.read(self.final_norm_name, hidden))
        checkpoint.refuse_unread()
        self.residual, self.update = (kernels.buffer(max_tokens, hidden, wide=True) for _ in "ru")
        self.normed = self.buffer("normed", hidden)
        self.gate_up, self.gated = self.buffer("gate_up", 2 * mlp), self.buffer("gated", mlp)
        self.last_residual = kernels.buffer(max_seqs, hidden, wide=True)
        self.logits = kernels.buffer(max_seqs, self.config.vocab_size, wide=True)

    def forward(self, batch: Batch, kv: Sequence[Array], state: Any, length: int) -> Array:
        """As `Llama.forward`. No position in the batch is as high as `length`."""
        k, eps, step = self.kernels, self.config.norm_eps, Step(batch, kv, state)
        rows, logits = len(batch.token_ids), self.logits[: len(batch.logit_rows)]
        for angles in self._angles.values():
            angles.cover(length)
        residual, normed, pending = self.residual[:rows], self.normed[:rows], None
        self.embed(batch.token_ids, residual)
        for layer in self.layers:
            k.rms_norm(residual, pending, layer.mixer_norm, eps, normed)
            mixed = layer.mixer(normed, step)
            if layer is self.layers[-1]:  # all the state is written: only logits are left to make
                if not (rows := len(logits)):
                    return logits
                residual, mixed = self._narrow(residual, mixed, batch.logit_rows)
            pending = self._second_half(layer, residual, mixed)
        k.rms_norm(residual, pending, self.final_norm, eps, self.normed[:rows])
        k.matmul(self.normed[:rows], self.head, logits)
        return logits

    def embed(self, token_ids: Array, out: Array) -> None:
        self.kernels.embed(self.embedding, token_ids, out)

    def activate(self, gate_up: Array, out: Array) -> None:
        self.kernels.swiglu(gate_up, out)

    def _second_half(self, layer: Layer, residual: Array, mixed: Array) -> Array:
        """Add the mixer's output to the stream, and return the MLP's."""
        k, eps, rows = self.kernels, self.config.norm_eps, len(mixed)
        update, normed = self.update[:rows], self.normed[:rows]
        gate_up, gated = self.gate_up[:rows], self.gated[:rows]
        k.matmul(mixed, layer.output, update)
        if layer.update_norms:
            k.rms_norm(update, None, layer.update_norms[0], eps, update)
        k.rms_norm(residual, update, layer.mlp_norm, eps, normed)
        k.matmul(normed, layer.gate_up, gate_up)
        self.activate(gate_up, gated)
        k.matmul(gated, layer.down, update)
        if layer.update_norms:
            k.rms_norm(update, None, layer.update_norms[1], eps, update)
        return update

    def _narrow(self, residual: Array, mixed: Array, rows: Array) -> tuple[Array, Array]:
        narrow = self.last_residual[: len(rows)], self.buffer("last", mixed.shape[1])[: len(rows)]
        self.kernels.take_rows(residual, rows, narrow[0])
        self.kernels.take_rows(mixed, rows, narrow[1])
        return narrow

    # The rest is for loading.

    def load_layer(self, index: int) -> Layer:
        raise NotImplementedError

    def read(self, index: int, name: str, *shape: int) -> np.ndarray:
        return self.checkpoint.read(f"model.layers.{index}.{name}", *shape)

    def norm(self, index: int, name: str) -> Array:
        return self._scale(self.read(index, f"{name}.weight", self.config.hidden_size))

    def head_norms(self, index: int, name: str) -> list[np.ndarray]:
        """`name` has a place for q or k."""
        each = (f"self_attn.{name.format(x)}.weight" for x in "qk")
        return [
            to_float32(self.read(index, n, self.config.head_dim)) + self.norm_offset for n in each
        ]

    def projections(self, index: int, queries: int = 1) -> list[np.ndarray]:
        """The matrices of the queries, keys and values. The first may hold more than queries."""
        c = self.config
        heads = {"q": queries * c.num_heads, "k": c.num_kv_heads, "v": c.num_kv_heads}
        names = {f"self_attn.{x}_proj.weight": count * c.head_dim for x, count in heads.items()}
        return [self.read(index, name, rows, c.hidden_size) for name, rows in names.items()]

    def output(self, index: int, name: str, inputs: int) -> Matrix:
        return self.pack(
            "output", self.read(index, f"{name}.weight", self.config.hidden_size, inputs)
        )

    def mlp(
        self, index: int, names: Sequence[str] = ("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")
    ) -> tuple[Matrix, Matrix]:
        hidden, size = self.config.hidden_size, self.config.mlp_size
        gate, up = (self.read(index, f"{name}.weight", size, hidden) for name in names[:2])
        down = self.read(index, f"{names[2]}.weight", hidden, size)
        return self.pack("gate_up", gate, up), self.pack("down", down)

    def pack(self, role: str, *matrices: np.ndarray) -> Matrix:
        """Stack matrices. A quantised set gives them the bits of Llama's matrix of that role."""
        weight = stack(matrices) if len(matrices) > 1 else matrices[0]
        self._plan({role: weight.shape})
        return self.kernels.pack(weight)

    def buffer(self, name: str, columns: int) -> Array:
        """A row for each token. Layers that ask alike get the same one."""
        if (name, columns) not in self._buffers:
            self._buffers[name, columns] = self.kernels.buffer(self.max_tokens, columns)
        return self._buffers[name, columns]

    def angles(self, theta: float, slower: float = 1, dimensions: int = 0) -> Angles:
        if (key := (theta, slower, dimensions)) not in self._angles:
            turned = dimensions or self.config.head_dim
            speeds = frequencies(replace(self.config, rope_theta=theta, head_dim=turned)) / slower
            self._angles[key] = Angles(self.kernels, speeds, self.max_len)
        return self._angles[key]

    def add_state(self, size: int) -> int:
        """Make room in every slot, and return where. Each stretch starts on a cache line."""
        at, self.state_size = self.state_size, self.state_size + round_up(size, 16)
        return at

    def _scale(self, stored: np.ndarray) -> Array:
        return self.kernels.upload(to_float32(stored) + self.norm_offset)

    def _plan(self, shapes: dict[str, Any]) -> None:
        if hasattr(self.kernels, "plan_for"):
            self.kernels.plan_for(self.config.matrix_shapes() | shapes)
