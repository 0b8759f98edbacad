"""Questions on the five transforms together (day 11)."""

from itertools import product
from random import Random

import numpy as np

from kestrel.course.quiz.listing import listed
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of


def loads_of_a_whole_product(dice: Random) -> Question:
    high, wide, lanes = dice.choice([3, 4, 5]), dice.choice([2, 3, 4]), dice.choice([4, 8, 16])
    down, across, depth = dice.choice([2, 4, 10]), dice.choice([2, 3, 5]), dice.choice([50, 100])
    steps = down * across * depth
    return sum_of(
        "loads_of_a_whole_product",
        f"A micro-kernel keeps a tile of `c` in registers, {high} rows high and {wide} vectors "
        f"wide. A vector has {lanes} lanes. It computes `c = a @ b` tile by tile, where `a` is "
        f"{down * high} × {depth} and `b` is {depth} × {across * wide * lanes}. One load brings "
        "either a vector of `b` or a single number of `a`. How many loads does the whole product "
        "make?",
        steps * (high + wide),
        {
            steps * high * wide: "That is the multiply-adds. Each loaded value serves several.",
            steps * 2 * high * wide: "That is two loads for each multiply-add, as in a dot "
            "product. An outer product shares them.",
            steps * (high + wide * lanes): "One load brings a whole vector of `b`.",
            depth * (high + wide): "That is one tile. How many tiles does `c` have?",
        },
        f"`c` is {down} tiles high and {across} wide. At each of {depth} values of `k`, a tile "
        f"loads {high} numbers from `a` and {wide} vectors from `b`. The sums start as zeros, and "
        f"need no load. So there are {down} × {across} × {depth} × ({high} + {wide}) = "
        f"{steps * (high + wide):,} loads.",
    )


def best_tile_that_fits(dice: Random) -> Question:
    def needs(rows: int, vectors: int) -> int:
        return rows * vectors + vectors + 1

    def loads(rows: int, vectors: int) -> float:
        return (rows + vectors) / (rows * vectors)

    registers = dice.choice([16, 24, 32])
    shapes = [s for s in product(range(2, 15), range(1, 7)) if 6 <= s[0] * s[1] <= registers]
    largest_wins = dice.random() < 0.2
    while True:
        drawn = dice.sample(shapes, 4)
        fitting = sorted((s for s in drawn if needs(*s) <= registers), key=lambda s: loads(*s))
        if not 2 <= len(fitting) <= 3 or loads(*fitting[1]) - loads(*fitting[0]) <= 0.02:
            continue
        sums = [rows * vectors for rows, vectors in fitting]
        keep = [0.15, 0.3, 1, 1][sorted(drawn).index(fitting[0])]  # or few rows would usually win
        if largest_wins == (sums[0] == max(sums)) and dice.random() < keep:
            break
    slips = {}
    for r, v in drawn:
        if (r, v) in fitting:
            why = f"That fits, but makes {loads(r, v):.2f} loads for each multiply-add."
        else:
            why = f"Its sums fit, but with `b` and `a` it needs {needs(r, v)} registers."
        slips[f"$r = {r}$, $v = {v}$"] = why
    r, v = fitting[0]
    return choice_of(
        dice,
        "best_tile_that_fits",
        f"A core has {registers} vector registers. A micro-kernel's tile is $r$ rows high and $v$ "
        "vectors wide. Besides the sums, it holds $v$ vectors of `b` and one number of `a`, each "
        "in a register. Which of these tiles makes the fewest loads for each multiply-add, "
        "without spilling?",
        f"$r = {r}$, $v = {v}$",
        slips,
        "A tile needs $rv + v + 1$ registers, and makes $r + v$ loads for $rv$ multiply-adds. "
        f"These shapes $(r, v)$ fit: {listed(fitting)}. Their loads for each multiply-add are "
        f"{listed(f'{loads(*s):.2f}' for s in fitting)}. The best needs {needs(r, v)} registers.",
    )


def weight_at_an_offset(dice: Random) -> Question:
    while True:
        inputs, width = dice.choice([6, 10, 12, 20]), dice.choice([4, 8])
        offset = dice.randrange(inputs * width, 4 * inputs * width)
        w = np.arange(4 * width * inputs).reshape(4, width, inputs // 2, 2)
        layouts = [
            w.transpose(0, 2, 1, 3),
            w.transpose(0, 2, 3, 1),
            w.transpose(2, 0, 1, 3),
            w,
        ]
        found = [f"`w[{listed(divmod(int(x.flat[offset]), inputs))}]`" for x in layouts]
        if len(set(found)) == 4:
            break
    panel, inside = divmod(offset, inputs * width)
    pair, place = divmod(inside, 2 * width)
    return choice_of(
        dice,
        "weight_at_an_offset",
        f"A matrix `w[output, input]` has {4 * width} outputs and {inputs} inputs. It is packed as "
        f"the engine packs it, in panels {width} outputs wide, with the weights for each two "
        f"successive inputs side by side. Offsets count weights, from 0. Which weight is at offset "
        f"{offset}?",
        found[0],
        {
            found[1]: "That is the layout without pairs, in which each input has its own row.",
            found[2]: "That runs each pair of inputs across all the outputs. One panel is stored "
            "whole before the next begins.",
            found[3]: "That is the matrix before packing.",
        },
        f"A panel has {inputs} × {width} = {inputs * width} weights, so the offset is {inside} "
        f"into panel {panel}. A pair of inputs takes {2 * width}, so it is {place} into pair "
        f"{pair}. There each output has two weights. The output is {panel} × {width} + "
        f"{place // 2}, and the input is 2 × {pair} + {place % 2}: {found[0]}.",
    )


_TILE = Part(
    "`a` is 2 × `depth` and `b` is `depth` × 2, each a flat list in row-major order. This should "
    "return `a @ b` in the same form, by adding up outer products.",
    """
    def tile(a, b, depth):
        sums = [0, 0, 0, 0]
        for k in range(depth):
            piece = b[2 * k : 2 * k + 2]
            for i in range(2):
                factor = a[i * depth + k]
                sums[2 * i] += factor * piece[0]
                sums[2 * i + 1] += factor * piece[1]
        return sums
    """,
    [
        Mutation("range(depth)", "range(2)", "`k` must run over the whole depth."),
        Mutation("range(depth)", "range(len(a))", "`a` has two elements for each value of `k`."),
        Mutation("b[2 * k : 2 * k + 2]", "b[k : k + 2]", "Each row of `b` has two elements."),
        Mutation(
            "b[2 * k : 2 * k + 2]",
            "b[k * depth : k * depth + 2]",
            "`depth` is the number of rows of `b`, not their length.",
        ),
        Mutation("a[i * depth + k]", "a[k * 2 + i]", "That reads `a` as if it were transposed."),
        Mutation("a[i * depth + k]", "a[i * 2 + k]", "Each row of `a` has `depth` elements."),
        Mutation("[2 * i + 1]", "[i + 1]", "Each row of the sums has two elements."),
        Mutation(
            "[2 * i + 1]", "[depth * i + 1]", "The shape of the sums does not depend on `depth`."
        ),
    ],
    lambda dice: f"tile({dice.sample(range(1, 7), 6)}, {dice.choices(range(4), k=6)}, 3)",
)


def fix_the_micro_kernel(dice: Random) -> Question:
    return which_change(dice, "fix_the_micro_kernel", _TILE)


QUESTIONS = [
    loads_of_a_whole_product,
    best_tile_that_fits,
    weight_at_an_offset,
    fix_the_micro_kernel,
]
