import math


class BeatsLRU:
    """Recency, plus 400 ticks for each doubling of a block's uses. Counts outlive eviction."""

    def __init__(self) -> None:
        self.clock = 0
        self.uses: dict[bytes, int] = {}  # least recently used first

    def rank(self, fingerprint: bytes) -> float:
        self.clock += 1
        uses = self.uses[fingerprint] = self.uses.pop(fingerprint, 0) + 1
        if len(self.uses) > 100_000:  # a server runs for months: forget the older half
            self.uses = dict(list(self.uses.items())[50_000:])
        return self.clock + 400 * math.log2(uses)

    def evicted(self, fingerprint: bytes) -> None:
        pass
