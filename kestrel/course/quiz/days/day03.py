"""Questions on a cache in software (day 3)."""

from collections.abc import Sequence
from math import gcd
from random import Random

from kestrel.course.quiz.listing import listed
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.lines import LINE
from kestrel.lessons.locality.simulator import SimulatedCache


def _missed(lines: Sequence[int], sets: int, ways: int) -> list[bool]:
    cache = SimulatedCache(Level("L1", sets * ways * LINE, ways))
    return cache.access([LINE * line for line in lines]).tolist()


def _missed_by_arrival(lines: Sequence[int], sets: int, ways: int) -> list[bool]:
    """A cache in which a hit does not make its line recent."""
    held: list[list[int]] = [[] for _ in range(sets)]
    missed = []
    for line in lines:
        missed.append(line not in held[line % sets][-ways:])
        if missed[-1]:
            held[line % sets].append(line)
    return missed


def _letters(missed: Sequence[bool]) -> str:
    return f"`{' '.join('M' if miss else 'H' for miss in missed)}`"


def hits_and_misses(dice: Random) -> Question:
    while True:
        busy = dice.randrange(2)
        pool = [*dice.sample(range(busy, 8, 2), 3), *dice.sample(range(1 - busy, 8, 2), 2)]
        lines = dice.choices(pool, weights=[3, 2, 2, 1, 1], k=10)
        if len(set(lines)) < 5:
            continue
        right, by_arrival = _missed(lines, 2, 2), _missed_by_arrival(lines, 2, 2)
        if right == by_arrival:
            continue
        anywhere, both = _missed(lines, 1, 4), _missed_by_arrival(lines, 1, 4)
        if len({tuple(each) for each in (right, by_arrival, anywhere, both)}) == 4:
            break
    addresses = [LINE * line + dice.randrange(0, LINE, 8) for line in lines]
    return choice_of(
        dice,
        "hits_and_misses",
        "An empty LRU cache has 2 sets of 2 ways, and lines of 64 bytes. A program reads one byte "
        f"at each of the addresses {listed(addresses)}, in that order. Which reads hit (`H`), and "
        "which miss (`M`)?",
        _letters(right),
        {
            _letters(by_arrival): "That evicts the line that arrived first. Under LRU, a hit makes "
            "its line the most recent again.",
            _letters(anywhere): "That lets a line take any of the four places. It may use only the "
            "two ways of its own set.",
            _letters(both): "That keeps the last four lines to arrive. Each set keeps its own two "
            "lines, and a hit makes its line the most recent again.",
        },
        f"Dividing by 64 gives the lines {listed(lines)}. Set 0 sees the even ones "
        f"({listed(n for n in lines if n % 2 == 0)}), and set 1 sees the odd ones "
        f"({listed(n for n in lines if n % 2)}). A read hits if its line is one of the last two "
        f"different lines that its set has seen. That gives {_letters(right)}.",
    )


def tallest_column_kept(dice: Random) -> Question:
    sets, ways = dice.choice([32, 64, 128]), dice.choice([2, 4, 8])
    step = dice.choice([2, 4, 6, 8, 12, 16, 24, 40, 48])  # lines from one row to the next
    used = sets // gcd(sets, step)
    return sum_of(
        "tallest_column_kept",
        f"An LRU cache has {sets} sets of {ways} ways, and lines of 64 bytes. A row-major float32 "
        f"matrix has {16 * step} columns, and starts at address 0. A loop reads down column 0, and "
        "then down column 1. At most how many rows can the matrix have, if every read of column 1 "
        "is to hit?",
        used * ways,
        {
            sets * ways: "That is the whole cache. Does the column reach every set?",
            used: "That is the number of sets that the column reaches. Each has several ways.",
            ways: "That would be so if every row fell in one set. List the first few rows' sets.",
        },
        f"Column 1 is in the same lines as column 0, so they must all stay. A row is {64 * step} "
        f"bytes, or {step} lines, so row `i` is in set `{step} * i % {sets}`. Those are the "
        f"multiples of {gcd(sets, step)}: only {used} of the sets. They hold {used} × {ways} = "
        f"{used * ways} lines.",
    )


