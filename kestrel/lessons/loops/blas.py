"""Time NumPy's own matrix product, on a chosen number of threads (day 11).

A BLAS library reads its number of threads when it is loaded, so this takes a new process.
"""

import os
import subprocess
import sys

import numpy as np

from kestrel.lessons.loops.arrays import noise
from kestrel.lessons.measure.timing import timed

LIBRARIES = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM")


def blas_seconds(rows: int, depth: int, columns: int, threads: int = 1) -> float:
    """For float32 matrices of rows x depth and depth x columns."""
    if min(rows, depth, columns, threads) < 1:
        raise ValueError("The sizes and the number of threads must all be 1 or more.")
    settings = {f"{library}_THREADS": str(threads) for library in LIBRARIES}
    command = [sys.executable, "-m", __name__, *map(str, (rows, depth, columns))]
    return float(subprocess.check_output(command, env=os.environ | settings))


def _measure(rows: int, depth: int, columns: int) -> float:
    a, b, c = noise(rows, depth), noise(depth, columns), noise(rows, columns)
    return timed(lambda: np.matmul(a, b, out=c), repeats=41).median


if __name__ == "__main__":
    print(_measure(*map(int, sys.argv[1:])))
