"""All five at once."""

from typing import Any

from kestrel.course.checking.exercise import Exercise, Heavy, Wrong, attempt, brief, number


def _loads_each(shape: tuple[int, int]) -> float:
    return sum(shape) / (shape[0] * shape[1])


def best_register_tile(registers: int) -> tuple[int, int]:
    sizes = range(1, registers)
    fitting = [(r, v) for r in sizes for v in sizes if r * v + v + 1 <= registers]
    return min(fitting, key=_loads_each)


def _check_tile(function: Any) -> str:
    for registers in (3, 4, 7, 8, 16, 32):
        shape, best = attempt(function, registers), best_register_tile(registers)
        said = f"For {registers} registers it gave {brief(shape)}"
        if not isinstance(shape, tuple | list) or len(shape) != 2 or min(shape) < 1:
            raise Wrong(f"{said}. Return (rows, vectors), each 1 or more.")
        rows, vectors = shape
        if (needed := rows * vectors + vectors + 1) > registers:
            raise Wrong(f"{said}, which needs {needed}. The operands need registers too.")
        if (found := _loads_each((rows, vectors))) > _loads_each(best):
            raise Wrong(
                f"{said}, at {found:.3f} loads for each multiply-add. Another shape "
                f"manages {_loads_each(best):.3f}."
            )
    return f"For 16 registers the model picks {function(16)}, and for 32, {function(32)}."


EXERCISES = [
    Heavy("day11", "packed_matmul"),
    Exercise(
        name="rows_at_the_ridge",
        solution=12,
        check=number(
            12,
            {
                24: "That is for float32 weights. A bf16 weight is two bytes.",
                6: "Each weight does two operations for each row, but it is also two bytes.",
            },
            "Find the ridge in FLOP per byte. How many FLOP does a byte of weights do for one row?",
        ),
        hints=("A weight is 2 bytes, and does 2 operations for each row.",),
        explanation="The ridge is at 480 / 40 = 12 FLOP per byte, and each row adds 1. Up to "
        "twelve conversations cost little more than one.",
    ),
    Exercise(
        name="best_register_tile",
        solution=best_register_tile,
        check=_check_tile,
        hints=("Try every shape that fits, and keep the least `(rows + vectors) / sums`.",),
        explanation="For 16 registers this gives 4 rows of 3 vectors, which uses every one. The "
        "engine gives up a little: its pairs need a second set of operands, and a panel that is a "
        "power of two wide divides the model's sizes.",
    ),
]
