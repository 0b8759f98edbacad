"""Make any prefix cache explain each match, and forget on request (day 28)."""

import warnings
import weakref
from collections.abc import Callable, Set
from dataclasses import replace
from functools import lru_cache
from typing import Any

from kestrel.cache.prefix import PrefixCache
from kestrel.engine.guard import uninterrupted
from kestrel.engine.request import Request
from kestrel.engine.reuse import Reuse
from kestrel.engine.scheduler import Scheduler
from kestrel.upkeep.clearing import clear
from kestrel.upkeep.labels import Choice
from kestrel.upkeep.ledger import Ledger
from kestrel.upkeep.records import Records
from kestrel.upkeep.store import LabelledStore
from kestrel.upkeep.tenants import in_scope, is_of_a_key, scope_of, tenant_id


class KeptCache(PrefixCache):
    """It goes on top of all the other kinds. `look_after` must be called before it is used."""

    def look_after(
        self, ledger: Ledger, scheduler: Scheduler, folder: Any, records: Records | None
    ) -> None:
        """`folder` is the store of `cache_dir`. With no `cache_dir`, it and `records` are None."""
        self.ledger, self._scheduler = ledger, weakref.proxy(scheduler)
        self.folder = folder if isinstance(folder, LabelledStore) else None
        self._own_store = folder is not self.folder
        self._tenant = lru_cache(256)(tenant_id)
        self._records = records
        if records:
            self._later(records.write)

    def prepare(self, request: Request) -> None:
        if request not in self.pinned:  # it has just arrived, so no step is under way
            self._obey_notices()
            if self._own_store and self._records and is_of_a_key(request.cache_salt):
                self._later(self._records.note_unlabelled_key)
        super().prepare(request)

    def claim(self, request: Request) -> None:
        tenant, size = self._tenant(request.cache_salt), self.pool.block_size
        memory, shared = len(self.lookup(request)), self.counts["shared_hit_blocks"]
        for fingerprint in self.reusable(request):  # a store is about to ask whose they are
            self.ledger.note(fingerprint, tenant)
        super().claim(request)
        hits, shared = request.computed // size, self.counts["shared_hit_blocks"] - shared
        if not request.preemptions:
            disk, why = hits - memory - shared, self._why_no_more(request, hits)
            request.reuse = Reuse(memory * size, disk * size, shared * size, *why)
        self.ledger.note(tenant, tenant)
        self._note(request, range(hits))

    def publish(self, request: Request) -> None:
        full = request.computed // self.pool.block_size
        if new := range(len(self.pinned[request]), full):
            self._note(request, new)
        super().publish(request)

    def close(self) -> None:
        super().close()
        if self.folder:
            self.folder.notices.leave()

    def stats(self) -> dict[str, int]:
        return super().stats() | (self.folder.stats() if self.folder else {})

    def reset(self, cache_salt: str | None, unsalted: bool = False) -> None:
        """Clear this engine's blocks from every tier: a salt's, those with none, or everyone's."""
        scope = scope_of(cache_salt) if unsalted or cache_salt is not None else None
        self._forget({scope})
        self.flush()
        if self.folder and self.folder.home.parent.is_dir():
            choice = Choice(engine=self.folder.label.engine, tenant=scope)
            clear(self.folder, choice, is_of_a_key(cache_salt), self.folder.block_bytes)
            self._obey_notices()
        if self._own_store:
            warnings.warn("The store in `parts` is your own, so it is not cleared.", stacklevel=3)
        if far := getattr(self, "far", None):
            far.clear(scope)

    def _block(self, request: Request, index: int) -> tuple[bytes | str, bytes, list[int]]:
        """Its parent's key in the ledger, its fingerprint, and its tokens."""
        chain, size = request.fingerprints, self.pool.block_size
        parent = chain[index - 1] if index else self._tenant(request.cache_salt)
        return parent, chain[index], request.tokens[index * size : (index + 1) * size]

    def _note(self, request: Request, blocks: range) -> None:
        self.chain(request, blocks.stop)
        for index in blocks:
            parent, fingerprint, tokens = self._block(request, index)
            self.ledger.cached(parent, fingerprint, self._tenant(request.cache_salt), tokens)

    def _why_no_more(self, request: Request, hits: int) -> tuple[str, int | None]:
        if hits == len(self.reusable(request)):
            return "scored" if request.first_wanted < len(request.tokens) - 1 else "complete", None
        reason, place = self.ledger.why_missing(*self._block(request, hits))
        strangers = self.folder.strangers if self.folder else ()
        if reason == "first" and self._tenant(request.cache_salt) in strangers:
            return "other_settings", None
        return reason, None if place is None else hits * self.pool.block_size + place

    def _obey_notices(self) -> None:
        if self.folder and (pending := self.folder.notices.pending()):
            with uninterrupted():
                label = self.folder.label
                ours = (
                    each for each in pending.values() if replace(each, tenant=None).covers(label)
                )
                if scopes := {each.tenant for each in ours}:
                    self._forget(scopes)
                self.folder.notices.obeyed(pending)
                self._later(self.folder.tidy)

    def _later(self, job: Callable[[], object]) -> None:
        self.writer.jobs.put(job)  # type: ignore[attr-defined]

    def _forget(self, scopes: Set[str | None]) -> None:
        """A request that is running gives up its blocks too, and computes them again."""
        scheduler, tree = self._scheduler, self.tree
        for request in [*reversed(scheduler.running), *scheduler.waiting]:
            if in_scope(self._tenant(request.cache_salt), scopes):
                if request in scheduler.running:
                    scheduler.preempt(request)
                elif hasattr(self, "prefetcher"):
                    self._drop_fetch(request)  # type: ignore[attr-defined]
        self.ledger.clear(scopes)
        for entry in reversed(list(tree.entries.values())):  # children come after their parents
            if not (entry.users or entry.children or self.ledger.owner(entry.fingerprint)):
                del tree.entries[entry.fingerprint]
                entry.evicted, entry.ticket = True, None
                tree.idle -= 1
                if entry.parent:
                    entry.parent.children -= 1
                    tree.offer(entry.parent)
                tree.policy.evicted(entry.fingerprint)
                self.pool.release(entry.block)
