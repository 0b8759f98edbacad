"""A tiny seeded model for checks, on a kernel set that records each call and refuses misuse."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kestrel.course.checking.exercise import Wrong, attempt, brief
from kestrel.kernels.floats import as_array, as_tensor
from kestrel.kernels.interface import Array, Batch
from kestrel.kernels.reference import ReferenceKernels
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.config import ModelConfig
from kestrel.model.llama import Llama

# No two sizes are equal, so that a mix-up shows. For the same reason eps is large.
LLAMA = ModelConfig(
    vocab_size=23, hidden_size=10, mlp_size=14, num_layers=3, num_heads=4, num_kv_heads=2,
    head_dim=6, max_len=32, norm_eps=0.125, rope_theta=100.0, rope_scaling=None, head_norm=False,
    tied=True,
)  # fmt: skip
QWEN = replace(
    LLAMA, hidden_size=12, mlp_size=9, num_layers=2, num_heads=6, num_kv_heads=1, head_dim=4,
    norm_eps=0.25, head_norm=True, tied=False,
)  # fmt: skip
WIDER_QWEN = replace(
    QWEN, hidden_size=7, mlp_size=11, num_heads=9, num_kv_heads=3, head_dim=8, norm_eps=0.5,
    tied=True,
)  # fmt: skip
MODELS = [  # a name, a config, and whether the kernels' arrays are NumPy's
    ("a tiny Llama", LLAMA, True),
    ("a tiny Qwen3 (head norm, untied output head)", QWEN, True),
    ("a tiny Llama", LLAMA, False),
    ("a tiny Qwen3 of other sizes (3 KV heads, head_dim 8)", WIDER_QWEN, False),
]
MOST_CALLS = 2000


def noise(name: str, *shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))


class TinyCheckpoint(Checkpoint):
    """Random bf16 tensors, held in memory."""

    def __init__(self, c: ModelConfig) -> None:
        self.config, self.folder = c, Path("tiny")
        queries, keys, width = c.num_heads * c.head_dim, c.num_kv_heads * c.head_dim, c.hidden_size
        layer: dict[str, tuple[int, ...]] = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (queries, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, queries),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (c.mlp_size, width),
            "mlp.up_proj": (c.mlp_size, width),
            "mlp.down_proj": (width, c.mlp_size),
        }
        if c.head_norm:
            layer |= {"self_attn.q_norm": (c.head_dim,), "self_attn.k_norm": (c.head_dim,)}
        shapes = {f"model.layers.{i}.{x}": layer[x] for i in range(c.num_layers) for x in layer}
        shapes |= {"model.embed_tokens": (c.vocab_size, width), "model.norm": (width,)}
        if not c.tied:
            shapes["lm_head"] = c.vocab_size, width
        self.tensors = {f"{x}.weight": (noise(x, *shapes[x]) / 2).bfloat16() for x in shapes}
        self.unread = dict.fromkeys(self.tensors, self.folder)

    def read(self, name: str, *shape: int) -> np.ndarray:
        if self.unread.pop(name, None) is None:
            why = "It can be taken only once" if name in self.tensors else "There is none"
            raise Wrong(f"it asked for the tensor {name!r}. {why}.")
        if (real := tuple(self.tensors[name].shape)) != shape:
            raise Wrong(f"it asked for {name} with the sizes {shape}, and they are {real}.")
        return as_array(self.tensors[name].clone())


@dataclass(frozen=True, eq=False)
class Packed:
    """As on a CPU, only the kernels can read a matrix once it is packed."""

    tensor: Tensor

    def __repr__(self) -> str:
        return "a packed matrix"


@dataclass
class Call:
    operation: str
    arguments: tuple[Any, ...]
    result: Tensor | None = None  # a copy of what it wrote


NUMBER, ARRAY = int | float | np.number, np.ndarray | Tensor
# For each parameter: an array's number of dimensions, or else a type.
SIGNATURES: dict[str, dict[str, Any]] = {
    "embed": {"table": Packed, "token_ids": 1, "out": 2},
    "take_rows": {"x": 2, "rows": 1, "out": 2},
    "matmul": {"x": 2, "weight": Packed, "out": 2},
    "rms_norm": {"x": 2, "add": 2, "scale": 1, "eps": NUMBER, "out": 2},
    "norm_heads": {"heads": 3, "scales": 2, "eps": NUMBER},
    "rope": {"heads": 3, "count": int, "positions": 1, "angles": 2},
    "swiglu": {"gate_up": 2, "out": 2},
    "write_kv": {"heads": 3, "slots": 1, "cache": 5},
    "attention": {"heads": 3, "cache": 5, "batch": Batch, "out": 3},
}
BY_TOKEN = "token_ids", "rows", "x", "add", "heads", "positions", "slots", "gate_up", "out"


def as_torch(value: Any) -> Any:
    if isinstance(value, Batch):
        return value.map(as_torch)
    if isinstance(value, Packed):
        return value.tensor
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def overlap(a: Array, b: Array) -> bool:
    return np.may_share_memory(as_torch(a).numpy(), as_torch(b).numpy())


def described(value: Any) -> str:
    return f"an array of shape {list(value.shape)}" if isinstance(value, ARRAY) else brief(value)


class StrictKernels:
    """The reference kernels in float32, on NumPy arrays or on torch tensors.

    It refuses what the reference would forgive and a compiled kernel would get wrong in silence.
    """

    def __init__(self, numpy: bool) -> None:
        self.kind: type = np.ndarray if numpy else Tensor
        self.arrays = "NumPy arrays" if numpy else "torch tensors"
        self.reference = ReferenceKernels(torch.float32)
        self.calls: list[Call] = []
        self.wide: list[Array] = []
        self.may_allocate = True

    def _own(self, tensor: Tensor) -> Array:
        if not self.may_allocate:
            raise Wrong("it asked the kernel set for new memory. A step uses the model's buffers.")
        return tensor.numpy() if self.kind is np.ndarray else tensor

    def pack(self, weight: Array) -> Packed:
        if not isinstance(weight, ARRAY) or weight.ndim != 2:
            raise Wrong(f"`pack` got {described(weight)}. It takes an array of 2 dimensions.")
        return Packed(as_tensor(weight).float().contiguous().clone())

    def upload(self, array: np.ndarray) -> Array:
        if not isinstance(array, np.ndarray) or array.dtype not in (np.float32, np.int32):
            found = f"{type(array).__name__} of {getattr(array, 'dtype', 'objects')}"
            raise Wrong(f"`upload` got a {found}. It takes a NumPy array of float32 or int32.")
        return self._own(torch.from_numpy(array))

    def buffer(self, rows: int, columns: int, wide: bool = False) -> Array:
        made = self._own(torch.full((rows, columns), torch.nan))
        if wide:
            self.wide.append(made)
        return made

    def new_kv(self, shape: tuple[int, ...]) -> Array:
        return self._own(noise("kv", *shape))

    def __getattr__(self, operation: str) -> Callable[..., None]:
        if operation not in SIGNATURES:
            raise AttributeError(f"A kernel set has no {operation!r}.")
        return partial(self._call, operation)

    def _call(self, operation: str, *arguments: Any, **named: Any) -> None:
        self.calls.append(call := Call(operation, arguments))
        if len(self.calls) > MOST_CALLS:
            raise Wrong(f"it has made {MOST_CALLS:,} kernel calls. Does a loop never end?")
        names = SIGNATURES[operation]
        if named or len(arguments) != len(names):
            raise Wrong(f"`{operation}` takes ({', '.join(names)}), by position and not by name.")
        given = dict(zip(names, arguments, strict=True))
        for name, value in given.items():
            if not (name == "add" and value is None):
                self._check_argument(f"`{operation}` got {described(value)} as `{name}`", value,
                                     names[name])  # fmt: skip
        self._check_together(operation, given)
        try:
            getattr(self.reference, operation)(*map(as_torch, arguments))
        except (RuntimeError, IndexError) as error:
            sizes = [
                f"{name} {list(as_torch(x).shape)}"
                for name, x in given.items()
                if isinstance(x, ARRAY | Packed)
            ]
            raise Wrong(f"`{operation}` cannot work on {', '.join(sizes)}: {error}") from None
        call.result = as_torch(arguments[0 if operation in ("norm_heads", "rope") else -1]).clone()

    def _check_argument(self, got: str, value: Any, wanted: Any) -> None:
        if not isinstance(wanted, int):
            if not isinstance(value, wanted):
                what = {Packed: "a packed matrix", Batch: "the batch", int: "a whole number"}
                raise Wrong(f"{got}, and needs {what.get(wanted, 'a number')}.")
        elif not isinstance(value, ARRAY) or value.ndim != wanted:
            raise Wrong(f"{got}, and needs an array of {wanted} dimension(s).")
        elif not isinstance(value, self.kind):
            raise Wrong(f"{got}, but this kernel set's arrays are {self.arrays}.")
        elif not len(value):
            raise Wrong(f"{got}. A kernel needs at least one row.")
        elif not as_torch(value).is_contiguous():
            raise Wrong(f"{got}, with gaps between its rows. Pass whole rows of a buffer.")

    def _check_together(self, operation: str, given: dict[str, Any]) -> None:
        rows = {name: len(given[name]) for name in BY_TOKEN if given.get(name) is not None}
        first, out = next(iter(given.values())), given.get("out")
        if operation == "take_rows":
            del rows["x"]
            if first.shape[1] != given["out"].shape[1]:
                raise Wrong("`take_rows` got an `x` and an `out` of different widths.")
        if len(set(rows.values())) > 1:
            counts = ", ".join(f"{count} in `{name}`" for name, count in rows.items())
            raise Wrong(f"`{operation}` got different numbers of rows: {counts}.")
        if operation in ("matmul", "swiglu", "attention", "take_rows") and overlap(first, out):
            raise Wrong(f"`{operation}` would write over its own input while it reads it.")
        if operation == "matmul" and self._is_wide(first):
            raise Wrong(
                "`matmul` reads a buffer that is always float32. On a GPU the weights have 16 "
                "bits, and its input must match them."
            )
        if operation == "take_rows" and self._is_wide(first) != self._is_wide(out):
            raise Wrong(
                "`take_rows` copies between a buffer that is always float32 and one that has 16 "
                "bits on a GPU. It cannot convert."
            )

    def _is_wide(self, array: Array) -> bool:
        return any(overlap(array, buffer) for buffer in self.wide)


def tiny_llama(config: ModelConfig, numpy: bool, max_tokens: int = 12, max_len: int = 32) -> Any:
    kernels: Any = StrictKernels(numpy)
    return Llama(TinyCheckpoint(config), kernels, max_len, max_tokens, 4)


def run_answer(function: Any, *arguments: Any) -> Any:
    """As `attempt`, but the message leaves out the arguments, which are too large to read."""
    try:
        return attempt(function, *arguments)
    except Wrong as wrong:
        if wrong.__cause__ is None:
            raise
        raise Wrong(f"it raised {str(wrong).partition(') raised ')[2]}") from None
