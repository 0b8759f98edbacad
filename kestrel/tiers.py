"""Put the prefix cache together from the tiers that an engine was given."""

from pathlib import Path
from typing import TYPE_CHECKING

from kestrel.base.files import with_room_below
from kestrel.cache.identity import identity
from kestrel.cache.ledger import Ledger
from kestrel.cache.policies import POLICIES
from kestrel.cache.store import DiskStore
from kestrel.cache.tiers import Tier
from kestrel.engine.cache import Cache
from kestrel.engine.pool import BlockPool
from kestrel.engine.runner import Runner
from kestrel.kernels.floats import dtype_name
from kestrel.options import Options
from kestrel.parts import Parts
from kestrel.upkeep.labels import Label, engine_id, model_name
from kestrel.upkeep.own_store import OwnStore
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


def new_cache(
    options: Options,
    parts: Parts,
    pool: BlockPool,
    runner: Runner,
    weights: str,
    connection: "Connection | None",
) -> Cache:
    if not options.enable_prefix_caching:
        return Cache()
    size, dtype = options.block_size, f"torch.{dtype_name(runner.kernels.dtype)}"
    numerics = getattr(runner, "numerics", runner.kernels.numerics)  # a leader's covers its workers
    parallel = options.tensor_parallel_size
    key = identity(weights, runner.model.config, dtype, size, numerics, parallel)
    policy = POLICIES[options.eviction]() if isinstance(options.eviction, str) else options.eviction
    if not options.stores_blocks:
        return parts.cache(pool, policy, key, parts.fingerprints)
    ledger, numbers = Ledger(pool.num_blocks, size), f"{dtype.removeprefix('torch.')}, {numerics}"
    label = Label(model_name(options.model), engine_id(key), int(size), numbers)
    stores = _stores(options, parts, label, ledger, runner.block_bytes, connection)
    return parts.cache_with_tiers()(pool, policy, key, parts.fingerprints, stores, runner, ledger)


def _stores(
    options: Options,
    parts: Parts,
    label: Label,
    ledger: Ledger,
    block_bytes: int,
    connection: "Connection | None",
) -> list[Tier]:
    stores, owner = list[Tier](), ledger.owner
    if options.cache_dir is not None:
        folder = with_room_below(Path(options.cache_dir).expanduser().absolute())
        tier = SharedTier(connection.public_url, label.model, label.engine) if connection else None
        records = Records(folder, options.cache_bytes, tier)
        if parts.store is DiskStore:
            stores.append(ours := LabelledStore(folder, records, label, ledger, block_bytes))
            owner = ours.owner  # which also knows what has been cleared from the folder
        else:
            stores.append(OwnStore(parts.store, folder, records, ledger))
    if connection:
        from kestrel.sharing.store import SharedStore

        stores.append(SharedStore(connection, label.engine, owner, block_bytes))
    return stores
