"""What an engine is made from: its parts, and its settings."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from kestrel.cache.eviction import Policy
from kestrel.cache.fingerprint import Fingerprints, fingerprints
from kestrel.cache.policies import POLICIES
from kestrel.cache.prefix import PrefixCache
from kestrel.cache.store import DiskStore, Store
from kestrel.cache.tiered import TieredCache
from kestrel.engine.cache import Cache
from kestrel.engine.engine import Engine, Sampler
from kestrel.engine.params import require_int, require_one_of
from kestrel.engine.pool import BlockPool
from kestrel.engine.runner import Runner
from kestrel.engine.scheduler import Scheduler
from kestrel.kernels.interface import Kernels
from kestrel.model.llama import Llama
from kestrel.speculation.lookup import Proposer
from kestrel.speculation.step import Speculating

MOST_SLOTS = 2**31 - 1  # kernels number a pool's tokens, and a step's, in int32


@dataclass(frozen=True, kw_only=True)
class Parts:
    """The seams. Name a part of your own, and the engine runs it in place of Kestrel's."""

    fingerprints: Fingerprints = field(default=fingerprints)
    pool: Callable[[int, int], BlockPool] = BlockPool
    scheduler: Callable[[BlockPool, Cache, int, int], Scheduler] = Scheduler
    store: Callable[[Path, int], Store] = DiskStore
    sampler: Sampler | None = None  # None: the one that suits the device
    runner: Callable[[Llama, int, int], Runner] | None = None
    model: type[Llama] = Llama
    engine: type[Engine] = Engine
    cache: type[PrefixCache] = PrefixCache
    tiered_cache: type[TieredCache] = TieredCache  # with cache_dir, it goes on top of `cache`
    proposer: Proposer | None = None  # guesses tokens, as `draft` would
    speculation: type[Speculating] = Speculating  # with guesses, it goes on top of `engine`
    names: tuple[str, ...] = ()  # what an error calls your parts; by default, by their fields

    def custom(self) -> tuple[str, ...]:
        """The names of the parts that are not Kestrel's."""
        changed = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        return self.names or tuple(changed)


@dataclass(frozen=True, kw_only=True)
class Options:
    """`LLM`'s arguments, checked. docs/api.md says what each does."""

    model: str | os.PathLike[str]
    device: str
    dtype: str
    block_size: int
    num_blocks: int | None
    max_num_seqs: int
    max_num_batched_tokens: int
    enable_prefix_caching: bool
    eviction: str | Policy
    cache_dir: str | os.PathLike[str] | None
    cache_bytes: int | None
    tensor_parallel_size: int
    max_model_len: int | None
    num_threads: int | None
    kernels: str | Kernels
    quantization: str | None = None
    kv_cache_dtype: str = "auto"
    draft: str | os.PathLike[str] | None = None
    cache_url: str | None = field(default=None, repr=False)  # it may hold a password
    revision: str | None = None

    def __post_init__(self) -> None:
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


def on_top(feature: type, base: type) -> Any:
    """A class with both, so that a feature keeps whatever a reader has changed in its base."""
    return feature if issubclass(feature, base) else type(feature.__name__, (feature, base), {})
