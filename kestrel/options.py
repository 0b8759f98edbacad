"""An engine's settings: the one list of `LLM`'s arguments, and of the flags for them."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from kestrel.base.sizes import to_bytes
from kestrel.cache.eviction import Policy
from kestrel.engine.params import require_int, require_one_of
from kestrel.model import DEFAULT_MODEL

if TYPE_CHECKING:
    from kestrel.kernels.interface import Kernels
    from kestrel.parts import Parts

MOST_SLOTS = 2**31 - 1  # kernels number a pool's tokens, and a step's, in int32
P = ParamSpec("P")


def flag(kind: type, help: str, unset: str = "", **more: Any) -> dict[str, Any]:
    """How the command takes an option. `unset` says what a default of None comes to."""
    return {"kind": kind, "help": help, "unset": unset, **more}


@dataclass(frozen=True)
class Options:
    """`LLM`'s arguments, checked. docs/api.md says what each does."""

    model: str | os.PathLike[str] = field(
        default=DEFAULT_MODEL, metadata=flag(str, "A hub id or a folder.")
    )
    _: KW_ONLY
    device: str = field(default="auto", metadata=flag(str, "cpu or cuda."))
    dtype: str = field(default="auto", metadata=flag(str, "bfloat16, float16 or float32."))
    block_size: int = field(default=16, metadata=flag(int, "Tokens in a KV block."))
    num_blocks: int | None = field(
        default=None, metadata=flag(int, "Blocks in the KV pool.", "from free memory")
    )
    max_num_seqs: int = field(default=64, metadata=flag(int, "Requests in a step."))
    max_num_batched_tokens: int = field(default=512, metadata=flag(int, "Tokens in a step."))
    enable_prefix_caching: bool = field(
        default=True, metadata=flag(bool, "Reuse KV between requests.")
    )
    eviction: str | Policy = field(default="lru", metadata=flag(str, "lru, fifo, lfu or kestrel."))
    cache_dir: str | os.PathLike[str] | None = field(
        default=None, metadata=flag(Path, "Keep KV blocks in this folder.")
    )
    cache_bytes: Any = field(
        default=None,  # a number or a text, which becomes a number
        metadata=flag(str, "That folder's quota, such as 20GB.", "the last given, or 4GiB"),
    )
    tensor_parallel_size: int = field(
        default=1, metadata=flag(int, "Processes to split the model over.")
    )
    max_model_len: int | None = field(
        default=None, metadata=flag(int, "The context length.", "the model's")
    )
    num_threads: int | None = field(default=None, metadata=flag(int, "CPU threads.", "all"))
    kernels: str | Kernels = field(
        default="auto", metadata=flag(str, "cpu, cpu-dot, cpu-amx, cpu-neon, triton or reference.")
    )
    parts: Parts | None = field(default=None, repr=False)
    quantization: str | None = field(
        default=None, metadata=flag(str, "Hold the weights as int8 or int4.")
    )
    kv_cache_dtype: str = field(default="auto", metadata=flag(str, "int8 nearly halves the KV."))
    draft: str | os.PathLike[str] | None = field(
        default=None, metadata=flag(str, "Guess tokens: ngram, or a smaller model.")
    )
    cache_url: str | None = field(
        default=None,
        repr=False,  # it may hold a password, and other users can read a command's flags
        metadata=flag(str, "Share KV blocks through redis://host:port.", env="KESTREL_CACHE_URL"),
    )
    revision: str | None = field(
        default=None, metadata=flag(str, "A branch, tag or commit on the hub.", "main")
    )

    def __post_init__(self) -> None:
        from kestrel.cache.policies import POLICIES  # late, since --help needs no NumPy

        object.__setattr__(self, "cache_bytes", to_bytes("cache_bytes", self.cache_bytes))
        require_int("block_size", self.block_size, most=MOST_SLOTS // 2)
        require_int("max_num_seqs", self.max_num_seqs)
        require_int("max_num_batched_tokens", self.max_num_batched_tokens, most=MOST_SLOTS)
        require_int("tensor_parallel_size", self.tensor_parallel_size, most=MOST_SLOTS)
        most_blocks = MOST_SLOTS // self.block_size - 1  # the runner adds a spare one
        limits = {"num_blocks": most_blocks, "max_model_len": MOST_SLOTS, "num_threads": None}
        for name, most in limits.items():
            if getattr(self, name) is not None:
                require_int(name, getattr(self, name), most=most)
        if self.cache_bytes is not None:
            require_int("cache_bytes", self.cache_bytes, least=0)
        if not isinstance(self.eviction, Policy):
            require_one_of("eviction", self.eviction, *POLICIES)
        for name in ("cache_dir", "cache_url"):
            if getattr(self, name) is not None and not self.enable_prefix_caching:
                raise ValueError(f"{name} stores the prefix cache: it needs enable_prefix_caching.")
        if self.draft is not None and not (
            isinstance(self.draft, str | os.PathLike) and self.draft
        ):
            raise ValueError(f"draft is 'ngram', a hub id or a folder, not {self.draft!r}.")

    @property
    def stores_blocks(self) -> bool:
        """Whether blocks leave this engine, so that their names must cover its weights."""
        return self.cache_dir is not None or self.cache_url is not None

    @property
    def draft_model(self) -> str | os.PathLike[str] | None:
        return None if self.draft == "ngram" else self.draft


def takes(
    kind: Callable[P, object],
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    """Give an `__init__` the arguments of a class, for `help`, editors and type checkers."""

    def decorate(init: Any) -> Any:
        init.__signature__ = inspect.signature(kind.__init__)
        return init

    return decorate
