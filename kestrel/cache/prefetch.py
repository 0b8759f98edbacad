"""Bring waiting requests' blocks from the store into the pool, a little at each step (day 27).

A block that has come belongs to no request yet, and is not in the tree. It counts as idle: if the
running requests need its room they get it, and the block is read again when its request starts.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from kestrel.cache.fetch import Blocks, Fetch
from kestrel.engine.request import Request

AHEAD_BYTES = 16 << 20  # that one request's thread may read before the engine has taken them
LONGEST_SLICE = 0.02  # seconds that a step may spend on putting blocks in the pool
GATHER_SECONDS = 0.05  # that an idle engine waits for a whole batch, so that it starts in order

Place = Callable[[np.ndarray], int | None]  # put KV in a block of the pool, if there is room


class Prefetcher:
    def __init__(self, block_bytes: int) -> None:
        self.fetches: dict[Request, Fetch] = {}
        self._ahead = max(2, AHEAD_BYTES // block_bytes)
        self._news, self._collected = threading.Event(), -math.inf

    @property
    def held(self) -> int:
        return sum(len(fetch.blocks) for fetch in self.fetches.values())

    @property
    def under_way(self) -> list[Fetch]:
        return [fetch for fetch in self.fetches.values() if not fetch.done]

    def has_tried(self, request: Request, wanted: Sequence[bytes], blocks: Blocks) -> bool:
        """Start reading, unless the same blocks are on their way for another request."""
        if request not in self.fetches:
            if any(fetch.wanted[0] == wanted[0] for fetch in self.under_way):
                return False
            self.fetches[request] = Fetch(blocks, wanted, self._ahead, self._news)
        return self.fetches[request].done

    def collect(self, place: Place) -> None:
        """Take turns, so that a short fetch does not wait behind a long one.

        It takes at most as long as has passed since the last call, so steps take twice as long.
        """
        self._news.clear()
        now = time.perf_counter()
        end = now + min(now - self._collected, LONGEST_SLICE)
        while ready := [fetch for fetch in self.under_way if not fetch.arrived.empty()]:
            for fetch in ready:
                fingerprint, data = fetch.take()
                if data is not None and (block := place(data)) is not None:
                    fetch.blocks[fingerprint] = block
                else:
                    fetch.stop()
            if time.perf_counter() > end:
                self._news.set()  # more may be waiting
                break
        self._collected = time.perf_counter()

    def wait(self, place: Place, seconds: float = math.inf) -> bool:
        """Collect until a fetch ends, or for `seconds`. Return whether one did."""
        start, watched = time.perf_counter(), self.under_way
        while self.under_way:
            some = any(fetch.done for fetch in watched)
            left = start + (GATHER_SECONDS if some else seconds) - time.perf_counter()
            if left <= 0:
                break
            self._news.wait(min(left, 1))
            self.collect(place)
        return any(fetch.done for fetch in watched)

    def give_up_block(self) -> int:
        """The last block of the youngest fetch that has any."""
        fetch = next(fetch for fetch in reversed(self.fetches.values()) if fetch.blocks)
        fetch.stop()
        return fetch.blocks.popitem()[1]

    def drop(self, request: Request) -> list[int]:
        """Forget a request. Return the blocks that it has not claimed."""
        if (fetch := self.fetches.pop(request, None)) is None:
            return []
        fetch.stop()
        return list(fetch.blocks.values())
