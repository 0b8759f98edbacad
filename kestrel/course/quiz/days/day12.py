"""Questions on global memory (day 12)."""

from random import Random

import numpy as np

from kestrel.base.rounding import cdiv
from kestrel.course.quiz.listing import listed
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.gpu.cards import WARP
from kestrel.lessons.gpu.sectors import SECTOR, sectors

_LANE = np.arange(WARP)


def sectors_of_a_tile(dice: Random) -> Question:
    while True:
        itemsize, columns = dice.choice([2, 4, 8]), dice.choice([36, 42, 50, 60, 66, 100])
        width, left = dice.choice([8, 16]), dice.randint(1, 8)
        tile = (_LANE // width * columns + left + _LANE % width).reshape(-1, width)
        each = [sectors(row, itemsize) for row in tile]
        if len(set(each)) > 1:
            break
    answer, runs = sectors(tile, itemsize), itemsize * tile
    return sum_of(
        "sectors_of_a_tile",
        f"A row-major matrix `x` has {columns} columns of {itemsize}-byte numbers, and starts at "
        f"address 0. In one request, lane `i` of a warp reads `x[i // {width}, {left} + i % "
        f"{width}]`, for `i` from 0 to 31. How many 32-byte sectors does the request cost?",
        answer,
        {
            sectors(_LANE, itemsize): "That would hold the bytes if they were one aligned run.",
            len(tile) * each[0]: "The rows do not all start at the same place in a sector.",
            WARP: "Lanes that read from the same sector share it.",
        },
        f"The lanes read {len(tile)} runs of {width * itemsize} bytes, which start at addresses "
        f"{listed(runs[:, 0])}. Those are {listed(runs[:, 0] % SECTOR)} bytes into a sector. So "
        f"the runs cost {' + '.join(map(str, each))} = {answer} sectors.",
    )


def the_costliest_request(dice: Random) -> Question:
    def request() -> tuple[str, np.ndarray]:
        step, group = dice.choice([2, 3, 4, 8, 16, 64]), dice.choice([2, 4, 8])
        last = dice.choice([31, 35, 63, 66])
        return dice.choice(
            [
                (f"`x[{step} * (i // {group})]`", step * (_LANE // group)),
                (f"`x[{step} * (i % {group})]`", step * (_LANE % group)),
                (f"`x[{last} - i]`", last - _LANE),
                (f"`x[({step} * i) % 32]`", step * _LANE % 32),
                (f"`x[i + {step}]`", _LANE + step),
            ]
        )

    while True:
        requests = dict(request() for _ in range(4))
        costs = {option: sectors(indices) for option, indices in requests.items()}
        answer, *others = sorted(costs, key=costs.__getitem__, reverse=True)
        if len(others) == 3 and costs[answer] > costs[others[0]] >= 4:
            break

    def touched(option: str) -> str:
        return listed(np.unique(requests[option] // 8))

    return choice_of(
        dice,
        "the_costliest_request",
        "`x` is a float32 array that starts at address 0. Each option is one request, in which "
        "lane `i` of a warp reads that element, for `i` from 0 to 31. Which request costs the most "
        "32-byte sectors?",
        answer,
        {
            option: f"That touches only these sectors: {touched(option)}. The order of the lanes, "
            "and the distance between sectors, cost nothing."
            for option in others
        },
        "A sector holds 8 floats, so divide each index by 8, and count the different results. "
        f"{answer} touches {costs[answer]} sectors: {touched(answer)}. The others cost "
        f"{listed(costs[option] for option in others)}.",
    )


def instructions_with_divergence(dice: Random) -> Question:
    warps, (taken, other) = dice.randint(4, 6), dice.sample(range(2, 10), 2)
    low = dice.choice([10, 20, 32, 40, 48])
    high = dice.choice([n for n in (70, 80, 96, 100, 120) if n % WARP or low % WARP])
    threads = np.arange(warps * WARP).reshape(warps, WARP)
    takes_if = (low <= threads) & (threads < high)
    issued = [taken * any(lanes) + other * (not all(lanes)) for lanes in takes_if]
    split = np.flatnonzero(takes_if.any(axis=1) & ~takes_if.all(axis=1))
    return sum_of(
        "instructions_with_divergence",
        f"Threads 0 to {warps * WARP - 1} run in warps of 32 neighbours. Thread `t` takes an `if` "
        f"when `{low} <= t < {high}`, and otherwise takes the `else`. The `if` side has {taken} "
        f"instructions, and the `else` side has {other}. Count an instruction once for each warp "
        "that runs it, and leave out the test. How many instructions do the warps run in all?",
        sum(issued),
        {
            warps * (taken + other): "A warp whose lanes all agree runs only one side.",
            sum(issued) - len(split) * min(taken, other): "A warp whose lanes disagree runs both "
            "sides, one after the other, and not only the longer.",
            int(np.where(takes_if, taken, other).sum()): "That counts each thread. A warp runs an "
            "instruction for all its lanes at once.",
        },
        "A warp runs each side that any of its lanes takes. Counting from 0, the lanes disagree in "
        f"these warps: {listed(split)}. So the warps run {' + '.join(map(str, issued))} = "
        f"{sum(issued)} instructions.",
    )


def _a_launch(dice: Random) -> str:
    length, stride = dice.randint(9, 13), 2
    return f"launch({dice.sample(range(1, 20), length)}, {cdiv(length, stride)}, {stride}, 4)"


_LAUNCH = Part(
    "This models a kernel's launch. It should copy the `n` elements of `x[::stride]` to `out`, "
    "with a tile for each program.",
    """
    def launch(x, n, stride, TILE):
        out = [0] * n
        grid = (n + TILE - 1) // TILE
        for program in range(grid):
            for place in range(TILE):
                index = program * TILE + place
                if index < n:
                    out[index] = x[index * stride]
        return out
    """,
    [
        Mutation("(n + TILE - 1) // TILE", "n // TILE", "The partial tile needs a program too."),
        Mutation(
            "(n + TILE - 1) // TILE",
            "(n - TILE + 1) // TILE",
            "To round up, add `TILE - 1` before dividing.",
        ),
        Mutation(
            "program * TILE + place",
            "program * stride + place",
            "Each earlier program has done a whole tile of `TILE` elements.",
        ),
        Mutation(
            "program * TILE + place", "program + place * TILE", "A tile's elements are neighbours."
        ),
        Mutation(
            "index < n",
            "program * TILE + TILE <= n",
            "That masks off the whole of a partial tile. A mask must test each element.",
        ),
        Mutation(
            "index < n", "place < n", "`place` starts again in each tile, so that masks nothing."
        ),
        Mutation("x[index * stride]", "x[index]", "That ignores the stride."),
        Mutation(
            "x[index * stride]",
            "x[index + stride]",
            "The stride is the step between elements, not a start.",
        ),
    ],
    _a_launch,
)


def fix_the_launch(dice: Random) -> Question:
    return which_change(dice, "fix_the_launch", _LAUNCH)


QUESTIONS = [
    sectors_of_a_tile,
    the_costliest_request,
    instructions_with_divergence,
    fix_the_launch,
]
