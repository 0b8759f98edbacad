"""The parts that an engine is made from."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path

from kestrel.cache.fingerprint import Fingerprints, fingerprints
from kestrel.cache.prefix import PrefixCache
from kestrel.cache.store import DiskStore
from kestrel.cache.tiered import TieredCache
from kestrel.cache.tiers import Store
from kestrel.engine.cache import Cache
from kestrel.engine.engine import Engine, Sampler
from kestrel.engine.pool import BlockPool
from kestrel.engine.runner import Runner
from kestrel.engine.scheduler import Scheduler
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.llama import Llama
from kestrel.speculation.proposer import Proposer
from kestrel.speculation.step import Speculating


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
    checkpoint: type[Checkpoint] = Checkpoint
    engine: type[Engine] = Engine
    cache: type[PrefixCache] = PrefixCache
    tiered_cache: type[TieredCache] = TieredCache  # with cache_dir or cache_url
    proposer: Proposer | None = None  # guesses tokens, as `draft` would
    speculation: type[Speculating] = Speculating  # checks the guesses
    names: tuple[str, ...] = ()  # what an error calls your parts; by default, by their fields

    def cache_with_tiers(self) -> type[TieredCache]:
        """`tiered_cache`, with any methods of your own that `cache` has."""
        if issubclass(self.tiered_cache, self.cache):
            return self.tiered_cache
        return type("MyTieredCache", (self.tiered_cache, self.cache), {})

    def custom(self) -> tuple[str, ...]:
        """The names of the parts that are not Kestrel's."""
        changed = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        return self.names or tuple(changed)
