"""The prefix cache of a model with window layers or recurrent ones (appendix 35).

Day 24's tree holds the KV of the full-attention layers, as ever. The other layers' slots are cached
beside it, each under a name made from the fingerprint of the block at whose end it stands.
"""

from bisect import bisect_left
from collections.abc import Sequence, Set
from itertools import takewhile
from typing import Any

from kestrel.cache.eviction import Policy
from kestrel.cache.prefix import PrefixCache
from kestrel.cache.tree import Entry, PrefixTree
from kestrel.engine.cache import Preempt
from kestrel.engine.request import Request
from kestrel.engine.reuse import Reuse
from kestrel.hybrid.rules import MOST_APART, longest_hit, resume_points
from kestrel.hybrid.slots import Slots

INVERTED = bytes(range(255, -1, -1))


def inverse(name: bytes) -> bytes:
    """Every bit inverted: a slot's name from its block's fingerprint, and the other way round."""
    return name.translate(INVERTED)


def common_blocks(waiting: Request, other: Request, block_size: int) -> int:
    """How many of the other's blocks a request could reuse. Chains that have parted stay apart."""
    ours, theirs = waiting.fingerprints, other.fingerprints
    most = min(waiting.first_wanted // block_size, len(ours), len(theirs))
    return bisect_left(range(most), True, key=lambda index: ours[index] != theirs[index])


class HybridTree(PrefixTree):
    """A slot is of no use without its block, so it is evicted with it."""

    def __init__(self, policy: Policy, slots: Slots) -> None:
        super().__init__(policy)
        self.slots = slots

    def evict(self) -> Entry:
        entry = super().evict()
        if (name := inverse(entry.fingerprint)) in self.slots.named:
            self.slots.forget(name)
        return entry


class HybridCache(PrefixCache):
    """If no layer has full attention, the tree stays empty and slots go by plain fingerprints."""

    def __init__(self, slots: Slots, has_kv: bool, *arguments: Any) -> None:
        self.slots, self.has_kv = slots, has_kv
        super().__init__(*arguments)
        self._fork = 0  # of the latest claim: blocks that an earlier request has computed too

    def new_tree(self, policy: Policy) -> PrefixTree:  # type: ignore[override]
        return HybridTree(policy, self.slots)

    @property
    def main_pool(self) -> "HybridCache | Slots":
        """Whose `idle` and `evict` bound the cache's memory."""
        return self if self.has_kv else self.slots

    def name(self, fingerprint: bytes) -> bytes:
        """A block's slot's name. Given that name, it returns the block's."""
        return inverse(fingerprint) if self.has_kv else fingerprint

    def name_at(self, request: Request, blocks: int) -> bytes:
        return self.name(request.fingerprints[blocks - 1])

    def usable(self, request: Request, kv_blocks: int, also: Set[bytes] = frozenset()) -> int:
        """The blocks that a request can skip, given the KV of so many and `also` some slots."""
        names = list(map(self.name, self.reusable(request)))
        has_kv = [index < kv_blocks or not self.has_kv for index in range(len(names))]
        has_state = [name in self.slots.named or name in also for name in names]
        return longest_hit(has_kv, has_state, self.slots.reach)

    def in_memory(self, request: Request) -> int:
        return self.usable(request, len(self.lookup(request)))

    def names_before(self, request: Request, blocks: int) -> dict[int, bytes]:
        """The slots that it takes to resume after these blocks, by their positions."""
        ends = range(max(blocks - self.slots.reach, 0) + 1, blocks + 1)
        return {end * self.pool.block_size: self.name_at(request, end) for end in ends}

    def shared(self, request: Request) -> int:
        return sum(entry.users > 0 for entry in self.lookup(request)[: self.in_memory(request)])

    def shared_slots(self, request: Request) -> int:
        """How many of the slots that a waiting request needs are in use already."""
        names = self.names_before(request, self.in_memory(request)).values()
        return sum(self.slots.pool.ref_count[self.slots.named[name]] > 1 for name in names)

    def should_wait(self, request: Request, running: Sequence[Request]) -> bool:
        """The scheduler has the other one keep its state at the place where the two part."""
        size = self.pool.block_size
        hit = self.in_memory(request)
        return any(
            common_blocks(request, other, size) > max(hit, other.computed // size)
            for other in running
        )

    def claim(self, request: Request) -> None:
        self.pinned[request] = []
        for entry in self.lookup(request):
            self.lend(entry, request)
        self.counts["memory_hit_blocks"] += (blocks := self.in_memory(request))
        self.resume(request, blocks)

    def resume(self, request: Request, blocks: int) -> None:
        """Give back the KV that it was lent past these blocks, and lend it their slots."""
        pinned, holding, size = self.pinned[request], self.slots.of(request), self.pool.block_size
        seen = sum(1 for _ in takewhile(self.ledger.owner, self.reusable(request)))
        self._fork = max(seen, len(pinned))
        while len(pinned) > blocks:
            self.pool.release(request.block_table.pop())
            self.tree.unpin(pinned.pop())
        request.computed, holding.published = blocks * size, blocks
        stride = self.slots.kind.stride
        holding.points = resume_points(request.prompt_tokens, size, stride, [self._fork])
        for position, name in self.names_before(request, blocks).items():
            if position not in holding.table:
                holding.table[position] = self.slots.lend(name)

    def account_for(self, request: Request) -> Reuse:
        """A hit that went back to a nearby snapshot is explained by what ended the KV's."""
        blocks, fork = request.computed // self.pool.block_size, self._fork
        why: tuple[str, int | None] = "evicted", None
        if (
            fork < len(self.reusable(request))
            and fork <= blocks + MOST_APART // self.pool.block_size
        ):
            why = self.ledger.why_missing(request, fork)
        reuse = super().account_for(request)
        kept_kv = not self.has_kv or len(self.lookup(request)) > blocks
        ours = fork > blocks and kept_kv
        return reuse._replace(reason=why[0], differs_at=why[1]) if ours else reuse

    def publish(self, request: Request) -> None:
        if self.has_kv:
            super().publish(request)
        holding, full = self.slots.of(request), request.computed // self.pool.block_size
        for blocks in range(holding.published + 1, full + 1):
            wanted = not holding.points.isdisjoint(range(blocks, blocks + self.slots.reach))
            slot = holding.table.get(blocks * self.pool.block_size)
            if slot is not None and (wanted or self.slots.kind.is_spare(blocks)):
                self.keep(self.name_at(request, blocks), slot, spare=not wanted)
        holding.published = full

    def release(self, request: Request) -> None:
        """The next turn of a chat resumes at the reply's end, with what the request holds now."""
        super().release(request)
        for blocks, slot in self.boundaries(request).items():
            self.keep(self.name_at(request, blocks), slot, spare=False)

    def boundaries(self, request: Request) -> dict[int, int]:
        """The request's finished slots, by the number of blocks at whose end each stands."""
        held, size = sorted(self.slots.of(request).table.items()), self.pool.block_size
        return {at // size: slot for at, slot in held if at <= request.computed and not at % size}

    def keep(self, name: bytes, slot: int, spare: bool) -> None:
        self.slots.keep(name, slot, spare)

    def forget(self, scopes: Set[str | None], preempt: Preempt) -> None:
        super().forget(scopes, preempt)
        for name in [name for name in self.slots.named if not self.ledger.owner(self.name(name))]:
            self.slots.forget(name)
