from kestrel.cache.tree import Entry
import heapq


def offer(self, entry: Entry) -> None:
    """Give the entry a place in the heap, if it is a leaf that nobody is using."""
    if entry.users or entry.children:
        return
    entry.ticket = next(self.tickets)
    heapq.heappush(self.leaves, (entry.rank, entry.ticket, entry))
    if len(self.leaves) > 2 * len(self.entries):  # mostly stale: hits, and no evictions
        self.leaves = [place for place in self.leaves if place[1] == place[2].ticket]
        heapq.heapify(self.leaves)


offer_leaf = offer
