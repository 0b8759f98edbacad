"""Put the prefix cache together from the tiers that an engine was given."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from kestrel.base.files import with_room_below
from kestrel.cache.eviction import Policy
from kestrel.cache.identity import identity
from kestrel.cache.ledger import Ledger
from kestrel.cache.policies import POLICIES
from kestrel.cache.store import DiskStore
from kestrel.cache.tiers import Tier
from kestrel.engine.cache import Cache
from kestrel.engine.pool import BlockPool
from kestrel.engine.runner import Runner
from kestrel.hybrid.cache import HybridCache
from kestrel.hybrid.runner import HybridRunner
from kestrel.hybrid.stores import HybridLedger, HybridStore
from kestrel.hybrid.tiered import HybridTieredCache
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
    if isinstance(runner, HybridRunner):
        return _hybrid_cache(options, parts, pool, runner, key, policy, connection)
    if not options.stores_blocks:
        return parts.cache(pool, policy, key, parts.fingerprints)
    ledger = Ledger(pool.num_blocks, size)
    stores = _stores(options, parts, key, ledger, connection, LabelledStore, runner.block_bytes)
    return parts.cache_with_tiers()(pool, policy, key, parts.fingerprints, stores, runner, ledger)


def _hybrid_cache(
    options: Options,
    parts: Parts,
    pool: BlockPool,
    runner: HybridRunner,
    plain_key: dict[str, Any],
    policy: Policy,
    connection: "Connection | None",
) -> Cache:
    key = runner.model.config.identity(plain_key, runner.model.hybrid_kernels.numerics)
    arguments = runner.slots, runner.kv_bytes > 0, pool, policy, key, parts.fingerprints
    if not options.stores_blocks:
        return HybridCache(*arguments)
    ledger = HybridLedger(pool.num_blocks, pool.block_size)
    sizes = runner.block_bytes, runner.slots.kind.slot_bytes
    stores = _stores(options, parts, key, ledger, connection, HybridStore, *sizes)
    return HybridTieredCache(*arguments, stores, runner, ledger)


def _stores(
    options: Options,
    parts: Parts,
    key: dict[str, Any],
    ledger: Ledger,
    connection: "Connection | None",
    new_store: type[LabelledStore],
    *sizes: int,  # a block's bytes come first
) -> list[Tier]:
    numbers = f"{key['dtype'].removeprefix('torch.')}, {key['numerics']}"
    label = Label(model_name(options.model), engine_id(key), key["block_size"], numbers)
    stores, owner = list[Tier](), ledger.owner
    if options.cache_dir is not None:
        folder = with_room_below(Path(options.cache_dir).expanduser().absolute())
        tier = SharedTier(connection.public_url, label.model, label.engine) if connection else None
        records = Records(folder, options.cache_bytes, tier)
        if parts.store is DiskStore:
            stores.append(ours := new_store(folder, records, label, ledger, sizes[0]))
            owner = ours.owner  # which also knows what has been cleared from the folder
        else:
            stores.append(OwnStore(parts.store, folder, records, ledger))
    if connection:
        from kestrel.sharing.store import SharedStore

        stores.append(SharedStore(connection, label.engine, owner, *sizes))
    return stores
