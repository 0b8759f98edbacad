"""Window blocks and snapshots in the disk and shared tiers (appendix 35).

A request's blocks of KV come in as on day 27. Then a thread asks the stores which slots they have,
and reads only those of the longest usable hit.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import partial
from typing import Any

import numpy as np

from kestrel.cache.tenants import in_scope, tenant_id
from kestrel.cache.tiered import IN_FLIGHT_BYTES, TieredCache
from kestrel.cache.tiers import Scopes
from kestrel.engine.cache import Preempt
from kestrel.engine.guard import uninterrupted
from kestrel.engine.request import Request
from kestrel.hybrid.cache import HybridCache
from kestrel.hybrid.rules import longest_hit
from kestrel.hybrid.slots import Slots

READ_BYTES = 16 << 20  # of slots that a store is asked for at once, unless one is larger
Fetched = dict[bytes, tuple[str, np.ndarray]]  # by name: the store that gave a slot, and its bytes


class HybridTieredCache(HybridCache, TieredCache):
    """Spare snapshots stay in memory. Every other slot that is kept is also saved."""

    def __init__(self, slots: Slots, has_kv: bool, *arguments: Any) -> None:
        super().__init__(slots, has_kv, *arguments)
        self.fetching: dict[Request, futures.Future[Fetched]] = {}
        self.fetched: dict[Request, Fetched] = {}
        self.unsaved_slots: deque[bytes] = deque(maxlen=2 * slots.pool.num_blocks)
        size = max(slots.kind.slot_bytes, 1)
        self._room = threading.Semaphore(max(2, IN_FLIGHT_BYTES // size))  # for the writer's copies
        self._per_read = max(1, READ_BYTES // size)

    def ready(self, request: Request) -> bool:
        if self.has_kv and not super().ready(request):
            return False
        if request in self.fetching or request in self.fetched:
            return request in self.fetched
        chain = self.reusable(request)
        if (fetch := self.prefetcher.fetches.get(request)) and fetch.missing:
            chain = chain[: chain.index(fetch.missing)]
        if self.in_memory(request) >= len(chain):
            return True
        if not any(chain[-1] in other.fingerprints for other in self.fetching):
            names = list(map(self.name, chain))
            here = {name for name in names if name in self.slots.named}
            future = self.fetching[request] = futures.Future[Fetched]()
            arguments = future, tenant_id(request.cache_salt), names, here
            threading.Thread(None, self._fetch, "kestrel-fetch", arguments, daemon=True).start()
        return False

    @property
    def loading(self) -> bool:
        return super().loading or bool(self.fetching)

    def poll(self) -> None:
        super().poll()
        self._collect()
        self.fetched = {r: slots for r, slots in self.fetched.items() if not r.finish_reason}

    def wait(self, seconds: float) -> bool:
        if self.prefetcher.under_way:
            return super().wait(seconds)
        patience = min(seconds, threading.TIMEOUT_MAX)
        futures.wait(self.fetching.values(), patience, futures.FIRST_COMPLETED)
        return self._collect()

    def claim(self, request: Request) -> None:
        """Hits that memory alone would not have given count for the furthest store that helped."""
        self.pinned[request], fetched = [], self.fetched.pop(request, {})
        from_memory = self.in_memory(request)
        for entry in self.lookup(request):
            self.lend(entry, request)
        self._latest.clear()
        if self.has_kv:
            self.restore_prefix(request)
        self._drop_fetch(request)
        blocks = self.usable(request, len(self.pinned[request]), fetched.keys())
        sources = {*self._latest, *self._place_slots(request, blocks, fetched)}
        self.resume(request, blocks)
        self._latest.clear()
        self._latest["shared" if "shared" in sources else "disk"] = blocks - from_memory
        self.hits += self._latest
        self.counts["memory_hit_blocks"] += from_memory

    def publish(self, request: Request) -> None:
        super().publish(request)
        self.save_slots()

    def release(self, request: Request) -> None:
        super().release(request)
        self.save_slots()
        names = [self.name_at(request, blocks) for blocks in self.boundaries(request)]
        if names and self.writer.jobs.qsize() < 2 * self.max_jobs:
            self.writer.jobs.put(partial(self._touch_slots, names))

    def keep(self, name: bytes, slot: int, spare: bool) -> None:
        if not spare and (name not in self.slots.named or name in self.slots.spare):
            self.unsaved_slots.append(name)
        super().keep(name, slot, spare)

    def save_slots(self) -> None:
        """A folder takes a slot only after its block, so those go first."""
        self.save_blocks()
        while self.unsaved_slots and not self.unsaved and self._room.acquire(blocking=False):
            if (name := self.unsaved_slots.popleft()) in self.slots.named:
                copy = self.slots.kind.copy_slot(self.slots.named[name])
                self.writer.jobs.put(partial(self._write, name, copy))
            else:
                self._room.release()

    def flush(self) -> None:
        super().flush()
        while self.unsaved_slots:
            with uninterrupted():
                self.save_slots()
            super().flush()

    def forget(self, scopes: Scopes, preempt: Preempt) -> None:
        for requests in (self.fetching, self.fetched):
            for request in [r for r in requests if in_scope(tenant_id(r.cache_salt), scopes)]:
                del requests[request]
        super().forget(scopes, preempt)

    def _collect(self) -> bool:
        done = [request for request, future in self.fetching.items() if future.done()]
        for request in done:
            self.fetched[request] = self.fetching.pop(request).result()
        return bool(done)

    def _place_slots(self, request: Request, blocks: int, fetched: Fetched) -> set[str]:
        """Return who gave them. Those in memory are lent first, so that none of them is evicted."""
        table, names = self.slots.of(request).table, self.names_before(request, blocks)
        missing = {at: name for at, name in names.items() if name not in self.slots.named}
        table |= {at: self.slots.lend(name) for at, name in names.items() if at not in missing}
        for position, name in missing.items():
            table[position] = slot = self.slots.take()
            self.slots.kind.fill_slot(slot, fetched[name][1])
            self.slots.keep(name, slot, spare=False)
        return {fetched[name][0] for name in missing.values()}

    def _write(self, name: bytes, copy: Callable[[], np.ndarray]) -> None:
        """This runs on the writer's thread."""
        try:
            block = self.name(name) if self.has_kv else None
            self.counts["disk_saved_blocks"] += self.store.save(name, block, copy())
        finally:
            self._room.release()

    def _touch_slots(self, names: list[bytes]) -> None:
        """On the writer's thread: mark them as used, and try again with any that a store lacks."""
        present, waiting = self.store.touch(names), set(self.unsaved_slots.copy())
        self.unsaved_slots.extend([name for name in names[present:] if name not in waiting])

    def _fetch(
        self, future: futures.Future[Fetched], tenant: str, names: list[bytes], here: set[bytes]
    ) -> None:
        """On a thread of its own. If a slot turns out to be unsound, it tries a shorter hit."""
        found: Fetched = {}
        try:
            lacking = [name for name in names if name not in here]
            offers = {store: store.having(tenant, lacking) for store in self.stores}  # type: ignore[attr-defined]
            while True:
                have = here.union(found, *offers.values())
                blocks = longest_hit(
                    [True] * len(names), [n in have for n in names], self.slots.reach
                )
                last = names[max(blocks - self.slots.reach, 0) : blocks]
                if not (wanted := [n for n in last if n not in here and n not in found]):
                    return
                store = next(store for store in offers if wanted[0] in offers[store])
                wanted = [name for name in wanted if name in offers[store]][: self._per_read]
                read = self._read_slots(store, tenant, wanted)
                found |= {
                    name: (store.name, data) for name, data in zip(wanted, read, strict=False)
                }
                offers[store].difference_update(wanted[: len(read) + 1])
        except Exception as error:
            self.writer.failed(error)
        finally:
            future.set_result(found)

    def _read_slots(self, store: Any, tenant: str, names: Sequence[bytes]) -> list[np.ndarray]:
        """Up to the first that is missing or unsound."""
        read = []
        try:
            each = store.load_chain(tenant, names) if store.is_remote else map(store.load, names)
            for name, data in zip(names, each, strict=False):
                if data is None:
                    break
                if data.nbytes != self.slots.kind.slot_bytes:
                    raise ValueError(f"block {name.hex()} has the wrong size")
                read.append(data)
        except (OSError, ValueError) as error:
            self.writer.failed(error)
        return read
