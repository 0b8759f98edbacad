"""Questions on fragmentation, blocks and their holders (day 20)."""

from random import Random

from kestrel.course.quiz.mutants import Mutation, Part, which_input
from kestrel.course.quiz.question import Question, sum_of
from kestrel.engine.pool import BlockPool
from kestrel.lessons.decoding.fragmentation import Job, Stretches
from kestrel.lessons.decoding.paged import BlockTable


def _gaps(memory: Stretches) -> list[int]:
    edges = [0, *(edge for place in sorted(memory.places.values()) for edge in place), memory.slots]
    return [end - start for start, end in zip(edges[::2], edges[1::2], strict=True) if end > start]


def longest_stretch_left(dice: Random) -> Question:
    while True:
        sizes, late = dice.choices(range(100, 800, 100), k=6), dice.randrange(100, 600, 100)
        memory = Stretches(sum(sizes) + dice.choice([100, 200, 300]), lambda final: final)
        jobs = {name: Job(1, size) for name, size in zip("ABCDEF", sizes, strict=True)}
        for job in jobs.values():
            memory.fit(job)
        ended = sorted(dice.sample("ABCDEF", 3))
        for name in ended:
            memory.release(jobs[name])
        before = _gaps(memory)
        fitted, after = memory.fit(last := Job(1, late)), _gaps(memory)
        if fitted and len(after) > 1 and max(after) != max(before):
            break
    listed = ", ".join(f"{name} = {job.final}" for name, job in jobs.items())
    return sum_of(
        "longest_stretch_left",
        f"A server has {memory.slots:,} slots, all free. Each request gets one unbroken stretch, "
        "at the start of the first gap that has room, and is never moved. Six requests reserve "
        f"these numbers of slots, in order: {listed}. Then {ended[0]}, {ended[1]} and {ended[2]} "
        f"end, and G reserves {late}. What is the most that one more request could now reserve?",
        max(after),
        {
            max(jobs[name].final for name in ended): "Free stretches that touch make one gap, and "
            "G takes part of a gap. Draw the memory.",
            max(before): "That was the longest gap before G came. G takes the first gap that has "
            "room, even if a later one would suit it better.",
            sum(after): "That is all the free slots, but they are not side by side. This is "
            "external fragmentation.",
        },
        f"Once the three have ended, the gaps from left to right hold `{before}` slots. G starts "
        f"at slot {memory.places[last][0]:,}, which leaves `{after}`. So {sum(after):,} slots are "
        f"free, but the longest stretch is {max(after):,}.",
    )


def free_after_the_parent_ends(dice: Random) -> Question:
    size, total = dice.choice([4, 8, 16]), dice.choice([24, 30, 32, 40])
    pool, length = BlockPool(total, size), 7 * size + dice.randint(1, size - 1)
    full = dice.sample(range(2, 7), 2)
    forks = [blocks * size + dice.randint(1, size - 1) for blocks in full]
    ends = [fork + dice.randint(size, 3 * size) for fork in forks]
    parent, held = BlockTable(pool), []
    parent.grow(length)
    for fork, end in zip(forks, ends, strict=True):
        child = parent.fork(fork)
        child.grow(end)
        held.append(len(child.blocks))
    with_parent = pool.free
    parent.release()
    return sum_of(
        "free_after_the_parent_ends",
        f"A pool has {total} blocks of {size} slots. Text A has KV for {length} tokens. B forks "
        f"from A's first {forks[0]} tokens, and grows to {ends[0]}. C forks from A's first "
        f"{forks[1]} tokens, and grows to {ends[1]}. A fork shares only full blocks. Then A ends, "
        "and releases its table. How many blocks are free?",
        pool.free,
        {
            total - sum(held): "B and C both hold some of the same blocks. Count those once.",
            pool.free + 1: "That shares one block too many. A block that the fork only partly "
            "fills is not shared.",
            pool.free + max(full): "A block is freed when its last holder releases it, and not "
            "when the text that wrote it ends.",
            with_parent: "A has ended, so the blocks that only A held are free again.",
        },
        f"B's table has {held[0]} blocks, and its first {full[0]} are A's. C's has {held[1]}, and "
        f"its first {full[1]} are A's. So {min(full)} blocks are in both tables, and {held[0]} + "
        f"{held[1]} − {min(full)} = {total - pool.free} still have a holder. That leaves "
        f"{pool.free} free.",
    )


def _append(dice: Random) -> str:
    size, blocks = dice.choice([4, 8]), dice.randint(1, 3)
    position = blocks * size - dice.choice([0, 0, 1, 1, 2, 3])
    *table, free = dice.sample(range(1, 10), blocks + 1)
    return f"append({table}, position={position}, size={size}, free={free})"


APPEND = Part(
    "A text is about to write the KV of the token at `position`, which counts from 0. This should "
    "add the block `free` to its table if that token needs it. It returns the number of blocks in "
    "the table, and the token's slot.",
    """
    def append(table, position, size, free):
        tokens = position + 1
        needed = (tokens + size - 1) // size
        if needed > len(table):
            table = table + [free]
        block = table[position // size]
        return len(table), block * size + position % size
    """,
    [
        Mutation(
            "(tokens + size - 1) // size",
            "tokens // size + 1",
            "The bug takes a block too many when the token exactly fills the last one.",
        ),
        Mutation(
            "position + 1",
            "position",
            "Positions count from 0, so the bug counts one token too few. A token that opens a "
            "block then gets none.",
        ),
        Mutation(
            "table + [free]",
            "[free] + table",
            "The bug puts a new block at the front of the table, which shifts all the others.",
        ),
        Mutation(
            "table[position // size]",
            "table[tokens // size]",
            "The bug looks for a block's last token in the next entry, which does not exist.",
        ),
    ],
    _append,
)


def token_that_shows_the_bug(dice: Random) -> Question:
    return which_input(dice, "token_that_shows_the_bug", APPEND)


QUESTIONS = [longest_stretch_left, free_after_the_parent_ends, token_that_shows_the_bug]
