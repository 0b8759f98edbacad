"""Day 21's attention on a CPU, over only the last `window` positions (appendix 35).

The spans keep their edges, at multiples of SPAN, and a position outside the window weighs exactly
zero. A tile starts to read at its oldest visible position, which rotates the lanes of a sum. But
`sum_lanes` adds lanes that are half a vector apart, and a rotation keeps those pairs. So a query's
bits depend on its position alone, and inside the first window they are day 21's.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu import attention as paged
from kestrel.kernels.cpu.attention import FEW, PITCH, ROWS, SPAN, WIDTH, merge, mix, score, weigh
from kestrel.kernels.cpu.fused import LANES
from kestrel.kernels.cpu.target import kernel, parallel_kernel, round_up
from kestrel.kernels.cpu.tile import zeros


@kernel
def attend(
    heads: ndarray, cache: ndarray, window: int, positions: ndarray, table: ndarray,
    job: ndarray, whole: ndarray,
) -> None:  # fmt: skip
    """A tile of queries that share a KV head. It reads no block that has left their windows."""
    head, first, rows, stop = job[paged.HEAD], job[paged.FIRST], job[paged.QUERIES], job[paged.STOP]
    group = heads.shape[1] // cache.shape[1] - 2
    queries = paged.start_tile(heads, group, job, whole)
    scores, parts = np.zeros((ROWS, PITCH), np.float32), np.zeros(whole.shape, np.float32)

    begin = max(job[paged.START], positions[first // group] + 1 - window)
    while begin < stop:
        end = min(round_up(begin + 1, SPAN), stop)
        if rows > FEW:
            score(zeros(ROWS, LANES), queries, cache, head, table, begin, end, scores)
        else:
            score(zeros(FEW, LANES), queries, cache, head, table, begin, end, scores)
        for row in range(rows):
            seen = positions[(first + row) // group] + 1  # it sees the `window` before this
            for i in range(min(seen - window, end) - begin):
                scores[row, i] = -np.inf
            total, largest = weigh(scores, row, min(seen, end) - begin, end - begin)
            parts[row, paged.DENOMINATOR], parts[row, paged.MAXIMUM] = total, largest
        if rows > FEW:
            mix(zeros(ROWS, WIDTH), scores, cache, head, table, begin, end, parts)
        else:
            mix(zeros(FEW, WIDTH), scores, cache, head, table, begin, end, parts)
        for row in range(rows):
            if begin <= positions[(first + row) // group] < end + window - 1:
                merge(whole, parts, row)
        begin = end


@kernel
def plan(positions: ndarray, starts: ndarray, kv_heads: int, group: int, window: int) -> ndarray:
    """Day 21's jobs, from the window on. A tile's first has the start 0, which `finish` expects.

    The last row only gives the total work.
    """
    jobs, work = [], 0
    for sequence in range(len(starts) - 1):
        begin, end = starts[sequence] * group, starts[sequence + 1] * group
        for head in range(kv_heads):
            for first in range(begin, end, ROWS):
                rows = min(ROWS, end - first)
                length = positions[(first + rows - 1) // group] + 1
                start = oldest = max(positions[first // group] + 1 - window, 0)
                while start < length:
                    lone = end - begin == group
                    stop = min(round_up(start + 1, SPAN), length) if lone else length
                    jobs.append((sequence, head, first, rows, start * (start > oldest), stop, work))
                    work += stop - start + 2 * LANES
                    start = stop
    jobs.append((0, 0, 0, 0, 0, 0, work))
    return np.array(jobs)


@parallel_kernel
def window_attention(
    heads: ndarray, cache: ndarray, window: int, positions: ndarray, starts: ndarray,
    tables: ndarray, threads: int, out: ndarray,
) -> None:  # fmt: skip
    """Each thread takes a run of jobs with an equal share of the work."""
    kv_heads, dim = cache.shape[1], out.shape[2]
    group = out.shape[1] // kv_heads
    jobs = plan(positions, starts, kv_heads, group, window)
    count, work = len(jobs) - 1, jobs[-1, paged.WORK_BEFORE]
    parts = np.empty((count, ROWS, round_up(dim, WIDTH) + 2), np.float32)
    for thread in prange(threads):
        for index in range(count):
            middle = jobs[index, paged.WORK_BEFORE] + jobs[index + 1, paged.WORK_BEFORE]
            if middle * threads // (2 * work) == thread:
                table = tables[jobs[index, paged.SEQUENCE]]
                attend(heads, cache, window, positions, table, jobs[index], parts[index])
                paged.finish(jobs[index : index + 1], parts[index:], group, True, out)
    paged.finish(jobs[:count], parts, group, False, out)