def _lines_that_end_with(dice: Random, kinds: Sequence[str]) -> list[int]:
    """Five different lines, then reads of them again which are of these kinds."""

    def kind_of_last(lines: list[int]) -> str:
        if not _missed(lines, 4, 1)[-1]:
            return "hit"
        return "capacity" if _missed(lines, 1, 4)[-1] else "conflict"

    while True:
        lines = dice.sample(range(12), 5)
        for kind in dice.sample(kinds, len(kinds)):
            fitting = (n for n in dice.sample(lines[:5], 5) if kind_of_last([*lines, n]) == kind)
            if (line := next(fitting, None)) is None:
                break
            lines.append(line)
        else:
            return lines


def kinds_of_miss(dice: Random) -> Question:
    repeats = dice.randint(3, 4)  # misses on lines that have been read before
    capacity, *wrong = dice.sample(range(repeats + 1), 4)
    kinds = capacity * ["capacity"] + (repeats - capacity) * ["conflict"] + 2 * ["hit"]
    lines = _lines_that_end_with(dice, kinds)
    real, twin = _missed(lines, 4, 1), _missed(lines, 1, 4)
    again = [n for n, line in enumerate(lines) if real[n] and line in lines[:n]]

    def option(full: int) -> str:
        return f"{len(set(lines))} compulsory, {full} capacity and {repeats - full} conflict"

    too_many = (
        "That has too many capacity misses. If the fully associative cache would have hit, there "
        "was room for the line, and the miss is a conflict miss."
    )
    too_few = (
        "That has too many conflict misses. If the fully associative cache would have lost the "
        "line too, the miss is a capacity miss."
    )
    return choice_of(
        dice,
        "kinds_of_miss",
        "An empty direct-mapped cache has 4 sets. A program reads the lines with the numbers "
        f"{listed(lines)}, in that order. Sort its misses into kinds, by comparing it with a "
        "fully associative LRU cache of 4 lines. How many are there of each kind?",
        option(capacity),
        {option(full): too_many if full > capacity else too_few for full in wrong},
        f"There are {len(set(lines))} different lines, and the first read of each is a compulsory "
        f"miss. The direct-mapped cache gives {_letters(real)}, where `M` is a miss and `H` is a "
        f"hit. Counting from 1, its other misses are reads {listed(n + 1 for n in again)}. On "
        f"those reads, the fully associative cache gives {_letters([twin[n] for n in again])}. "
        "Each `M` there marks a capacity miss, and each `H` marks a conflict miss.",
    )


_FIELDS = Part(
    "A cache has `size` bytes, in sets of `ways` lines of 64 bytes. This should return an "
    "address's tag, index and offset.",
    """
    def fields(address, size, ways):
        sets = size // (64 * ways)
        line = address >> 6
        index = line % sets
        tag = line // sets
        return tag, index, address & 63
    """,
    [
        Mutation("(64 * ways)", "64", "That is the number of lines. A set holds several."),
        Mutation("(64 * ways)", "(8 * ways)", "A line has 64 bytes, so a set has `64 * ways`."),
        Mutation(">> 6", ">> 8", "A line of 64 bytes has an offset of 6 bits."),
        Mutation(">> 6", "// 6", "Dropping 6 bits divides by 64, and not by 6."),
        Mutation("line % sets", "address % sets", "The offset must be dropped before the index."),
        Mutation("line % sets", "line % ways", "The index chooses a set. No bits choose the way."),
        Mutation("line // sets", "line // (sets * ways)", "The ways take no bits from the tag."),
        Mutation("line // sets", "line // ways", "The tag is what is left above the index."),
        Mutation("& 63", "& 64", "The mask for the lowest 6 bits is 63. 64 is one higher bit."),
        Mutation("& 63", "% 63", "An offset runs from 0 to 63, so it is a remainder by 64."),
    ],
    lambda dice: (
        f"fields({dice.randrange(2100, 9000, 10)}, {dice.choice([1024, 2048, 4096])}, "
        f"{dice.choice([2, 4])})"
    ),
)


def fix_the_fields(dice: Random) -> Question:
    return which_change(dice, "fix_the_fields", _FIELDS)


QUESTIONS = [hits_and_misses, tallest_column_kept, kinds_of_miss, fix_the_fields]
