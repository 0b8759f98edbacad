"""Questions on unrolling and vectors (day 9)."""

from random import Random

import numpy as np

from kestrel.course.quiz.distractors import three_around
from kestrel.course.quiz.listing import listed, shifted
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.loops.chains import Sum


def cycles_of_uneven_chains(dice: Random) -> Question:
    latency, laps = dice.randint(2, 4), dice.choice([5, 8, 10, 20])
    body = [0, 1, 2, *dice.choice([[0], [2], [1, 1], [2, 2], [0, 2], [0, 0, 1], [1, 2, 2]])]
    dice.shuffle(body)
    sums = [Sum(())] * 3
    for accumulator in body * laps:
        sums[accumulator] += Sum(("x",))
    first = sums[0] + sums[1]
    chain = (first + sums[2]).chain
    code = "\n".join(f"    s{s} += x[{shifted('i', n)}]" for n, s in enumerate(body))
    return sum_of(
        "cycles_of_uneven_chains",
        f"An addition takes {latency} cycles. Any number can start in one cycle, each as soon as "
        "its inputs are ready. Loads and loop overhead take no time. The accumulators start at "
        "zero, and adding to zero takes the full time. After how many cycles is `total` ready?\n\n"
        f"```python\nfor i in range(0, {laps * len(body)}, {len(body)}):\n{code}\n"
        "total = (s0 + s1) + s2\n```",
        chain * latency,
        {
            (laps * len(body) + 2) * latency: "Additions to different accumulators overlap.",
            (laps + 2) * latency: "Two additions to one accumulator cannot overlap, even inside "
            "one iteration.",
            max(s.chain for s in sums) * latency: "The accumulators must still be combined.",
            (max(s.chain for s in sums) + 2) * latency: "`s0 + s1` does not wait for `s2`.",
        },
        f"In {laps} iterations, the chains of `s0`, `s1` and `s2` reach "
        f"{listed(s.chain for s in sums)} additions. An addition follows the longer of its two "
        f"chains, so `s0 + s1` makes {first.chain}, and `total` makes {chain}. That is {chain} × "
        f"{latency} = {chain * latency} cycles.",
    )


def ones_that_survive(dice: Random) -> Question:
    lanes, each = dice.choice([2, 4, 8]), dice.choice([8, 12, 16, 20])
    lane, before = dice.randrange(lanes), dice.randrange(4, each, 4)
    x, at = np.ones(lanes * each, np.float32), before * lanes + lane
    x[at] = 2**24

    def beyond(width: int) -> int:
        return int(x.reshape(-1, width).cumsum(axis=0)[-1].sum()) - 2**24

    return sum_of(
        "ones_that_survive",
        f"A float32 array has {len(x)} elements. Element {at}, counting from 0, is $2^{{24}}$, and "
        f"the rest are 1. A loop adds it up from the start in a vector of {lanes} lanes, and then "
        f"adds the lanes together. Element `i` goes to lane `i % {lanes}`. If a sum is $2^{{24}}$ "
        "or more, adding 1 leaves it unchanged, because of rounding. Every other addition here is "
        "exact. By how much does the result exceed $2^{24}$?",
        beyond(lanes),
        {
            len(x) - 1: "That is the exact sum. One lane loses some of its ones.",
            beyond(1): "That is what a single accumulator gives. The other lanes stay small.",
            (lanes - 1) * each: "The ones that reach that lane before the large number survive.",
        },
        f"Each lane gets {each} elements. The large one goes to lane {lane}, which has collected "
        f"{before} ones by then. It keeps those, and loses all its later ones. Every other lane "
        f"adds up to {each}. So the result is over by {before} + {lanes - 1} × {each} = "
        f"{beyond(lanes)}.",
    )


def limit_of_a_dot_product(dice: Random) -> Question:
    given = dice.random() < 0.2  # whether the answer is one of the question's own numbers
    while True:
        accumulators, latency = dice.choice([2, 3, 4, 6, 8, 9, 10, 12, 14, 15]), dice.randint(3, 6)
        units, loads = dice.randint(1, 2), dice.choice([1, 2, 3, 4, 6])
        loading, starting = 2 * accumulators / loads, accumulators / units
        cycles = max(latency, loading, starting)
        apart = loading.is_integer() and len({latency, loading, starting}) == 3
        if apart and given == (cycles in (accumulators, latency, units, loads)):
            break
    slips = {
        accumulators / loads: "Each multiply-add needs two loads, and there are other limits too.",
        latency: "That is the wait along one chain. The core cannot start all the work so soon.",
        loading: "The loads need that long, but something else needs longer.",
        starting: "Starting the multiply-adds needs that long, but something else needs longer.",
        accumulators * latency: "Different accumulators do not wait for each other.",
        latency + loading: "The loads overlap with the chains. Take the longest, not the sum.",
        accumulators * 2: "That is the number of loads. The core does several in each cycle.",
        latency + loading + starting: "The three limits overlap. Take the longest, not the sum.",
    }
    options = {f"{round(slip, 2):g}": why for slip, why in slips.items()}
    return choice_of(
        dice,
        "limit_of_a_dot_product",
        f"A long dot product keeps {accumulators} vector accumulators in registers. Each iteration "
        "does one multiply-add into each, and each multiply-add needs two vector loads from L1. "
        "Nothing else takes time. How many cycles does an iteration take, on average, on this "
        "core?\n\n"
        "| Latency of a multiply-add, cycles | Multiply-adds started in a cycle | "
        f"Loads in a cycle |\n|---|---|---|\n| {latency} | {units} | {loads} |",
        f"{cycles:g}",
        three_around(dice, f"{cycles:g}", options, float),
        f"There are three limits, in cycles. Each chain needs {latency}. The loads need "
        f"{2 * accumulators} / {loads} = {loading:g}. Starting the multiply-adds needs "
        f"{accumulators} / {units} = {starting:g}. They overlap, so the longest sets the speed: "
        f"{cycles:g}.",
    )


_UNROLLED = Part(
    "This should add up a list of any length, with three accumulators.",
    """
    def total(x):
        s0 = s1 = s2 = 0
        end = len(x) - len(x) % 3
        for i in range(0, end, 3):
            s0 += x[i]
            s1 += x[i + 1]
            s2 += x[i + 2]
        for i in range(end, len(x)):
            s0 += x[i]
        return s0 + s1 + s2
    """,
    [
        Mutation("len(x) - len(x) % 3", "len(x) - 3", "The main loop must end on a multiple of 3."),
        Mutation(
            "len(x) - len(x) % 3",
            "len(x) % 3",
            "That is the length of the tail, not where it starts.",
        ),
        Mutation("(0, end, 3)", "(0, end - 3, 3)", "That leaves out the last full group."),
        Mutation("(0, end, 3)", "(0, len(x), 3)", "The last group would then run past the end."),
        Mutation("s1 += x[i + 1]", "s1 = s0 + x[i + 1]", "Each accumulator must add to itself."),
        Mutation("s1 += x[i + 1]", "s1 += x[i + 3]", "That element belongs to the next group."),
        Mutation("(end, len(x))", "(end + 1, len(x))", "That skips the tail's first element."),
        Mutation(
            "(end, len(x))", "(end - 1, len(x))", "That adds the main loop's last element again."
        ),
    ],
    lambda dice: f"total({dice.sample(range(1, 10), dice.randint(7, 8))})",
)


def fix_the_unrolling(dice: Random) -> Question:
    return which_change(dice, "fix_the_unrolling", _UNROLLED)


QUESTIONS = [cycles_of_uneven_chains, ones_that_survive, limit_of_a_dot_product, fix_the_unrolling]
