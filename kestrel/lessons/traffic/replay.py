"""Run the engine's own tree and policies over a trace, with no model and no KV (day 26)."""

from bisect import bisect_left
from collections.abc import Sequence

from kestrel.cache.eviction import Policy
from kestrel.cache.policies import POLICIES
from kestrel.cache.tree import Entry, PrefixTree
from kestrel.lessons.traffic.trace import Trace

NAMES = (*POLICIES, "belady")


def serve(tree: PrefixTree, request: Sequence[bytes], capacity: int) -> int:
    """Put one request through a cache of `capacity` blocks, and return how many of them hit."""
    hits, used = 0, list[Entry]()
    for name in request[:capacity]:  # of a request larger than the cache, the head is kept
        if entry := tree.entries.get(name):
            hits += 1
        else:
            if len(tree.entries) == capacity:
                tree.evict()
            entry = tree.add(name, used[-1] if used else None, block=0)
        tree.pin(entry)
        used.append(entry)
    for entry in reversed(used):
        tree.unpin(entry)  # which asks the policy for its rank
    return hits


def count_hits(
    trace: Trace, policy: str | Policy, capacity: int, tree: type[PrefixTree] = PrefixTree
) -> int:
    """`policy` is one of NAMES, or a policy object that has not been used before."""
    if capacity < 1:
        raise ValueError(f"A cache needs at least one block, not {capacity}.")
    if isinstance(policy, str):
        if policy not in NAMES:
            raise ValueError(f"The policy must be one of {', '.join(NAMES)}; not {policy!r}.")
        policy = Belady(trace, capacity) if policy == "belady" else POLICIES[policy]()
    cache = tree(policy)
    return sum(serve(cache, request, capacity) for request in trace)


def hit_ratio(
    trace: Trace, policy: str | Policy, capacity: int, tree: type[PrefixTree] = PrefixTree
) -> float:
    """The share of all block references that hit."""
    return count_hits(trace, policy, capacity, tree) / max(1, sum(map(len, trace)))


def reuse_distances(trace: Trace) -> list[int]:
    """For each use of a block after its first: the smallest LRU cache in which it would hit."""
    stack: list[int] = []  # the time of every block's last use, oldest first
    last: dict[bytes, int] = {}
    distances, clock = [], 0
    for request in trace:
        places = [bisect_left(stack, last[name]) for name in request if name in last]
        distances += [len(stack) - place for place in places]
        for place in places:  # a head is above its tail, so no later place moves
            del stack[place]
        for name in reversed(request):
            last[name] = clock = clock + 1
            stack.append(clock)
    return distances


class Belady:
    """Furthest next use. No policy gets more hits, and no engine can run it: it reads ahead."""

    def __init__(self, trace: Trace, capacity: int) -> None:
        next_use: dict[bytes, int] = {}
        self.ranks = []  # in the reverse of the order that they will be asked for
        for now in reversed(range(len(trace))):
            for name in trace[now][:capacity]:
                self.ranks.append(-next_use.get(name, len(trace)))
                next_use[name] = now

    def rank(self, fingerprint: bytes) -> float:
        return self.ranks.pop()

    def evicted(self, fingerprint: bytes) -> None:
        """The future is not changed by it."""
