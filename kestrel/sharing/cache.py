"""Put the shared store behind memory and the disk (appendix 34)."""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from kestrel.cache.fetch import Load
from kestrel.cache.store import Store
from kestrel.cache.tiered import TieredCache
from kestrel.engine.request import Request
from kestrel.sharing.store import SharedStore
from kestrel.upkeep.tenants import tenant_id

MOST_NOTED = 1 << 16  # blocks. Forgetting that one tier has a block only costs a needless write


class NearAndFar:
    """One `Store` made of two. It writes to both, but `load` asks only the near one.

    The engine itself calls `load` when a fetch falls short, and it must never wait for a network.
    """

    def __init__(self, near: Store | None, far: SharedStore) -> None:
        self.near, self.far = near, far
        self._has: dict[bytes, Store] = {}  # of a block that is to be saved again: who needs none

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        return self.near.load(fingerprint) if self.near else None

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        if (has := self._has.pop(fingerprint, None)) is not self.far:
            self.far.save(fingerprint, parent, kv)
        return bool(self.near and has is not self.near and self.near.save(fingerprint, parent, kv))

    def touch(self, chain: Sequence[bytes]) -> int:
        far = self.far.touch(chain)
        if not self.near:
            return far
        near = self.near.touch(chain)
        if len(self._has) > MOST_NOTED:
            self._has.clear()
        self._has |= dict.fromkeys(chain[near:far], self.far)
        self._has |= dict.fromkeys(chain[far:near], self.near)
        return min(near, far)

    def tidy(self) -> None:
        self.far.tidy()
        if self.near:
            self.near.tidy()


class SharedCache(TieredCache):
    """It goes on top of any tiered cache whose store is a `NearAndFar`."""

    store: NearAndFar

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)  # type: ignore[arg-type]
        self.far = self.store.far
        self._from_far: WeakKeyDictionary[Request, set[bytes]] = WeakKeyDictionary()

    def ready(self, request: Request) -> bool:
        wanted = self.reusable(request)[len(self.lookup(request)) :]
        return not wanted or self.prefetcher.has_tried(request, wanted, self._load(request, wanted))

    def claim(self, request: Request) -> None:
        memory, disk = len(self.lookup(request)), self.counts["disk_hit_blocks"]
        super().claim(request)
        fetched = self._from_far.pop(request, set())
        far = sum(entry.fingerprint in fetched for entry in self.pinned[request][memory:])
        self.counts["shared_hit_blocks"] += far
        self.counts["disk_hit_blocks"] = max(disk, self.counts["disk_hit_blocks"] - far)

    def save_blocks(self) -> None:
        waiting = len(self.unsaved)
        super().save_blocks()
        if len(self.unsaved) < waiting:
            self.writer.jobs.put(self._send_if_idle)

    def close(self) -> None:
        super().close()
        self.far.client.close()

    def stats(self) -> dict[str, int]:
        counts = {
            "shared_saved_blocks": self.far.saved,
            "shared_errors": self.far.connection.errors,
        }
        return super().stats() | counts

    def _send_if_idle(self) -> None:
        """On the writer's thread. Any job behind this one ends in a `send` of its own."""
        if self.writer.jobs.empty():
            self.far.send()

    def _load(self, request: Request, wanted: Sequence[bytes]) -> Load:
        """For the request's fetching thread: the disk while it has blocks, and then the server."""
        fetched = self._from_far.setdefault(request, set())
        salt, far = request.cache_salt, list[Iterator[np.ndarray]]()

        def load(fingerprint: bytes) -> np.ndarray | None:
            if not far:
                if (kv := self.read_block(fingerprint)) is not None:
                    return kv
                rest = wanted[wanted.index(fingerprint) :]
                far.append(self.far.load_chain(tenant_id(salt), rest))
            if (kv := next(far[0], None)) is not None:
                fetched.add(fingerprint)
            return kv

        return load
