"""Data layout."""

from typing import Any

import numba
import numpy as np

from kestrel.course.checking.exercise import Exercise, Wrong, attempt
from kestrel.lessons.locality.lines import count_lines
from kestrel.lessons.locality.tracing import trace

Z, VZ = 2, 5


@numba.njit
def fall_soa(fields: np.ndarray, dt: float) -> None:
    for i in range(fields.shape[1]):
        fields[VZ, i] -= np.float32(9.8) * dt
        fields[Z, i] += fields[VZ, i] * dt


def _check_fall(function: Any) -> str:
    for count, step in [(6, 0.5), (7, 0.25), (64, 0.5)]:
        dt = np.float32(step)
        fields = np.random.default_rng(0).random((6, count), np.float32)
        right, old_speed = fields.copy(), fields[Z] + fields[VZ] * dt
        right[VZ] -= 9.8 * dt
        right[Z] += right[VZ] * dt
        attempt(function, fields, dt)
        if np.allclose(fields[Z], old_speed, atol=1e-5):
            raise Wrong("z moved at the old speed. Change vz first, as fall_aos does.")
        if not np.allclose(fields, right, atol=1e-5):
            field, i = np.argwhere(~np.isclose(fields, right, atol=1e-5))[0]
            raise Wrong(
                f"With {count} particles and dt = {dt}, fields[{field}, {i}] became "
                f"{fields[field, i]:.3f}, not {right[field, i]:.3f}. "
                "The field comes first. Work in place."
            )
    if (lines := count_lines(trace(function, fields, dt).addresses)) > 8:
        raise Wrong(f"Right, but 64 particles cost it {lines} lines, not 8. Touch only z and vz.")
    return "Right, and 64 particles cost it 8 lines, where fall_aos needs 24."


EXERCISES = [
    Exercise(
        name="fall_soa",
        solution=fall_soa,
        check=_check_fall,
        hints=("It is `fall_aos` with the two indices swapped. How many particles are there now?",),
    ),
]
