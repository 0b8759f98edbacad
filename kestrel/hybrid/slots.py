"""A second pool, for window blocks or recurrent states. Only numbers, as on day 20 (appendix 35).

A request finds each of its slots by a position: where the window block ends, or after how many
tokens the state stands. A slot that the cache has named is never written again.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from kestrel.base.rounding import cdiv
from kestrel.engine.pool import BlockPool
from kestrel.engine.request import Request
from kestrel.kernels.interface import Batch, Span

Table = dict[int, int]  # a position's slot


class Kind(Protocol):
    """A kind of layer, and its memory: `Windows` or `States`."""

    name: str  # of its slots, in `LLM.stats`
    reach: int  # the next token needs the slots of this many positions before it
    stride: int  # blocks between the resume points in a prompt's last part
    slot_bytes: int
    fewest: int  # slots with which any one request can run

    def position(self, tokens: int) -> int:
        """The position of the slot that the last of this many tokens writes."""

    def needed(self, request: Request, count: int) -> Iterable[int]:
        """The positions that must have a slot for the request's next `count` tokens."""

    def most(self, request: Request) -> int:
        """The most slots that the request will need at once, for the tokens that it has."""

    def is_spare(self, blocks: int) -> bool:
        """Whether to keep the slot at the end of these blocks for as long as there is room."""

    def allocate(self, slots: int) -> None: ...
    def copy_slot(self, slot: int) -> Callable[[], np.ndarray]: ...
    def fill_slot(self, slot: int, data: np.ndarray) -> None: ...

    def describe(self, batch: Batch, spans: Sequence[Span], tables: Sequence[Table]) -> Any:
        """What these layers need to know of a step. There is a table for each span."""


@dataclass
class Holding:
    """A running request's part of the pool."""

    table: Table = field(default_factory=dict)
    points: set[int] = field(default_factory=set)  # where others may resume, in blocks
    published: int = 0  # blocks whose slots the cache has been offered


class Slots:
    """Each slot is free, used by requests, or idle: held by the cache alone, under a name."""

    def __init__(self, kind: Kind, count: int, block_size: int) -> None:
        self.kind, self.pool, self.block_size = kind, BlockPool(count, block_size), block_size
        self.reach = cdiv(kind.reach, block_size)  # in blocks
        self.holdings: dict[int, Holding] = {}
        self.named: dict[bytes, int] = {}
        self.spare: set[bytes] = set()  # names that are evicted before any other
        self.evictions = 0
        self._names: dict[int, bytes] = {}
        self._idle: dict[bool, OrderedDict[bytes, None]] = {
            True: OrderedDict(),
            False: OrderedDict(),
        }

    @property
    def idle(self) -> int:
        return len(self._idle[True]) + len(self._idle[False])

    @property
    def available(self) -> int:
        return self.pool.free + self.idle

    def of(self, request: Request) -> Holding:
        """A guess is a copy of its request, with the same block table, so that list is the key."""
        return self.holdings.setdefault(id(request.block_table), Holding())

    def table_of(self, span: Span) -> Table:
        """Empty for a span of no request's, such as one that times a step."""
        return holding.table if (holding := self.holdings.get(id(span.block_table))) else {}

    def take(self) -> int:
        """One of the available slots."""
        if not self.pool.free:
            self.evict()
        return self.pool.allocate()

    def evict(self) -> None:
        """Free an idle slot: a spare one if there is any, and the least recently used."""
        self.forget(next(iter(self._idle[True] or self._idle[False])))
        self.evictions += 1

    def lend(self, name: bytes) -> int:
        self._idle[name in self.spare].pop(name, None)
        self.pool.share(slot := self.named[name])
        return slot

    def give_back(self, slot: int) -> None:
        self.pool.release(slot)
        if slot in self._names and self.pool.ref_count[slot] == 1:
            self._idle[self._names[slot] in self.spare][self._names[slot]] = None

    def keep(self, name: bytes, slot: int, spare: bool) -> None:
        """Cache a slot that a request holds. If the name has one already, that counts as used."""
        if name not in self.named:
            self.pool.share(slot)
            self.named[name], self._names[slot] = slot, name
            if spare:
                self.spare.add(name)
        else:
            cached = self.lend(name)
            if not spare:
                self.spare.discard(name)
            self.give_back(cached)

    def forget(self, name: bytes) -> None:
        self._idle[name in self.spare].pop(name, None)
        self.spare.discard(name)
        del self._names[slot := self.named.pop(name)]
        self.pool.release(slot)

    def slide(self, request: Request) -> None:
        """Give back what the request has left behind.

        It keeps enough for its last two block boundaries, since its reply may end at any token.
        """
        table, size, now = self.of(request).table, self.block_size, request.computed
        oldest = (now // size - 1) * size - self.kind.reach + 1
        for position in [p for p in table if p < oldest or (p < now and p % size)]:
            self.give_back(table.pop(position))

    def roll_back(self, request: Request) -> None:
        """Give back what was written for rejected guesses, or in a step that failed."""
        table, newest = self.of(request).table, self.kind.position(request.computed)
        for position in [p for p in table if p > newest]:
            self.give_back(table.pop(position))

    def release(self, request: Request) -> None:
        """The newest first, so that it is evicted first and an earlier place can still hit."""
        table = self.of(request).table
        del self.holdings[id(request.block_table)]
        for position in sorted(table, reverse=True):
            self.give_back(table[position])
