"""Questions on fusion and distribution (day 10)."""

from random import Random

import numpy as np

from kestrel.course.quiz.listing import listed, shifted
from kestrel.course.quiz.mutants import Mutation, Part, which_change
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.loops.bf16 import from_bf16, to_bf16

_ITEMSIZE = {"x": 4, "y": 4, "z": 4, "w": 2}


def megabytes_once_fused(dice: Random) -> Question:
    def size(arrays: list[str]) -> int:
        return sum(_ITEMSIZE[name] for name in {"x", *arrays})

    millions, cut = dice.choice([10, 20, 50, 100]), dice.randint(1, 3)
    operands = dice.sample(["y", "w", *dice.choices("yzw", k=2)], 4)
    steps = [f"x {dice.choice('+-*')}= {name}" for name in operands]
    code = "\n".join([*steps[:cut], "peak = x.max()", "x /= peak", *steps[cut:]])
    first, second = size(operands[:cut]), size(operands[cut:])
    return sum_of(
        "megabytes_once_fused",
        f"Each line below is a loop over arrays of {millions} million elements. `w` holds bf16, "
        "and the others hold float32. You fuse neighbouring loops wherever that is legal, and "
        "change nothing else. A pass fetches, once, every array that it reads or writes, and "
        "nothing stays in the cache between passes. How many MB (millions of bytes) are fetched?"
        f"\n\n```python\n{code}\n```",
        millions * (first + second),
        {
            millions * size(operands): "That is one pass. The first division needs the peak, "
            "which depends on the last element.",
            millions * (first + 4 + second): "Finding the peak needs no pass of its own. It can "
            "take each element as soon as the loop before has made it.",
            millions * (sum(size([name]) for name in operands) + 8): "That is the unfused loops.",
            millions * 4 * sum(len({"x", *part}) for part in (operands[:cut], operands[cut:])): (
                "A bf16 takes two bytes."
            ),
        },
        "No element can be divided until the peak is known, so there are two passes. The first "
        f"ends with `peak`, and touches `{listed(sorted({'x', *operands[:cut]}))}`: {first} bytes "
        f"for each element. The second touches `{listed(sorted({'x', *operands[cut:]}))}`: "
        f"{second} bytes. The total is {millions} × ({first} + {second}) = "
        f"{millions * (first + second)} MB.",
    )


def _fusing_is_safe(first: str, second: str) -> bool:
    """Run the loops apart and joined, on arrays in which every value is different."""
    results = []
    for between in ("\nfor i in range(3, 9): ", "; "):
        arrays = {name: list(range(100 * n, 100 * n + 12)) for n, name in enumerate("abt", 1)}
        exec(f"for i in range(3, 9): {first}{between}{second}", dict(arrays))
        results.append(arrays)
    return results[0] == results[1]


def the_loop_that_can_be_fused(dice: Random) -> Question:
    written, read = dice.sample(range(-2, 3), 2)
    first = f"t[{shifted('i', written)}] = 2 * a[{shifted('i', read)}]"
    safe, unsafe, offsets = dict[str, str](), dict[str, str](), {}
    for by in range(-3, 4):
        at = shifted("i", by)
        for second, element, theirs in [
            (f"b[i] = t[{at}]", f"t[{at}]", written),
            (f"a[{at}] = b[i]", f"a[{at}]", read),
            (f"t[{at}] = b[i]", f"t[{at}]", written),
        ]:
            when = f"The first loop touches `{element}` in iteration `{shifted('i', by - theirs)}`."
            (safe if _fusing_is_safe(first, second) else unsafe)[f"`{second}`"] = when
            offsets[f"`{second}`"] = by
    while True:  # or else the lowest offset would nearly always be right
        answer, wrong = dice.choice(list(safe)), dice.sample(list(unsafe), 3)
        if offsets[answer] >= min(offsets[option] for option in wrong) or dice.random() < 0.03:
            break
    return choice_of(
        dice,
        "the_loop_that_can_be_fused",
        f"One loop runs `{first}`. A second loop follows it, with the same rising values of `i`. "
        "You fuse them, so that each iteration runs the first statement and then the second. The "
        "arrays do not overlap, and every index is valid. With which second statement does every "
        "array still end with the same values?",
        answer,
        {
            option: f"{unsafe[option]}\n\nOnce the loops are fused, that comes after this "
            "statement runs in iteration `i`. One of the two writes the element, so a dependence "
            "is reversed."
            for option in wrong
        },
        "Where both loops touch one element and one writes it, the first loop must still come "
        f"first. Take {answer} in iteration `i`.\n\n{safe[answer]}\n\nThat has happened by then. "
        "In each other option, the first loop would reach the element too late.",
    )


def total_kept_in_bf16(dice: Random) -> Question:
    def rounded(value: float) -> int:
        return int(from_bf16(to_bf16(np.array([value], np.float32)))[0])

    start = dice.randrange(520, 900, 20)
    while True:
        terms = dice.choices([1, 3, 4, 5, 7, 9, 13], k=5)
        totals = [start]
        for term in terms:
            totals.append(rounded(totals[-1] + term))
        if sum(terms) % 2 and abs(totals[-1] - start - sum(terms)) >= 3:
            break
    return sum_of(
        "total_kept_in_bf16",
        f"A loop keeps its running total in bf16. The total starts at {start}, and the loop adds "
        f"{listed(terms)}, in that order. Between 512 and 1,024, a bf16 can hold only multiples of "
        "4, and every result is rounded to the nearest. What is the final total?",
        totals[-1],
        {
            start + sum(terms): "That is the exact sum, which a float32 total would keep.",
            rounded(start + sum(terms)): "That rounds once, at the end. A total in bf16 is rounded "
            "after every addition.",
            start + sum(term // 4 * 4 for term in terms): "That always rounds down.",
        },
        f"Round after each addition. The total becomes {listed(totals[1:])}. The exact sum is "
        f"{start + sum(terms)}. The errors add up, which is why the engine stores bf16 but "
        "computes in float32.",
    )


def _two_rows(dice: Random) -> str:
    return f"centre({[dice.sample(range(3, 30, 3), 3) for _ in range(2)]})"


_CENTRE = Part(
    "This should subtract from each row its own mean, which is always a whole number.",
    """
    def centre(x):
        for row in x:
            width = len(row)
            total = 0
            for j in range(width):
                total += row[j]
            mean = total // width
            for j in range(width):
                row[j] -= mean
        return x
    """,
    [
        Mutation("len(row)", "len(x)", "`len(x)` is the number of rows, not their width."),
        Mutation("len(row)", "len(row) - 1", "That leaves out the last element of each row."),
        Mutation(
            "total += row[j]", "total += x[0][j]", "That adds up the first row for every row."
        ),
        Mutation(
            "total += row[j]",
            "total += row[0]",
            "That adds the first element each time.",
        ),
        Mutation("total // width", "total // (width - 1)", "A mean divides by the whole width."),
        Mutation("total // width", "total // len(x)", "That divides by the number of rows."),
        Mutation(
            "-= mean",
            "-= sum(row) // width",
            "That takes the mean again from a row that the loop has already begun to change.",
        ),
        Mutation("-= mean", "-= total", "That subtracts the row's sum, and not its mean."),
    ],
    _two_rows,
)


def fix_the_centring(dice: Random) -> Question:
    return which_change(dice, "fix_the_centring", _CENTRE)


QUESTIONS = [
    megabytes_once_fused,
    the_loop_that_can_be_fused,
    total_kept_in_bf16,
    fix_the_centring,
]
