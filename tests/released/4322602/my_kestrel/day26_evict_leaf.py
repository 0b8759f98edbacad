from kestrel.cache.tree import Entry
import heapq


def evict(self) -> Entry:
    """Remove the lowest-ranked leaf that nobody is using."""
    while self.leaves:
        _, ticket, entry = heapq.heappop(self.leaves)
        if ticket != entry.ticket:
            continue
        del self.entries[entry.fingerprint]
        entry.evicted = True
        self.idle -= 1
        if entry.parent:
            entry.parent.children -= 1
            self.offer(entry.parent)
        self.policy.evicted(entry.fingerprint)
        return entry
    raise RuntimeError("No block can be evicted. Does each fingerprint cover its parent's?")


evict_leaf = evict
