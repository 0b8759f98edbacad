"""Questions on interchange (day 7)."""

from itertools import permutations, product
from random import Random

import numpy as np

from kestrel.course.exercises.day07 import legal_orders
from kestrel.course.quiz.listing import listed, shifted
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.lines import addresses_of
from kestrel.lessons.locality.simulator import simulate

_TOY = Level("toy", 128, ways=8, line=16)
_DISTANCES = [d for d in product((0, 1, 2), (-1, 0, 1), (-1, 0, 1)) if d > (0, 0, 0)]


def misses_of_a_nest(dice: Random) -> Question:
    rows = dice.choice([3, 4, 5, 9, 10, 12, 15])
    columns, outer = dice.choice([8, 12, 36, 40, 48]), dice.choice("ij")
    a = addresses_of(np.empty((rows, columns), np.float32))
    w = np.broadcast_to(4 * a.size + a[0], a.shape)
    steps = np.stack([a, w], axis=-1)
    answer = simulate(steps if outer == "i" else steps.swapaxes(0, 1), [_TOY])["toy"].misses
    loops = f"for i in range({rows}):", f"for j in range({columns}):"
    first, second = loops if outer == "i" else loops[::-1]
    of_a, of_w = a.size // 4, columns // 4
    if outer == "i":
        walk = (
            f"With `j` innermost, both arrays are walked along, so `a` misses once for each of its "
            f"{of_a} lines. One run of the inner loop touches {2 * of_w} lines, and the next run "
            "wants the lines of `w` again."
        )
    else:
        walk = (
            f"With `i` innermost, `w` stays, so it misses once for each of its {of_w} lines. `a` "
            f"is walked down. One run of the inner loop touches {rows + 1} lines, and the next "
            "three runs want the same lines of `a`."
        )
    if answer == of_a + of_w:
        ending = f"They fit in the cache, so every line misses once: {of_a} + {of_w} = {answer}."
    else:
        misses_of_a = of_a if outer == "i" else a.size
        ending = (
            f"They do not fit in the cache, so they miss in every run. `a` misses {misses_of_a} "
            f"times, and `w` misses {answer - misses_of_a} times: {answer} in all."
        )
    return sum_of(
        "misses_of_a_nest",
        "An empty, fully associative LRU cache holds 8 lines of 4 numbers each. `a` is a row-major "
        f"{rows} × {columns} matrix, and `w` has {columns} numbers. Each starts at the edge of a "
        "line, and `total` is in a register. How many misses are there?\n\n"
        f"```python\n{first}\n    {second}\n        total += a[i, j] * w[j]\n```",
        answer,
        {
            of_a + of_w: "That is one miss for each line. Do the lines of one run of the inner "
            "loop fit in the cache?",
            2 * of_a: "That fetches `w` again for every row. Which loop is innermost, and do the "
            "lines of one run fit in the cache?",
            a.size + of_w: "That misses on every read of `a`. Which loop is innermost, and do the "
            "lines of one run fit in the cache?",
        },
        f"{walk}\n\n{ending}",
    )


def after_an_illegal_swap(dice: Random) -> Question:
    def run(steps: list[tuple[int, int]]) -> list[list[int]]:
        g = [list(row) for row in grid]
        for i, j in steps:
            g[i][j] = g[i - 1][j] + g[i - 1][j + 1]
        return g

    while True:
        grid = [[dice.randint(1, 9) for _ in range(4)] for _ in range(4)]
        at, steps = dice.randint(0, 1), list(product(range(1, 4), range(3)))
        swapped, by_rows = run(sorted(steps, key=lambda step: step[::-1])), run(steps)
        unchanged = grid[2][at] + grid[2][at + 1]
        if len({swapped[3][at], by_rows[3][at], unchanged}) == 3:
            break
    shown = ",\n     ".join(map(str, grid))
    return sum_of(
        "after_an_illegal_swap",
        "These loops first had `i` on the outside, and someone has interchanged them. What is "
        f"`g[3][{at}]` after the code below has run?\n\n"
        f"```python\ng = [{shown}]\nfor j in range(3):\n    for i in range(1, 4):\n"
        "        g[i][j] = g[i - 1][j] + g[i - 1][j + 1]\n```",
        swapped[3][at],
        {
            by_rows[3][at]: "That is the result with `i` outside. This swap changes the answer.",
            unchanged: "That uses only old values. The element above has been written already.",
        },
        f"When column {at} is done, column {at + 1} still has its old values. So from row 1 down, "
        f"column {at} becomes {listed(row[at] for row in swapped[1:])}, and the answer is "
        f"{swapped[3][at]}. With `i` outside it would be {by_rows[3][at]}. The distance (1, -1) "
        "becomes (-1, 1) in the swap, which is illegal.",
    )


def the_legal_order(dice: Random) -> Question:
    loops = "".join(dice.sample("ijk", 3))
    orders = ["".join(order) for order in permutations(loops)]
    answer = dice.choice(orders[1:5])  # when the full reversal is legal, too few others are not
    while True:
        distances = dice.sample(_DISTANCES, 2)
        legal = legal_orders(loops, distances)
        if answer in legal and len(legal) <= 3:
            break

    def moved(order: str, of: list[tuple[int, int, int]]) -> list[tuple[int, ...]]:
        return [tuple(distance[loops.index(loop)] for loop in order) for distance in of]

    reads = [listed(map(shifted, "ijk", (-n for n in d))) for d in moved("ijk", distances)]
    return choice_of(
        dice,
        "the_legal_order",
        f"This step runs inside three loops, in the order `{loops}` from the outside in. Every "
        "loop counts upwards, and every index stays inside the array. Which of the other orders "
        f"below is legal?\n\n```python\ng[i, j, k] = g[{reads[0]}] + g[{reads[1]}]\n```",
        f"`{answer}`",
        {
            f"`{order}`": f"In that order, one distance is {min(moved(order, distances))}. Its "
            "first entry that is not zero is negative, so a value is read before it is written."
            for order in dice.sample([order for order in orders if order not in legal], 3)
        },
        "A distance is the step that reads minus the step that wrote. In the order "
        f"`{loops}`, the two distances are {listed(distances)}. In the order `{answer}`, they are "
        f"{listed(moved(answer, distances))}. In both, the first entry that is not zero is still "
        "positive.",
    )


QUESTIONS = [misses_of_a_nest, after_an_illegal_swap, the_legal_order]
