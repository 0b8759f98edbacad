"""Paged attention on a GPU: the KV write, prefill, and decode split over the context (day 21).

A layer's cache is [2, KV_HEADS, slots, DIM], so a block of one head is one contiguous run.
TILE is DIM rounded up to a power of two, which is the only size that Triton's tensors have.
"""

from kestrel.kernels.triton.toolkit import constexpr, tensor, tl, triton

LOWEST = tl.constexpr(-1e30)  # a running maximum starts here: -inf minus -inf would be NaN


@triton.jit(do_not_specialize=["num_slots"])
def write_kv(
    heads: tensor, slots: tensor, cache: tensor, num_slots: int,
    HEADS: constexpr, COUNT: constexpr, DIM: constexpr, ROWS: constexpr, TILE: constexpr,
) -> None:  # fmt: skip
    """Copy a token's last COUNT heads, its keys and values, to its slot."""
    token = tl.program_id(0)
    head = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    dim = tl.arange(0, TILE)[None, :]
    real = (head < COUNT) & (dim < DIM)
    values = tl.load(heads + (token * HEADS + HEADS - COUNT + head) * DIM + dim, real)
    # After an overflow, a NaN value would spoil earlier tokens too, as 0 * NaN is NaN, and other
    # requests share their blocks. Its key stays NaN, and still spoils the tokens that see it.
    values = tl.where((values != values) & (head >= COUNT // 2), tl.zeros_like(values), values)
    slot = head.to(tl.int64) * num_slots + tl.load(slots + token)
    tl.store(cache + slot * DIM + dim, values, real)


@triton.jit
def attend(
    queries: tensor, last: tensor, cache: tensor, kv_head: tensor, num_slots: int,
    table: tensor, begin: tensor, end: tensor,
    KV_HEADS: constexpr, DIM: constexpr, BLOCK: constexpr, KEYS: constexpr,
) -> tuple[tensor, tensor, tensor]:  # fmt: skip
    """Paged FlashAttention over positions begin to end, KEYS at a time. Row r sees up to last[r].

    Returns the accumulator, the running maximum (in base 2) and the denominator.
    """
    dim = tl.arange(0, queries.shape[1])[None, :]
    keys = cache + kv_head.to(tl.int64) * num_slots * DIM
    values = cache + (kv_head + KV_HEADS).to(tl.int64) * num_slots * DIM
    accumulator = tl.zeros(queries.shape, tl.float32)
    maximum = tl.full([queries.shape[0]], LOWEST, tl.float32)
    denominator = tl.zeros([queries.shape[0]], tl.float32)
    for start in range(begin, end, KEYS):
        position = start + tl.arange(0, KEYS)
        block = tl.load(table + position // BLOCK, position < end, 0)
        at = (block * BLOCK + position % BLOCK)[:, None] * DIM + dim
        written = (position < end)[:, None] & (dim < DIM)  # the rest may hold anything, even NaN
        k, v = tl.load(keys + at, written, 0.0), tl.load(values + at, written, 0.0)
        scores = tl.dot(queries, tl.trans(k), input_precision="ieee") * (1.44269504 / DIM**0.5)
        scores = tl.where(position[None, :] <= last[:, None], scores, float("-inf"))
        new_max = tl.maximum(maximum, tl.max(scores, axis=1))
        weights, rescale = tl.exp2(scores - new_max[:, None]), tl.exp2(maximum - new_max)
        denominator = denominator * rescale + tl.sum(weights, axis=1)
        accumulator *= rescale[:, None]
        accumulator = tl.dot(weights.to(v.dtype), v, accumulator, input_precision="ieee")
        maximum = new_max
    return accumulator, maximum, denominator


@triton.jit(do_not_specialize=["num_slots", "table_width", "first"])
def prefill(
    heads: tensor, cache: tensor, out: tensor, positions: tensor, starts: tensor, tables: tensor,
    num_slots: int, table_width: int, first: int,
    Q_HEADS: constexpr, KV_HEADS: constexpr, DIM: constexpr, TILE: constexpr,
    BLOCK: constexpr, ROWS: constexpr, KEYS: constexpr,
) -> None:  # fmt: skip
    """One program per ROWS queries of one head of one sequence, from sequence `first` on."""
    head, sequence = tl.program_id(1), first + tl.program_id(2)
    begin = tl.load(starts + sequence) + tl.program_id(0) * ROWS
    end = tl.minimum(begin + ROWS, tl.load(starts + sequence + 1))
    if begin < end:
        row, dim = begin + tl.arange(0, ROWS), tl.arange(0, TILE)[None, :]
        real = (row < end)[:, None] & (dim < DIM)
        at = (row[:, None] * (Q_HEADS + 2 * KV_HEADS) + head) * DIM + dim
        accumulator, _, denominator = attend(
            tl.load(heads + at, real, 0.0), tl.load(positions + row, row < end, 0),
            cache, head // (Q_HEADS // KV_HEADS), num_slots,
            tables + sequence * table_width, 0, tl.load(positions + end - 1) + 1,
            KV_HEADS, DIM, BLOCK, KEYS,
        )  # fmt: skip
        answer = accumulator / denominator[:, None]
        tl.store(out + (row[:, None] * Q_HEADS + head) * DIM + dim, answer, real)


@triton.jit(do_not_specialize=["num_slots", "table_width"])
def decode(
    heads: tensor, cache: tensor, parts: tensor, log_sums: tensor, positions: tensor,
    tables: tensor, num_slots: int, table_width: int,
    Q_HEADS: constexpr, KV_HEADS: constexpr, DIM: constexpr, TILE: constexpr,
    BLOCK: constexpr, ROWS: constexpr, KEYS: constexpr,
) -> None:  # fmt: skip
    """One program per split of one sequence's context, for all the queries of one KV head.

    One long sequence would otherwise keep only KV_HEADS SMs busy. The splits are
    worked out here, not by the caller, so that a recorded launch suits any length.
    """
    split, kv_head, sequence = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    splits, length = tl.num_programs(0), tl.load(positions + sequence) + 1
    per_split = tl.cdiv(length, splits * KEYS) * KEYS
    end = tl.minimum(length, (split + 1) * per_split)
    member, dim = tl.arange(0, ROWS), tl.arange(0, TILE)[None, :]
    head, in_group = kv_head * (Q_HEADS // KV_HEADS) + member, member < Q_HEADS // KV_HEADS
    real = in_group[:, None] & (dim < DIM)
    at = (sequence * (Q_HEADS + 2 * KV_HEADS) + head[:, None]) * DIM + dim
    accumulator, maximum, denominator = attend(
        tl.load(heads + at, real, 0.0), tl.zeros([ROWS], tl.int32) + end - 1,
        cache, kv_head, num_slots, tables + sequence * table_width, split * per_split, end,
        KV_HEADS, DIM, BLOCK, KEYS,
    )  # fmt: skip
    denominator = tl.maximum(denominator, 1e-30)  # a short sequence's last splits are empty
    part = (sequence * Q_HEADS + head) * splits + split
    tl.store(parts + part[:, None] * DIM + dim, accumulator / denominator[:, None], real)
    tl.store(log_sums + part, maximum + tl.log2(denominator), in_group)


@triton.jit(do_not_specialize=["splits"])
def merge(
    parts: tensor, log_sums: tensor, out: tensor, splits: int,
    DIM: constexpr, TILE: constexpr, ROWS: constexpr,
) -> None:  # fmt: skip
    """Average one head's splits, each weighted by its part of the softmax's denominator."""
    split, dim = tl.arange(0, ROWS), tl.arange(0, TILE)
    part = tl.program_id(0) * splits + split
    log_sum = tl.load(log_sums + part, split < splits, float("-inf"))
    weights = tl.exp2(log_sum - tl.max(log_sum))
    real = (split < splits)[:, None] & (dim < DIM)[None, :]
    answers = tl.load(parts + part[:, None] * DIM + dim[None, :], real, 0.0)
    answer = tl.sum(answers * weights[:, None], axis=0) / tl.sum(weights)
    tl.store(out + tl.program_id(0) * DIM + dim, answer, dim < DIM)
