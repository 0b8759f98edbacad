"""The real tiered cache, with no model, no disk and no thread (day 27)."""

import queue
from collections.abc import Callable, Sequence

import numpy as np

from kestrel.cache.eviction import LRU
from kestrel.cache.fingerprint import fingerprints
from kestrel.cache.ledger import Ledger
from kestrel.cache.prefix import PrefixCache
from kestrel.cache.tiered import TieredCache
from kestrel.cache.tiers import Tier
from kestrel.cache.writer import Writer
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request

BLOCK_SIZE, TOKEN_BYTES = 2, 4


def kv_of(fingerprint: bytes, block_size: int = BLOCK_SIZE) -> np.ndarray:
    """What the toy's model would compute for a block."""
    return np.frombuffer((fingerprint * block_size)[: block_size * TOKEN_BYTES], np.uint8)


class ToyMemory:
    def __init__(self, num_blocks: int, block_size: int) -> None:
        self.block_bytes = block_size * TOKEN_BYTES
        self._kv = np.zeros((num_blocks, self.block_bytes), np.uint8)

    def copy_block(self, block: int) -> Callable[[], np.ndarray]:
        return self._kv[block].copy().ravel

    def fill_block(self, block: int, data: np.ndarray) -> None:
        self._kv[block] = data


class ToyStore(Tier):
    def __init__(self) -> None:
        self.blocks: dict[bytes, np.ndarray] = {}

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        return self.blocks.get(fingerprint)

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        self.blocks[fingerprint] = kv
        return True

    def touch(self, chain: Sequence[bytes]) -> int:
        return next((i for i, name in enumerate(chain) if name not in self.blocks), len(chain))

    def tidy(self) -> None:
        """It has no quota."""


class PausedWriter(Writer):
    """The slowest of disks: its jobs wait until somebody takes them from the queue."""

    def __init__(self, when_idle: Callable[[], None]) -> None:
        self.errors, self.jobs = 0, queue.Queue()

    def failed(self, error: Exception) -> None:
        self.errors += 1


class ToyCache(TieredCache):
    new_writer = PausedWriter
    store: ToyStore

    def __init__(self, num_blocks: int, block_size: int = BLOCK_SIZE) -> None:
        pool, memory = BlockPool(num_blocks, block_size), ToyMemory(num_blocks, block_size)
        store, ledger = ToyStore(), Ledger(num_blocks, block_size)
        super().__init__(pool, LRU(), "toy", fingerprints, [store], memory, ledger)
        self.store = store
        self.writer.jobs.get()  # the opening `tidy`
        self.max_jobs = 0  # so new blocks stay in `unsaved`

    def start(self, tokens: Sequence[int]) -> Request:
        """A request that has been lent its blocks from memory, and none from the store."""
        PrefixCache.claim(self, request := Request(list(tokens)))
        return request

    def compute(self, tokens: Sequence[int]) -> None:
        """Leave a prompt's full blocks in memory, as a finished request does."""
        request, size = self.start(tokens), self.pool.block_size
        for name in self.chain(request, len(tokens) // size)[len(request.block_table) :]:
            request.block_table.append(self.place_block(kv_of(name, size)))
        request.computed = len(tokens)
        self.publish(request)
        self.release(request)
        for block in request.block_table:
            self.pool.release(block)
