"""Questions on eviction (day 26)."""

from random import Random

from kestrel.cache.eviction import LRU, Policy
from kestrel.cache.policies import FIFO, LFU
from kestrel.cache.tree import Entry, PrefixTree
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.traffic.replay import serve


def _hits(policy: Policy, requests: list[list[bytes]], capacity: int) -> list[int]:
    tree = PrefixTree(policy)
    return [serve(tree, request, capacity) for request in requests]


def blocks_that_hit_under_lru(dice: Random) -> Question:
    while True:
        sizes = dict(zip("ABC", dice.choices(range(2, 6), k=3), strict=True))
        capacity, asked = sum(sizes.values()) - dice.randint(1, 3), dice.choices("ABC", k=7)
        requests = [[f"{name}{n}".encode() for n in range(sizes[name])] for name in asked]
        hits = _hits(LRU(), requests, capacity)
        partial = [n for n, name in zip(hits, asked, strict=True) if 0 < n < sizes[name]]
        if len(set(asked)) == 3 and capacity > max(sizes.values()) and len(partial) >= 2:
            break
    return sum_of(
        "blocks_that_hit_under_lru",
        f"Documents A, B and C fill {sizes['A']}, {sizes['B']} and {sizes['C']} blocks, and share "
        f"none. A cache of {capacity} blocks starts empty. Requests ask for `{' '.join(asked)}`, "
        "one at a time. Ignore the rule that the last token must run: a request's last block can "
        "hit too. A request first pins its hits, and then adds its missing blocks one by one. A "
        "miss in a full cache evicts one block: the least recently used leaf that the request has "
        "not pinned. How many blocks hit in all?",
        sum(hits),
        {
            sum(_hits(FIFO(), requests, capacity)): "That evicts in order of arrival. Under LRU, a "
            "hit makes a block young again.",
            sum(_hits(LRU(), requests, 99)): "That is for a cache with room for all three.",
            sum(hits) - sum(partial): "A document does not go all at once. It loses its tail, and "
            "what is left of its head still hits.",
        },
        "Each miss in a full cache takes the last cached block of the document that was used "
        f"longest ago. A request hits on what is left of its head. The seven requests get `{hits}` "
        f"hits, which is {sum(hits)} in all.",
    )


def _victims(parents: dict[str, str], ranks: dict[str, int], pinned: str) -> list[str]:
    """The first three that the engine's tree evicts. A first block's parent is ""."""
    tree, entries = PrefixTree(LRU()), dict[str, Entry]()
    for name, parent in parents.items():
        entries[name] = tree.add(name.encode(), entries.get(parent), block=0)
    for name, entry in entries.items():
        entry.rank, entry.users = ranks[name], int(name in pinned)
        tree.offer(entry)
    return [tree.evict().fingerprint.decode() for _ in range(3)]


def next_three_victims(dice: Random) -> Question:
    names = "PQRSTUV"
    while True:
        parents = {"P": ""} | {name: dice.choice(names[:n]) for n, name in enumerate(names) if n}
        ranks = dict(zip(names, dice.sample(range(1, 20), 7), strict=True))
        leaves = [name for name in names if name not in parents.values()]
        if len(leaves) < 4:
            continue
        pinned = dice.choice(leaves)
        while parents[pinned[-1]]:
            pinned += parents[pinned[-1]]
        answer = _victims(parents, ranks, pinned)
        orders = [
            _victims(dict.fromkeys(names, ""), ranks, pinned),
            _victims(parents, ranks, ""),
            sorted(set(leaves) - set(pinned), key=ranks.__getitem__)[:3],
            _victims(parents, {name: -rank for name, rank in ranks.items()}, pinned),
        ]
        if len({tuple(order) for order in (answer, *orders)}) >= 4:
            break
    causes = [
        "An entry with a cached child is no candidate, however low its rank.",
        "An entry that a running request has pinned is never evicted.",
        "A parent becomes a candidate as soon as its last child has gone.",
        "The lowest rank goes first, and not the highest.",
    ]
    rows = "\n".join(
        f"| {name} | {parents[name] or '`None`'} | {ranks[name]} | {int(name in pinned)} |"
        for name in names
    )
    first = ", ".join(name for name in leaves if name not in pinned)
    return choice_of(
        dice,
        "next_three_victims",
        "A prefix tree has these entries. It evicts three times, and nothing else happens in "
        "between. Which entries go, in order?\n\n"
        f"| Entry | Parent | Rank | Users |\n|---|---|---|---|\n{rows}",
        ", ".join(answer),
        {", ".join(order): why for order, why in zip(orders, causes, strict=True)},
        f"A candidate has no users and no children, so at first the candidates are {first}. The "
        f"lowest rank is {answer[0]}'s. After each eviction, the victim's parent joins them if it "
        f"has no users and no child left. So {answer[1]} goes next, and then {answer[2]}.",
    )


class _Ghosts(LFU):
    def evicted(self, fingerprint: bytes) -> None:
        """The count stays."""


def hits_under_lfu(dice: Random) -> Question:
    wanted = dice.choice([3, 4, 5, 7])
    while True:
        asked = dice.choices("ABCDE", dice.sample([4, 3, 2, 2, 1], 5), k=12)
        requests = [[name.encode()] for name in asked]
        hits, lru = _hits(LFU(), requests, 3), sum(_hits(LRU(), requests, 3))
        if sum(hits) == wanted != lru:
            break
    return sum_of(
        "hits_under_lfu",
        "A cache of three blocks starts empty. Twelve requests, of one block each, ask for "
        f"`{' '.join(asked)}`. Ignore the rule that the last token must run. Every block that "
        "misses is put in the cache. The policy is LFU: it evicts the block with the fewest uses "
        "since it last arrived. Of several such blocks, it evicts the least recently used. How "
        "many requests hit?",
        sum(hits),
        {
            12 - sum(hits): "That is the number of misses.",
            sum(_hits(_Ghosts(), requests, 3)): "That keeps an evicted block's count, as a ghost "
            "entry would. LFU starts again from one.",
            lru: "That is LRU's result. LFU looks at age only when the counts are equal.",
        },
        "Keep a count for each cached block. It starts at 1, rises with each hit, and is lost at "
        "eviction. Counting from 1, the requests that hit are "
        f"`{[n for n, hit in enumerate(hits, 1) if hit]}`. That is {sum(hits)} of them.",
    )


QUESTIONS = [blocks_that_hit_under_lru, next_three_victims, hits_under_lfu]
