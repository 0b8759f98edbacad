"""Put the prefix cache together from the tiers that an engine was given."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kestrel.base.private import make_private_folder
from kestrel.cache.identity import identity
from kestrel.cache.policies import POLICIES
from kestrel.cache.store import DiskStore
from kestrel.engine.cache import Cache
from kestrel.engine.pool import BlockPool
from kestrel.engine.runner import Runner
from kestrel.engine.scheduler import Scheduler
from kestrel.kernels.floats import dtype_name
from kestrel.options import Options, Parts, on_top
from kestrel.upkeep.cache import KeptCache
from kestrel.upkeep.labels import Label, engine_id, model_name
from kestrel.upkeep.ledger import Ledger
from kestrel.upkeep.records import Records, SharedTier
from kestrel.upkeep.store import LabelledStore

if TYPE_CHECKING:
    from kestrel.sharing.connection import Connection


def connect(cache_url: str | None) -> "Connection | None":
    """It imports late: most engines need no client."""
    if cache_url is None:
        return None
    from kestrel.sharing.connection import Connection

    return Connection(cache_url)


def scheduler_with_cache(
    new_scheduler: Callable[[Cache], Scheduler],
    options: Options,
    parts: Parts,
    pool: BlockPool,
    runner: Runner,
    weights: str,
    connection: "Connection | None",
) -> Scheduler:
    if not options.enable_prefix_caching:
        return new_scheduler(Cache())
    size, dtype = options.block_size, f"torch.{dtype_name(runner.kernels.dtype)}"
    numerics = getattr(runner, "numerics", runner.kernels.numerics)  # a leader's covers its workers
    parallel = options.tensor_parallel_size
    key = identity(weights, runner.model.config, dtype, size, numerics, parallel)
    policy = POLICIES[options.eviction]() if isinstance(options.eviction, str) else options.eviction
    ledger, numbers = Ledger(pool.num_blocks), f"{dtype.removeprefix('torch.')}, {numerics}"
    label = Label(model_name(options.model), engine_id(key), int(size), numbers)
    folder: Any = None
    records = None
    if options.cache_dir is not None:
        place = Path(options.cache_dir).expanduser().absolute()
        tier = SharedTier(connection.public_url, label.model, label.engine) if connection else None
        records = Records(place, options.cache_bytes, tier)
        if parts.store is DiskStore:
            folder = LabelledStore(place, records, label, ledger, runner.block_bytes)
        else:
            folder = _own_store(parts, place, records)
    store = folder
    kind = on_top(parts.tiered_cache, parts.cache) if options.stores_blocks else parts.cache
    if connection:
        from kestrel.sharing.cache import NearAndFar, SharedCache
        from kestrel.sharing.store import SharedStore

        owner = folder.owner if isinstance(folder, LabelledStore) else ledger.owner
        far = SharedStore(connection, label.engine, owner, runner.block_bytes)
        kind, store = on_top(SharedCache, kind), NearAndFar(folder, far)
    below = (store, runner) if options.stores_blocks else ()
    cache = on_top(KeptCache, kind)(pool, policy, key, parts.fingerprints, *below)
    cache.look_after(ledger, scheduler := new_scheduler(cache), folder, records)
    return scheduler


def _own_store(parts: Parts, folder: Path, records: Records) -> Any:
    """Any file in the folder may be one of its blocks, and it may leave them open to others."""
    used = 0
    with suppress(OSError):
        make_private_folder(folder)
        for path in folder.rglob("*") if records.stated_quota() is None else ():
            with suppress(FileNotFoundError):
                used += path.lstat().st_size
    return parts.store(folder, records.quota(used))
