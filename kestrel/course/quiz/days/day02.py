"""Questions on lines and locality (day 2)."""

from random import Random

import numpy as np

from kestrel.course.quiz.distractors import three_around
from kestrel.course.quiz.listing import listed
from kestrel.course.quiz.mutants import Mutation, Part, which_input
from kestrel.course.quiz.question import Question, choice_of, sum_of
from kestrel.lessons.locality.lines import LINE, addresses_of, count_lines


def address_in_a_view(dice: Random) -> Question:
    columns, dtype = dice.choice([20, 30, 50, 100]), np.dtype(dice.choice(["float32", "int64"]))
    first, step, size = dice.randint(1, 3), dice.randint(2, 3), dtype.itemsize
    i, j = dice.sample(range(1, 6), 2)
    places = addresses_of(np.empty((20, columns), dtype))
    answer = int(places[first:, ::step].T[i, j])
    return sum_of(
        "address_in_a_view",
        f"`a` is a row-major array of {dtype}, with 20 rows and {columns} columns. It starts at "
        f"address 0. Let `v = a[{first}:, ::{step}].T`. What is the address of `v[{i}, {j}]`?",
        answer,
        {
            int(places[first:, ::step][i, j]): "The transpose swaps the two strides.",
            int(places[:, ::step].T[i, j]): "The view starts some rows into the array.",
            int(places[first:].T[i, j]): "The slice's step multiplies the stride along a row.",
            answer // size: "That counts elements. An address counts bytes.",
        },
        f"The strides of `a` are ({columns * size}, {size}). The slice starts at {first} × "
        f"{columns * size} = {first * columns * size}, with strides ({columns * size}, "
        f"{step * size}), and the transpose swaps them. So the address is {first * columns * size} "
        f"+ {i} × {step * size} + {j} × {columns * size} = {answer}.",
    )


def lines_of_a_patch(dice: Random) -> Question:
    columns, rows = dice.choice([56, 72, 88, 104]), dice.choice([6, 10, 12, 20, 30])
    while True:
        left, width = dice.randint(1, 15), dice.choice([4, 6, 8, 12, 20])
        patch = addresses_of(np.empty((rows, columns), np.float32))[:, left : left + width]
        even, odd = count_lines(patch[0], 4), count_lines(patch[1], 4)
        if even != odd:
            break
    answer = count_lines(patch, 4)
    return sum_of(
        "lines_of_a_patch",
        f"`a` is a row-major float32 array with {rows} rows and {columns} columns. It starts at "
        f"address 0. How many different 64-byte lines does `a[:, {left}:{left + width}].sum()` "
        "touch?",
        answer,
        {
            rows * even: "Not every row starts at the start of a line. Look at row 1.",
            rows * odd: "The rows do not all lie across the lines in the same way. Compare two.",
            -(-patch.size * 4 // LINE): "That would hold the bytes if they lay side by side.",
            patch.size: "That is the number of elements. Neighbours share a line.",
        },
        f"A row is {columns * 4} bytes, so the odd rows start halfway through a line, and the "
        f"pattern repeats every two rows. Row 0 reads bytes {patch[0, 0]} to {patch[0, -1] + 3}, "
        f"and row 1 reads bytes {patch[1, 0]} to {patch[1, -1] + 3}. Dividing by 64 shows that "
        f"they touch {even} + {odd} lines. No two rows share one, so the total is {rows // 2} × "
        f"{even + odd} = {answer}.",
    )


def largest_working_set(dice: Random) -> Question:
    most = dice.choice([64, 128, 192, 256, 320, 512])
    step = dice.choice([4, 8, 16, 32])
    slices = [(most * max(8, step), step)]
    for step in (1, 2, 8, 64, 128):
        slices += [(fewer * max(8, step), step) for fewer in (most // 2, most * 3 // 4)]
    options = {f"`a[0:{stop}:{step}]`": np.arange(0, stop, step) for stop, step in slices}
    lines = {option: count_lines(8 * indices, 8) for option, indices in options.items()}
    answer = max(lines, key=lines.__getitem__)
    slips = {
        option: f"That slice has {len(indices)} elements, {8 * indices[1]} bytes apart, in only "
        f"{lines[option]} lines. Neither the elements nor the distance covered tells you the "
        "working set."
        for option, indices in options.items()
    }
    slips = three_around(dice, answer, slips, lambda option: options[option][-1])
    return choice_of(
        dice,
        "largest_working_set",
        "`a` is a long int64 array that starts at address 0. Lines have 64 bytes. A loop adds up "
        "one slice of `a` again and again. Which slice has the largest working set, counted in "
        "lines?",
        answer,
        slips,
        "A line holds 8 elements. With a step of up to 8, every line in the range is touched. With "
        f"a longer step, each element has a line of its own. So {answer} touches {most} lines. "
        f"The others touch {listed(lines[option] for option in slips)}.",
    )


_RUN_OF_RECORDS = Part(
    "An array of records of `size` bytes starts at address 0. This should count the 64-byte lines "
    "that hold any byte of `count` consecutive records, from record number `first` on.",
    """
    def lines_of(first, count, size):
        start = first * size
        last = start + count * size - 1
        return last // 64 - start // 64 + 1
    """,
    [
        Mutation(
            "size - 1",
            "size",
            "That is the byte after the last one. It matters when the records end with a line.",
        ),
        Mutation(
            "count * size - 1",
            "(count - 1) * size",
            "That is the last record's first byte. It matters when that record straddles lines.",
        ),
        Mutation(
            "last // 64 - start // 64",
            "(last - start) // 64",
            "That counts as if the records began at the start of a line. They may need one more.",
        ),
    ],
    lambda dice: (
        f"lines_of({dice.randint(1, 7)}, {dice.randint(2, 6)}, {dice.choice([12, 16, 24, 40, 48])})"
    ),
)


def expose_the_line_count(dice: Random) -> Question:
    return which_input(dice, "expose_the_line_count", _RUN_OF_RECORDS)


QUESTIONS = [address_in_a_view, lines_of_a_patch, largest_working_set, expose_the_line_count]
