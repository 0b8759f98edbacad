"""Questions on shared memory (day 13)."""

from random import Random

import numpy as np

from kestrel.course.quiz.listing import listed
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.gpu.banks import BANKS, conflict_degree, padded, plain, swizzled
from kestrel.lessons.gpu.cards import WARP

_LANE = np.arange(WARP)


def wavefronts_of_a_patch(dice: Random) -> Question:
    answer = dice.choice([1, 2, 4, 8])
    while True:
        pitch = dice.choice([32, 33, 34, 36, 44, 48, 64, 80, 96, 128])
        (group, columns), step = (
            dice.choice([(4, 2), (4, 3), (8, 2), (8, 4)]),
            dice.choice([2, 4, 8]),
        )
        words = pitch * (_LANE // group) + step * (_LANE % columns)
        if conflict_degree(words) == answer:
            break
    different = np.unique(words)
    bank = int(np.bincount(different % BANKS).argmax())
    if answer == 1:
        ending = "No two of them share a bank, so one wavefront is enough."
    else:
        ending = (
            f"No bank has more than bank {bank}, which must deliver words "
            f"{listed(different[different % BANKS == bank])}. That takes {answer} wavefronts."
        )
    return sum_of(
        "wavefronts_of_a_patch",
        f"A table `s` in shared memory has rows of {pitch} four-byte words, and starts at word 0. "
        f"There are 32 banks. In one request, lane `i` reads `s[i // {group}][{step} * (i % "
        f"{columns})]`, for `i` from 0 to 31. How many wavefronts does the request take?",
        answer,
        {
            int(np.bincount(words % BANKS).max()): "Lanes that want the same word get it in one "
            "broadcast. Count different words.",
            WARP // group: "That puts every row in the same banks. Where does each row start?",
            len(different): "That is the number of different words. Different banks work at once.",
            WARP: "That is one wavefront for each lane. Different banks work at once.",
        },
        f"The lanes read columns {listed(range(0, step * columns, step))} of {WARP // group} rows. "
        f"The rows start in banks {listed(words[::group] % BANKS)}. Add each column to each of "
        f"those, modulo 32, to find the banks of the {len(different)} different words.\n\n{ending}",
    )


def same_bank_when_swizzled(dice: Random) -> Question:
    while True:
        (row, other), column = dice.sample(range(1, 16), 2), dice.randint(1, 15)
        found = []
        for layout in (swizzled, padded, plain):
            banks = layout(*np.indices((BANKS, BANKS))) % BANKS
            found.append(banks[other].tolist().index(banks[row, column]))
        options = [f"`s[{other}][{each}]`" for each in (*found, column ^ row)]
        if len(set(options)) == 4:
            break
    return choice_of(
        dice,
        "same_bank_when_swizzled",
        "A 32 × 32 table `s` of floats is swizzled in shared memory: `s[row][column]` is word "
        "`32 * row + (column ^ row)`. There are 32 banks. One lane reads "
        f"`s[{row}][{column}]`. Which read by another lane, in the same request, causes a bank "
        "conflict with it?",
        options[0],
        {
            options[1]: "That would conflict with rows padded to 33 words.",
            options[2]: "That would conflict in the plain layout. A swizzle spreads each column "
            "over all the banks.",
            options[3]: "That column's number is the first read's bank, but its own row is "
            "swizzled too.",
        },
        f"`32 * row` does not change the bank, so `s[{row}][{column}]` is in bank `{column} ^ "
        f"{row}`, which is {column ^ row}. In row {other}, we need the column whose exclusive or "
        f"with {other} gives that bank. Flipping the same bits twice restores them, so it is "
        f"`{column ^ row} ^ {other}`, which is {found[0]}.",
    )


def loads_with_oblong_tiles(dice: Random) -> Question:
    n, (high, wide) = dice.choice([512, 1024, 2048]), dice.sample([16, 32, 64, 128], 2)
    itemsize = dice.choice([2, 4])
    kib = n * n * itemsize >> 10
    of_a, of_b = n // wide, n // high
    answer = (of_a + of_b) * kib // 1024
    return sum_of(
        "loads_with_oblong_tiles",
        f"A kernel computes `out = a @ b`, where all three are {n} × {n}, with {itemsize}-byte "
        f"elements. Each program makes one tile of `out`, {high} rows high and {wide} columns "
        "wide. It loads each element that it needs once, and its threads share it through shared "
        "memory. How many MiB do all the programs load from global memory, counted before any "
        "cache?",
        answer,
        {
            2 * kib // 1024: "No program can see another's shared memory, so each loads its own.",
            2 * of_a * kib // 1024: "That is right for `a`. How many programs need each element "
            "of `b`?",
            2 * of_b * kib // 1024: "That is right for `b`. How many programs need each element "
            "of `a`?",
            2 * n * kib // 1024: "That is with no tiles, when every use is a load.",
        },
        f"A program needs {high} whole rows of `a`, and {wide} whole columns of `b`. So each "
        f"element of `a` is loaded by {n} / {wide} = {of_a} programs, and each element of `b` by "
        f"{n} / {high} = {of_b}. A matrix takes {kib / 1024:g} MiB, so the total is ({of_a} + "
        f"{of_b}) × {kib / 1024:g} = {answer} MiB.",
    )


def _an_element(dice: Random) -> str:
    program, inside = tuple(dice.sample(range(3), 2)), dice.sample(range(4), 2)
    return f"move({program}, {listed(inside)}, {dice.choice([12, 20, 24])}, 4)"


_TRANSPOSE = Part(
    "Each program transposes one tile of an `n` × `n` matrix. `program` is its row and column in "
    "the grid. For the element at [`down`, `across`] in its tile, this should return the offset "
    "to load from and the offset to store to.",
    """
    def move(program, down, across, n, TILE):
        row = program[0] * TILE + down
        column = program[1] * TILE + across
        source = row * n + column
        target = column * n + row
        return source, target
    """,
    [
        Mutation("program[0] * TILE", "program[0] * (n // TILE)", "A tile has `TILE` rows."),
        Mutation(
            "program[0] * TILE",
            "program[0] * n",
            "`row` counts rows, and each earlier tile has `TILE`.",
        ),
        Mutation("program[1]", "program[0]", "The grid's second number chooses the columns."),
        Mutation(
            "program[1] * TILE", "program[1]", "Each earlier tile has `TILE` columns, not one."
        ),
        Mutation("row * n + column", "row * TILE + column", "A row of the matrix is `n` long."),
        Mutation(
            "row * n + column",
            "down * n + across",
            "That loads every tile from the top left corner.",
        ),
        Mutation(
            "column * n + row",
            "across * n + down",
            "That transposes inside a tile, but sends every tile to the top left corner.",
        ),
        Mutation("column * n + row", "column * TILE + row", "A row of the result is `n` long."),
    ],
    _an_element,
)


def fix_the_transpose(dice: Random) -> Question:
    return which_change(dice, "fix_the_transpose", _TRANSPOSE)


QUESTIONS = [
    wavefronts_of_a_patch,
    same_bank_when_swizzled,
    loads_with_oblong_tiles,
    fix_the_transpose,
]
