"""Questions on online softmax and FlashAttention (day 16)."""

from math import log
from random import Random

from kestrel.base.rounding import cdiv
from kestrel.course.exercises.day16 import merge_summaries
from kestrel.course.quiz.mutants import Mutation, Part, which_input
from kestrel.course.quiz.question import Question, sum_of

LN2 = log(2)


def denominator_after_two_tiles(dice: Random) -> Question:
    old, denominator, rise = dice.randint(3, 7), dice.randint(3, 9), dice.randint(1, 3)
    top = old + rise
    first = dice.sample([top, top - dice.randint(1, 3)], 2)
    second = [top - dice.randint(1, 3) for _ in range(2)]
    summary = old * LN2, float(denominator)
    for score in (*first, *second):
        summary = merge_summaries(summary, (score * LN2, 1.0))
    answer = round(summary[1], 3)
    one, two = (sum(2.0 ** (score - top) for score in tile) for tile in (first, second))
    kept = denominator / 2**rise
    return sum_of(
        "denominator_after_two_tiles",
        "This question uses 2 in place of $e$, so a score $x$ has the weight "
        f"$2^{{x - m}}$. An online softmax has the running maximum $m = {old}$ and the denominator "
        f"{denominator}. It then reads the tile `{first}`, and after that the tile `{second}`. "
        "What is its denominator now? Give it as a decimal, without rounding.",
        answer,
        {
            denominator + one + two: "The maximum rose, so the old denominator must be rescaled.",
            denominator * 2**rise + one + two: "The factor is upside down. A higher maximum makes "
            "every earlier weight smaller.",
            kept + one + two * 2 ** (top - max(second)): "The second tile is measured from the "
            "running maximum, and not from its own largest score.",
        },
        f"The first tile raises the maximum from {old} to {top}, so the old denominator is divided "
        f"by {2**rise}, and becomes {kept:g}. That tile's weights add {one:g}. The second tile "
        f"leaves the maximum alone, so nothing is rescaled, and its weights add {two:g}. The total "
        f"is {answer:g}.",
    )


def keys_and_values_loaded(dice: Random) -> Question:
    rows, keys = dice.sample([16, 32, 64, 128], 2)
    while not 0.5 <= keys / rows <= 4:
        rows, keys = dice.sample([16, 32, 64, 128], 2)
    programs = dice.choice([n for n in range(4, 9) if n * rows % keys == 0])
    n, dim = programs * rows, dice.choice([16, 32, 64, 128])
    tiles = [cdiv(end, keys) for end in range(rows, n + 1, rows)]
    kib = 2 * keys * dim * 4 // 1024
    return sum_of(
        "keys_and_values_loaded",
        f"Causal FlashAttention runs on {n} tokens in `float32`, with $d = {dim}$. A program owns "
        f"{rows} queries, and loads keys and values in whole tiles of {keys} tokens. It skips a "
        "tile only if all its queries are forbidden to use it. There is no cache. How many KiB of "
        "keys and values do all the programs load together?",
        sum(tiles) * kib,
        {
            programs * n // keys * kib: "That loads every tile. A program stops after the tile "
            "that holds its last query's own key.",
            n // keys * kib: "That loads each tile once. Every program loads for itself.",
            sum(tiles) * kib // 2: "That is the keys alone. Each key comes with a value.",
            programs * n // keys * kib // 2: "The mask saves less than half, because the tiles on "
            "the diagonal are loaded whole.",
        },
        f"There are {programs} programs. Each needs the tiles up to its last query, so they load "
        f"`{tiles}` tiles, which is {sum(tiles)} in all. A tile of keys with its values is 2 × "
        f"{keys} × {dim} × 4 bytes, or {kib} KiB. That makes {sum(tiles) * kib} KiB.",
    )


def _tiles(dice: Random) -> str:
    scores = dice.choices(range(6), k=6)
    return f"denominator({[scores[:2], scores[2:4], scores[4:]]})"


ONLINE = Part(
    "This should return the denominator of a safe softmax, in one pass over the tiles of a row. "
    "It uses 2 in place of $e$, to keep the numbers simple.",
    """
    def denominator(tiles):
        maximum, total = max(tiles[0]), 0.0
        for tile in tiles:
            new_max = max(maximum, *tile)
            total = total * 2 ** (maximum - new_max)
            total += sum(2 ** (x - new_max) for x in tile)
            maximum = new_max
        return total
    """,
    [
        Mutation(
            "(maximum - new_max)",
            "(new_max - maximum)",
            "The bug turns the factor upside down, which shows if a later tile raises the maximum.",
        ),
        Mutation(
            "max(maximum, *tile)",
            "max(tile)",
            "The bug lets the maximum fall, which shows if the last tile lacks the largest score.",
        ),
        Mutation(
            "(x - new_max)",
            "(x - maximum)",
            "The bug measures a tile from the old maximum, which shows if a later tile raises it.",
        ),
        Mutation(
            "maximum = new_max",
            "maximum = max(tile)",
            "The bug forgets the maximum after a lower tile, so the next tile is added to a total "
            "that was measured from another maximum.",
        ),
    ],
    _tiles,
)


def row_that_shows_the_bug(dice: Random) -> Question:
    return which_input(dice, "row_that_shows_the_bug", ONLINE)


QUESTIONS = [denominator_after_two_tiles, keys_and_values_loaded, row_that_shows_the_bug]
