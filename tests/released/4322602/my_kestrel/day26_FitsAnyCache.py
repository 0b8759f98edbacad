import math


class FitsAnyCache:
    """The same, with a bonus in proportion to the number of blocks that the cache holds."""

    def __init__(self) -> None:
        self.clock = 0
        self.cached: set[bytes] = set()
        self.uses: dict[bytes, int] = {}  # least recently used first

    def rank(self, fingerprint: bytes) -> float:
        self.clock += 1
        self.cached.add(fingerprint)
        uses = self.uses[fingerprint] = self.uses.pop(fingerprint, 0) + 1
        if len(self.uses) > 64 * len(self.cached):  # forget the older half
            self.uses = dict(list(self.uses.items())[len(self.uses) // 2 :])
        return self.clock + 2 * len(self.cached) * math.log2(uses)

    def evicted(self, fingerprint: bytes) -> None:
        self.cached.discard(fingerprint)
