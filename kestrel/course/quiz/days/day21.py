"""Questions on paged attention and its batches (day 21)."""

from dataclasses import replace
from random import Random

from kestrel.base.rounding import cdiv
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.kernels.interface import Span, make_batch


def _slots(spans: list[Span], early: int, side_by_side: bool) -> str:
    """What a student gets who counts positions `early`, or looks up only B's first one."""
    moved = [replace(span, start=span.start - early) for span in spans]
    a, *b = make_batch(moved, 4).slots.tolist()
    return f"`{[a, *(range(b[0], b[0] + len(b)) if side_by_side else b)]}`"


def slots_of_a_step(dice: Random) -> Question:
    blocks = dice.sample(range(1, 10), 6)
    while blocks[5] == blocks[4] + 1:
        dice.shuffle(blocks)
    a = Span([0], dice.randint(8, 11), blocks[:3], True)
    b = Span([0] * 4, dice.choice([6, 7]), blocks[3:], True)
    batch = make_batch([a, b], 4)
    slots = batch.slots.tolist()
    early = "That is one position early. `start` already counts from 0."
    crossing = (
        "B crosses into another block, which need not be the next one in the pool. Look each "
        "position up in the table."
    )
    slips = {
        _slots([a, b], 1, False): early,
        _slots([a, b], 0, True): crossing,
        _slots([a, b], 1, True): "\n\n".join([early, crossing]),
        _slots([replace(a, start=0), replace(b, start=1)], 0, False): "That looks up each token's "
        "row in the batch. A table is read by the token's position in its own sequence.",
    }
    rows = "\n".join(
        f"| {name} | {len(span.token_ids)} | {span.start} | `{span.block_table}` |"
        for name, span in zip("AB", (a, b), strict=True)
    )
    places = [divmod(position, 4) for position in batch.positions.tolist()]
    return choice_of(
        dice,
        "slots_of_a_step",
        "A step has these two spans, in this order. Blocks hold 4 tokens. What is `batch.slots`?"
        f"\n\n| Span | New tokens | `start` | `block_table` |\n|---|---|---|---|\n{rows}",
        f"`{slots}`",
        slips,
        f"The five rows have the positions `{batch.positions.tolist()}`. Divide each by 4, to get "
        f"an entry of its own table and an offset: `{places}`. Those entries hold the blocks "
        f"`{[slot // 4 for slot in slots]}`. A slot is 4 times its block, plus its offset.",
    )


def blocks_visited(dice: Random) -> Question:
    size = dice.choice([4, 8, 16])
    lone = [size * dice.randint(2, 6), size * dice.randint(2, 6) + dice.randint(1, size - 1)]
    count = dice.randint(4, 6)
    start = size * dice.randint(1, 4) - dice.randint(1, 3)
    spans = [Span([0], position, range(8), True) for position in lone]
    positions = make_batch([*spans, Span([0] * count, start, range(8), False)], size).positions
    visits = [cdiv(position + 1, size) for position in positions.tolist()]
    return sum_of(
        "blocks_visited",
        f"Blocks hold {size} tokens. In one step, A has a new token at position {lone[0]}, and B "
        f"has one at position {lone[1]}. C has a chunk of {count} tokens, which starts at position "
        f"{start}. Positions count from 0. For one head of one layer, each row calls "
        "`paged_attention`, which calls `add_block` once for each block that the row must read. "
        "How many calls of `add_block` are there?",
        sum(visits),
        {
            visits[0] + visits[1] + visits[-1]: "Each of C's rows makes its own walk through the "
            "table.",
            visits[0] + visits[1] + count * visits[-1]: "C's first rows must not read the block "
            "that only its later rows reach. That is the causal mask.",
            sum(cdiv(position, size) for position in positions.tolist()): "A token attends to "
            "itself, so its `length` is its position plus one.",
        },
        f"The rows have the positions `{positions.tolist()}`. A row reads the blocks that hold "
        f"positions 0 to its own, so they read `{visits}` blocks. The sum is {sum(visits)}.",
    )


def _scattered(dice: Random) -> str:
    table, pool = dice.sample(range(4), 3), [dice.sample(range(1, 10), 2) for _ in range(4)]
    return f"attend({pool}, table={table}, position={dice.choice([2, 4])})"


WALK = Part(
    "This should be paged attention for the token at `position`, in blocks of 2. To keep it small, "
    "all the scores are equal, and each value in `pool` is one number. It returns the accumulator "
    "and the denominator.",
    """
    def attend(pool, table, position):
        accumulator, denominator = 0, 0
        length = position + 1
        for start in range(0, length, 2):
            block = table[start // 2]
            values = pool[block][: length - start]
            accumulator += sum(values)
            denominator += len(values)
        return accumulator, denominator
    """,
    [
        Mutation("position + 1", "position", "A token must attend to itself too."),
        Mutation(
            "position + 1", "2 * len(table)", "The table can have slots after the token's own."
        ),
        Mutation(
            "table[start // 2]",
            "table[0] + start // 2",
            "A sequence's blocks are not side by side. Each one must be looked up in the table.",
        ),
        Mutation(
            "table[start // 2]",
            "start // 2",
            "That is the entry of the table, not the block that it holds.",
        ),
        Mutation(
            "[: length - start]",
            "[: length - start + 1]",
            "That reads one slot past the text, which holds what an earlier owner left there.",
        ),
        Mutation(
            "[: length - start]",
            "[:length]",
            "The earlier blocks have used up `start` of the tokens.",
        ),
        Mutation(
            "+= len(values)", "+= len(pool[block])", "The last block may be only partly full."
        ),
        Mutation(
            "+= len(values)",
            "+= 1",
            "The denominator gets a weight for each token, not for each block.",
        ),
        Mutation(
            "range(0, length, 2)",
            "range(0, length - 1, 2)",
            "That skips a last block which holds only one token.",
        ),
        Mutation(
            "range(0, length, 2)",
            "range(0, length // 2, 2)",
            "`start` counts tokens, and not blocks.",
        ),
    ],
    _scattered,
)


def fix_the_walk(dice: Random) -> Question:
    return which_change(dice, "fix_the_walk", WALK)


QUESTIONS = [slots_of_a_step, blocks_visited, fix_the_walk]
