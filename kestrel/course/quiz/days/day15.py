"""Questions on constant and texture memory (day 15)."""

from random import Random

import numpy as np

from kestrel.course.quiz.listing import listed
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.gpu.banks import BANKS, conflict_degree
from kestrel.lessons.gpu.cards import WARP
from kestrel.lessons.gpu.sectors import sectors

_LANE = np.arange(WARP)


def cost_in_three_memories(dice: Random) -> Question:
    def option(constant: int, shared: int, in_global: int) -> str:
        return f"Constant {constant}, shared {shared}, global {in_global}"

    step, group = dice.choice([2, 3, 4, 6, 8, 16, 32]), dice.choice([2, 4, 8, 16])
    code, indices = dice.choice(
        [(f"i // {group}", step * (_LANE // group)), (f"i % {group}", step * (_LANE % group))]
    )
    different = np.unique(indices)
    right = accesses, wavefronts, cost = len(different), conflict_degree(indices), sectors(indices)
    mistaken = [
        ({1, cost, WARP}, "Constant memory takes one access for each different address."),
        (
            {1, accesses, int(np.bincount(indices % BANKS).max())},
            "Shared memory takes as many wavefronts as the most different words in one bank.",
        ),
        ({1, 4, accesses, WARP}, "Global memory costs each different 32-byte sector once."),
    ]
    # Two slips, alone and together, so that the options do not point to the answer.
    two = dice.sample(range(3), 2)
    wrong = {n: dice.choice(sorted(mistaken[n][0] - {right[n]})) for n in two}
    slips = {
        option(*(wrong[n] if n in made else right[n] for n in range(3))): "\n\n".join(
            mistaken[n][1] for n in made
        )
        for made in (two[:1], two[1:], two)
    }
    return choice_of(
        dice,
        "cost_in_three_memories",
        "A table of float32 starts at address 0. In one request, lane `i` of a warp reads "
        f"`table[{step} * ({code})]`, for `i` from 0 to 31. What does that cost in constant memory "
        "(accesses), in shared memory (wavefronts), and in global memory (sectors)?",
        option(accesses, wavefronts, cost),
        slips,
        f"The lanes want {accesses} different elements, {step} apart, and constant memory takes "
        f"an access for each. Their banks are {listed(different % BANKS)}, and the most words in "
        f"one bank is {wavefronts}. Their sectors are {listed(different // 8)}, and the number of "
        f"different ones is {cost}.",
    )


def accesses_for_the_scales(dice: Random) -> Question:
    while True:
        rows, group = dice.choice([2, 4, 8]), dice.choice([16, 32, 64])
        step, first = dice.choice([2, 4, 8]), dice.choice([8, 12, 24, 40, 56, 120])
        row, place = np.divmod(_LANE, WARP // rows)
        groups = (first + step * place) // group
        if 1 < (each := len(np.unique(groups))) < WARP // rows:
            break
    answer = len(np.unique(row * (512 // group) + groups))
    return sum_of(
        "accesses_for_the_scales",
        f"A quantised matrix `w` has rows of 512 weights. Each row is cut into groups of {group} "
        "neighbours, and each group has its own scale, in constant memory. In one request, lane "
        f"`i` reads the scale of `w[i // {WARP // rows}, {first} + {step} * (i % {WARP // rows})]`"
        ", for `i` from 0 to 31. How many accesses does the request take?",
        answer,
        {
            WARP: "Lanes whose weights are in one group want one address, and share an access.",
            rows: "The lanes of one row reach into more than one group.",
            each: "That is one row. Each row has scales of its own.",
            1: "The lanes read one array, but not one address.",
        },
        f"The lanes cover {rows} rows. In each, their columns run from {first} to "
        f"{first + step * place[-1]}, which lie in groups {listed(np.unique(groups))}. Constant "
        f"memory takes one access for each different scale: {rows} × {each} = {answer}.",
    )


def kernels_compiled(dice: Random) -> Question:
    values: dict[str, list[float]] = {
        "WIDTH": [64, 128, 256],
        "SCALE": [0.25, 0.5, 2.5],
        "SHIFT": [0.1, 0.2, 1.5],
    }
    answer = dice.randint(3, 6)
    fixed = sorted([0, dice.randint(1, 2)])
    while True:
        launches = [tuple(dice.choice(each) for each in values.values()) for _ in range(7)]
        kinds = list(dict.fromkeys(tuple(launch[n] for n in fixed) for launch in launches))
        if len(kinds) == answer < len(set(launches)):
            break
    arguments = [f"{x}: tl.constexpr" if n in fixed else x.lower() for n, x in enumerate(values)]
    calls = "\n".join(f"adjust[(1,)](x, {listed(launch)})" for launch in launches)
    return sum_of(
        "kernels_compiled",
        "Nothing has been compiled yet, and every launch gets the same tensor `x`. Triton keeps "
        "each kernel that it compiles. How many does it compile for these launches?\n\n"
        f"```python\n@triton.jit\ndef adjust(x, {listed(arguments)}): ...\n\n{calls}\n```",
        answer,
        {
            len(launches): "A launch reuses a kernel that has the same `constexpr` values.",
            len(set(launches)): "An ordinary float argument is read from constant memory, so a new "
            "value of it needs no new kernel.",
            len({launch[0] for launch in launches}): "Both `constexpr` values are written into "
            "the instructions.",
            1: "A `constexpr` is written into the instructions, so a new value needs a new kernel.",
        },
        "Only the two `constexpr` values are part of a kernel. The other number is delivered in "
        f"constant memory at each launch. The different pairs are {listed(kinds)}, so there are "
        f"{answer} kernels.",
    )


def _a_head(dice: Random) -> str:
    cosines, sines = zip(*dice.sample([(0, 1), (0, -1), (-1, 0)], 2), strict=True)
    return f"rope({dice.sample(range(1, 10), 4)}, {[*cosines, *sines]})"


_ROPE = Part(
    "Pair `j` is `a = head[j]` and `b = head[pairs + j]`. This should turn it into $a \\cos - b "
    "\\sin$ and $b \\cos + a \\sin$, in place. `row` holds the cosines, and then the sines.",
    """
    def rope(head, row):
        pairs = len(head) // 2
        for j in range(pairs):
            a, b = head[j], head[pairs + j]
            cos, sin = row[j], row[pairs + j]
            head[j] = a * cos - b * sin
            head[pairs + j] = b * cos + a * sin
        return head
    """,
    [
        Mutation(
            "= head[j], head[pairs + j]",
            "= head[2 * j], head[2 * j + 1]",
            "That pairs neighbours. Here a pair has one number from each half of the head.",
        ),
        Mutation(
            "= head[j], head[pairs + j]",
            "= head[j], head[pairs - j]",
            "That goes backwards from the middle.",
        ),
        Mutation(
            "row[j], row[pairs + j]",
            "row[0], row[pairs]",
            "The lanes share a row, but each pair has an angle of its own.",
        ),
        Mutation(
            "row[j], row[pairs + j]",
            "row[2 * j], row[2 * j + 1]",
            "All the cosines come before the sines.",
        ),
        Mutation("cos - b * sin", "cos + b * sin", "With both signs alike, it is not a rotation."),
        Mutation("cos - b * sin", "sin - b * cos", "That swaps the cosine and the sine."),
        Mutation("+ a * sin", "+ head[j] * sin", "`head[j]` has just been overwritten."),
        Mutation("+ a * sin", "- a * sin", "With both signs alike, it is not a rotation."),
    ],
    _a_head,
)


def fix_the_rotation(dice: Random) -> Question:
    return which_change(dice, "fix_the_rotation", _ROPE)


QUESTIONS = [cost_in_three_memories, accesses_for_the_scales, kernels_compiled, fix_the_rotation]
