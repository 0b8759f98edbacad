"""How many bytes a second the CPU can read, when it knows well ahead which it wants (day 1)."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from kestrel.lessons.measure.timing import timed


@numba.njit(cache=True, nogil=True)
def read_all(data: np.ndarray, passes: int = 1) -> int:
    """Add up whole numbers: the least work that the compiler cannot skip.

    The four quarters are read side by side, because one stream alone leaves some CPUs idle.
    """
    total, n = 0, len(data) // 4
    a, b, c, d = data[:n], data[n : 2 * n], data[2 * n : 3 * n], data[3 * n : 4 * n]
    for turn in range(passes):
        for i in range(n):
            total += (a[i] + b[i] + c[i] + d[i]) ^ turn  # so that no pass repeats the last
    return total + data[4 * n :].sum()


def read_bandwidth(size_bytes: int = 512 << 20, threads: int = 1, repeats: int = 5) -> float:
    """Bytes a second, with `size_bytes` of data shared out among `threads`."""
    # Ones, not zeros: the system backs memory that was never written with one shared page.
    shares = np.ones((threads, size_bytes // threads // 8), np.int64)
    passes = max(1, (256 << 20) // size_bytes)  # a run must outlast the start of its threads
    with ThreadPoolExecutor(threads) as pool:
        timing = timed(lambda: list(pool.map(read_all, shares, [passes] * threads)), repeats)
    return passes * shares.nbytes / timing.median
