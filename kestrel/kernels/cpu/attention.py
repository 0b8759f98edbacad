"""Paged attention on a CPU, with the same bits for a token however it is batched (day 21).

A block holds keys as [head_dim][tokens], so that one vector is one dimension of 16 tokens, and
values as [tokens][head_dim]. Each span of positions gets a softmax of its own, and the spans are
merged in order. Chunks, blocks, tiles and threads never move a span's edge, and so never reorder
a sum.

A query's unfinished answer is a *part*: a row with the accumulator (a weighted sum of values),
then the denominator (the sum of the weights), then the maximum score, to which they are relative.

Vectors may overhang the end of a block. What they read there is never used.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from kestrel.kernels.cpu.fused import LANES, exp
from kestrel.kernels.cpu.memory import add_outer, load, prefetch, put, store, store_part
from kestrel.kernels.cpu.target import (
    PATH,
    helper,
    kernel,
    parallel_kernel,
    round_up,
    row_kernel,
)
from kestrel.kernels.cpu.tile import Tile, height, max_lanes, maximum, sum_lanes, zeros

SPAN = 256  # positions per step of the online softmax; it is part of the `numerics` id
PITCH = SPAN + LANES  # of a row of scores, with room for an overhang
# A tile of queries by value dimensions.
ROWS, WIDTH = {"avx512": (12, 32), "wasm": (3, 16)}.get(PATH, (6, 16))
FEW = min(4, ROWS)  # rows in the shorter tile, which suits one token's group of heads
KEYS, VALUES = 0, 1  # the halves of a cache
DENOMINATOR, MAXIMUM = -2, -1  # the last two columns of a part
SEQUENCE, HEAD, FIRST, QUERIES, START, STOP, WORK_BEFORE = range(7)  # the columns of a job


@row_kernel
def write_kv(heads: ndarray, slots: ndarray, cache: ndarray) -> None:
    """Store each token's keys and values in its slot."""
    _, kv_heads, blocks, size, dim = cache.shape
    first = heads.shape[1] - 2 * kv_heads
    for token in prange(len(slots)):
        slot = slots[token]
        for head in range(kv_heads):
            key = (head * blocks + slot // size) * size * dim + slot % size
            value = ((kv_heads + head) * blocks * size + slot) * dim
            for d in range(dim):
                put(cache, key + d * size, heads[token, first + head, d])
            for d in range(dim):  # these are side by side, so LLVM rounds a vector at a time
                put(cache, value + d, heads[token, first + kv_heads + head, d])


@helper
def score(
    zero: Tile,
    queries: ndarray,
    cache: ndarray,
    head: int,
    table: ndarray,
    begin: int,
    end: int,
    scores: ndarray,
) -> None:
    """scores[r, p - begin] = query r . key p, for positions p from `begin` to `end`."""
    _, kv_heads, blocks, size, dim = cache.shape
    position = begin
    while position < end:
        index, offset = divmod(position, size)
        at = (head * blocks + table[index]) * size * dim + offset
        later = (head * blocks + table[min(index + 2, len(table) - 1)]) * size * dim + offset
        sums = zero
        for d in range(dim):
            if height(zero) == FEW:  # decode waits on memory: send for values, and for later keys
                prefetch(cache, kv_heads * blocks * size * dim + at + d * size)
                prefetch(cache, later + d * size)
            sums = add_outer(queries, d * ROWS, 1, ROWS, load(cache, at + d * size, LANES), sums)
        store(scores, position - begin, PITCH, sums)
        position += min(LANES, size - offset)


@helper
def weigh(scores: ndarray, row: int, visible: int, count: int) -> tuple[float, float]:
    """Turn a row's scores into weights. Return their sum, and the maximum score.

    Positions from `visible` on are in the query's future. They weigh exactly zero.
    """
    for i in range(max(visible, 0), round_up(count, LANES)):
        put(scores, row * PITCH + i, -np.inf)
    maxima, sums = zeros(1, LANES) - np.inf, zeros(1, LANES)
    for i in range(0, count, LANES):
        maxima = maximum(maxima, load(scores, row * PITCH + i, LANES))
    largest = max_lanes(maxima)
    for i in range(0, count, LANES):
        weights = exp(load(scores, row * PITCH + i, LANES) - largest)
        store(scores, row * PITCH + i, 0, weights)
        sums = sums + weights
    return sum_lanes(sums), largest


@helper
def mix(
    zero: Tile,
    weights: ndarray,
    cache: ndarray,
    head: int,
    table: ndarray,
    begin: int,
    end: int,
    parts: ndarray,
) -> None:
    """parts[r] = the sum of weights[r, p - begin] * value p, over positions p in order."""
    _, kv_heads, blocks, size, dim = cache.shape
    first, last = begin // size, (end - 1) // size
    for d in range(0, dim, WIDTH):
        sums = zero
        for index in range(first, last + 1):
            at = ((kv_heads + head) * blocks + table[index] - index) * size * dim + d
            ahead = table[min(index + last + 1 - first, len(table) - 1)]
            later = (head * blocks + ahead - index) * size * dim + d
            for position in range(max(begin, index * size), min(end, (index + 1) * size)):
                if height(zero) == FEW:  # keep the memory busy: send for the next span's keys
                    prefetch(cache, later + position * dim)
                value = load(cache, at + position * dim, WIDTH)
                sums = add_outer(weights, position - begin, PITCH, ROWS, value, sums)
        store(parts, d, parts.shape[1], sums)


@helper
def rescale(
    scores: ndarray, rows: int, scales: ndarray | None, kind: int, head: int, table: ndarray,
    begin: int, end: int,
) -> None:  # fmt: skip
    """Multiply each position's scores by its key's or value's scale. Only 8-bit KV has scales."""
    if scales is None:  # numba knows this as it compiles, and leaves out the rest
        return
    _, kv_heads, blocks, size = scales.shape
    position = begin
    while position < end:
        index, offset = divmod(position, size)
        block = (kind * kv_heads + head) * blocks + table[index]
        factors, count = load(scales, block * size + offset, LANES), min(LANES, size - offset)
        for row in range(rows):
            at = row * PITCH + position - begin
            store_part(scores, at, 0, load(scores, at, LANES) * factors, 1, count)
        position += count


@helper
def merge(whole: ndarray, parts: ndarray, row: int) -> None:
    """The online softmax's step: bring two parts to the same maximum, and add them."""
    largest = max(whole[row, MAXIMUM], parts[row, MAXIMUM])
    old = sum_lanes(exp(zeros(1, 1) + whole[row, MAXIMUM] - largest))
    new = sum_lanes(exp(zeros(1, 1) + parts[row, MAXIMUM] - largest))
    for i in range(whole.shape[1]):
        whole[row, i] = whole[row, i] * old + parts[row, i] * new
    whole[row, MAXIMUM] = largest


@kernel
def start_tile(heads: ndarray, group: int, job: ndarray, whole: ndarray) -> ndarray:
    """Empty a job's parts, and return its queries as [dim, ROWS], divided by sqrt(dim)."""
    dim = heads.shape[2]
    queries, scale = np.zeros((dim, ROWS), np.float32), np.float32(1 / np.sqrt(dim))
    for row in range(job[QUERIES]):
        token, member = divmod(job[FIRST] + row, group)
        query = heads[token, job[HEAD] * group + member]
        for d in range(dim):  # with the constant ROWS as the stride, LLVM makes a slow scatter
            put(queries, d * len(whole) + row, query[d] * scale)
        whole[row], whole[row, MAXIMUM] = 0, -np.inf
    return queries


@kernel
def attend(
    heads: ndarray, cache: ndarray, scales: ndarray | None, positions: ndarray, table: ndarray,
    job: ndarray, whole: ndarray,
) -> None:  # fmt: skip
    """A tile of queries that share a KV head. Query q is member q % group of token q // group."""
    head, first, rows = job[HEAD], job[FIRST], job[QUERIES]
    start, stop = job[START], job[STOP]
    group = heads.shape[1] // cache.shape[1] - 2
    queries, scores = start_tile(heads, group, job, whole), np.empty((ROWS, PITCH), np.float32)
    parts = np.zeros(whole.shape, np.float32)

    for begin in range(start, stop, SPAN):
        end = min(begin + SPAN, stop)
        if rows > FEW:
            score(zeros(ROWS, LANES), queries, cache, head, table, begin, end, scores)
        else:
            score(zeros(FEW, LANES), queries, cache, head, table, begin, end, scores)
        rescale(scores, rows, scales, KEYS, head, table, begin, end)
        for row in range(rows):
            visible = min(positions[(first + row) // group] + 1, end) - begin
            parts[row, DENOMINATOR], parts[row, MAXIMUM] = weigh(scores, row, visible, end - begin)
        rescale(scores, rows, scales, VALUES, head, table, begin, end)
        if rows > FEW:
            mix(zeros(ROWS, WIDTH), scores, cache, head, table, begin, end, parts)
        else:
            mix(zeros(FEW, WIDTH), scores, cache, head, table, begin, end, parts)
        for row in range(rows):
            if begin <= positions[(first + row) // group]:
                merge(whole, parts, row)


@kernel
def plan(positions: ndarray, starts: ndarray, kv_heads: int, group: int) -> ndarray:
    """A row for each job: sequence, KV head, first query, queries, start, stop, work before it.

    A lone token has too few tiles to keep the threads busy, so each of its spans is a job.
    """
    jobs, work = [], 0
    for sequence in range(len(starts) - 1):
        begin, end = starts[sequence] * group, starts[sequence + 1] * group
        for head in range(kv_heads):
            for first in range(begin, end, ROWS):
                rows = min(ROWS, end - first)
                length = positions[(first + rows - 1) // group] + 1
                step = SPAN if end - begin == group else length
                for start in range(0, length, step):
                    stop = min(start + step, length)
                    jobs.append((sequence, head, first, rows, start, stop, work))
                    work += stop - start + 2 * LANES  # even a short job has to be set up
    return np.array(jobs)


@kernel
def finish(jobs: ndarray, parts: ndarray, group: int, several: bool, out: ndarray) -> None:
    """Merge each tile's jobs in order, and divide by the sum of the weights.

    A tile of `several` tokens has one job, so its thread finishes it at once. The others wait.
    """
    whole = parts[0]
    for index in range(len(jobs)):
        job = jobs[index]
        if (job[QUERIES] > group) != several:
            continue
        head, first, rows, start = job[HEAD], job[FIRST], job[QUERIES], job[START]
        if start == 0:
            whole = parts[index]
        for row in range(rows):
            if start > 0:
                merge(whole, parts[index], row)
            token, member = divmod(first + row, group)
            answer, denominator = out[token, head * group + member], whole[row, DENOMINATOR]
            for d in range(len(answer)):
                answer[d] = whole[row, d] / denominator


@parallel_kernel
def attention(
    heads: ndarray, cache: ndarray, scales: ndarray | None, positions: ndarray, starts: ndarray,
    tables: ndarray, threads: int, out: ndarray,
) -> None:  # fmt: skip
    """Each thread takes a run of jobs with an equal share of the work: later queries see more."""
    kv_heads, dim = cache.shape[1], out.shape[2]
    group = out.shape[1] // kv_heads
    jobs = plan(positions, starts, kv_heads, group)
    parts = np.empty((len(jobs), ROWS, round_up(dim, WIDTH) + 2), np.float32)
    work = jobs[-1, WORK_BEFORE] + jobs[-1, STOP] - jobs[-1, START]
    for thread in prange(threads):
        for index in range(len(jobs)):
            if jobs[index, WORK_BEFORE] * threads // work == thread:
                table = tables[jobs[index, SEQUENCE]]
                attend(heads, cache, scales, positions, table, jobs[index], parts[index])
                finish(jobs[index : index + 1], parts[index:], group, True, out)
    finish(jobs, parts, group, False, out)
