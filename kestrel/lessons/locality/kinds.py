"""Sort a cache's misses into three kinds: compulsory, capacity and conflict (day 3).

The same lines go to a twin of equal size, in which any line may go anywhere. A miss on a line
never seen before is compulsory. One that the twin shares is of capacity. The rest are conflicts.
The tables are written out, because numba's dictionary is slower than all the rest of the simulator.
"""

import numba
import numpy as np

COMPULSORY, CAPACITY, CONFLICT = range(3)
LINE_NUMBER, NEWER, OLDER, NEXT = range(4)  # a node's fields; NEXT is in its bucket's chain


@numba.njit(inline="always")
def _hash(key: int, slots: int) -> int:
    return (key * 0x61C8864680B583EB >> 32) & (slots - 1)


@numba.njit(cache=True)
def _twin_holds(lines: np.ndarray, nodes: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """The nodes are a ring in order of use, closed by node 0. `buckets` finds a line's node."""
    held = np.empty(len(lines), np.bool_)
    for i, line in enumerate(lines):
        home = _hash(line, len(buckets))
        node = buckets[home]
        while node and nodes[node, LINE_NUMBER] != line:
            node = nodes[node, NEXT]
        held[i] = node != 0
        if not node:  # take over the oldest node, and move it from its old chain to this one
            node = nodes[0, NEWER]
            old_home = _hash(nodes[node, LINE_NUMBER], len(buckets))
            before = buckets[old_home]
            if before == node:
                buckets[old_home] = nodes[node, NEXT]
            elif nodes[node, LINE_NUMBER] >= 0:
                while nodes[before, NEXT] != node:
                    before = nodes[before, NEXT]
                nodes[before, NEXT] = nodes[node, NEXT]
            nodes[node, LINE_NUMBER], nodes[node, NEXT], buckets[home] = line, buckets[home], node
        newer, older = nodes[node, NEWER], nodes[node, OLDER]
        nodes[older, NEWER], nodes[newer, OLDER] = newer, older
        newest = nodes[0, OLDER]
        nodes[node, NEWER], nodes[node, OLDER] = 0, newest
        nodes[newest, NEWER] = nodes[0, OLDER] = node
    return held


@numba.njit(cache=True)
def _mark(groups: np.ndarray, bits: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, int]:
    """Set bits in a hash table of (group, bits) rows. Return which were new, and the rows added."""
    new, added = np.empty(len(groups), np.bool_), 0
    for i, group in enumerate(groups):
        slot = _hash(group, len(table))
        while table[slot, 1] and table[slot, 0] != group:
            slot = (slot + 1) & (len(table) - 1)
        added += table[slot, 1] == 0
        new[i] = table[slot, 1] & bits[i] == 0
        table[slot, 0], table[slot, 1] = group, table[slot, 1] | bits[i]
    return new, added


class Twin:
    """A fully associative LRU cache of `size` lines, which remembers every line it has seen."""

    def __init__(self, size: int) -> None:
        ring = np.arange(size + 1)
        self.nodes = np.column_stack([~ring, np.roll(ring, -1), np.roll(ring, 1), 0 * ring])
        self.buckets = np.zeros(4 << int(size).bit_length(), np.int32)
        self.seen, self.groups = np.zeros((1, 2), np.int64), 0  # a bit a line, in groups of 64

    def kinds(self, lines: np.ndarray) -> np.ndarray:
        """For each access, the kind of miss that it is if the real cache misses it."""
        if (most := self.groups + len(lines)) >= len(self.seen) * 3 // 4:
            groups, bits = self.seen[self.seen[:, 1] != 0].T.copy()
            self.seen = np.zeros((1 << (most * 3 // 2).bit_length(), 2), np.int64)
            _mark(groups, bits, self.seen)
        new, added = _mark(lines >> 6, 1 << (lines & 63), self.seen)
        self.groups += added
        held = _twin_holds(lines, self.nodes, self.buckets)
        return CAPACITY + held.view(np.uint8) - new.view(np.uint8)
