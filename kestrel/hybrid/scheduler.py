"""Day 22's scheduler, with a fourth limit: the slots of the second pool (appendix 35)."""

from collections.abc import Iterator
from itertools import islice

from kestrel.engine.cache import Cache
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.engine.scheduler import Scheduler, Work
from kestrel.hybrid.cache import HybridCache, common_blocks
from kestrel.hybrid.slots import Slots


class HybridScheduler(Scheduler):
    """A request gets its blocks for all its tokens at once, but its slots a step at a time."""

    def __init__(
        self, pool: BlockPool, cache: Cache, max_seqs: int, max_tokens: int, slots: Slots
    ) -> None:
        super().__init__(pool, cache, max_seqs, max_tokens)
        self.slots, self.hybrid_cache = slots, cache if isinstance(cache, HybridCache) else None
        self._budget = 0  # what is left of the step's tokens

    def schedule(self) -> Work:
        for request in self.running:
            self.slots.roll_back(request)
            self.slots.slide(request)  # past the guesses that were accepted
        self._budget = self.max_tokens
        work = super().schedule()
        for request, count in work:
            if self.hybrid_cache and request.pending > 1:
                self._plan_snapshots(request, count)
        return work

    def grow(self, request: Request) -> bool:
        """`schedule` calls this once for each request in the step, and then each guess does."""
        count, table = min(request.pending, self._budget), self.slots.of(request).table
        missing = [p for p in self.slots.kind.needed(request, count) if p not in table]
        if len(missing) > self.slots.available or not super().grow(request):
            return False
        for position in missing:
            table[position] = self.slots.take()
        self._budget -= count
        return True

    def fitting(self) -> Iterator[Request]:
        """Running requests have first call on the slots that they have yet to take."""
        most, room = self.slots.kind.most, None
        for request in super().fitting():
            if room is None:
                owed = (most(r) - len(self.slots.of(r).table) for r in self.running)
                room = self.slots.available - sum(max(each, 0) for each in owed)
            shared = self.hybrid_cache.shared_slots(request) if self.hybrid_cache else 0
            if (room := room - most(request) + shared) < 0:
                break
            yield request

    def after_step(self, work: Work) -> None:
        super().after_step(work)
        for request, _ in work:
            self.slots.slide(request)

    def return_blocks(self, request: Request) -> None:
        super().return_blocks(request)
        self.slots.release(request)

    def _plan_snapshots(self, request: Request, count: int) -> None:
        """Add slots at the boundaries worth keeping that a chunk crosses, while there is room."""
        holding, size, kind = self.slots.of(request), self.pool.block_size, self.slots.kind
        for other in islice(self.waiting, self.max_seqs):  # it will resume where the two part
            holding.points.add(common_blocks(other, request, size))
        crossed = range((request.computed + count) // size, request.computed // size, -1)
        points = [blocks for blocks in crossed if blocks in holding.points]
        for blocks in (*points, *filter(kind.is_spare, crossed)):
            if blocks * size not in holding.table and self.slots.available:
                holding.table[blocks * size] = self.slots.take()
