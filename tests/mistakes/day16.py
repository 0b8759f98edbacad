import numpy as np

from kestrel.lessons.gpu.toolkit import tl, triton


@triton.jit
def softmax(x, out, width, TILE: tl.constexpr, top, other, SHRINK: tl.constexpr):
    row, total = tl.program_id(0) * width, 0.0
    for start in range(0, width, TILE):
        column = start + tl.arange(0, TILE)
        values = tl.load(x + row + column, column < width, other)
        new_top = tl.maximum(top, tl.max(values))
        if SHRINK:
            total *= tl.exp(top - new_top)
        total += tl.sum(tl.exp(values - new_top))
        top = new_top
    for start in range(0, width, TILE):
        column = start + tl.arange(0, TILE)
        values = tl.load(x + row + column, column < width)
        tl.store(out + row + column, tl.exp(values - top) / total, column < width)


@triton.jit
def never_shrinks(x, out, width, TILE: tl.constexpr):
    softmax(x, out, width, TILE, -3e38, float("-inf"), False)


@triton.jit
def pads_with_zero(x, out, width, TILE: tl.constexpr):
    softmax(x, out, width, TILE, -3e38, 0.0, True)


@triton.jit
def starts_at_infinity(x, out, width, TILE: tl.constexpr):
    softmax(x, out, width, TILE, float("-inf"), float("-inf"), True)


@triton.jit
def top_first(x, out, width, TILE: tl.constexpr):
    top = -3e38
    for start in range(0, width, TILE):
        column = start + tl.arange(0, TILE)
        values = tl.load(x + tl.program_id(0) * width + column, column < width, float("-inf"))
        top = tl.maximum(top, tl.max(values))
    softmax(x, out, width, TILE, top, float("-inf"), False)


def shrinks_only_the_total(tiles):
    top, total, mixed = -3e38, 0.0, 0.0
    for scores, values in tiles:
        new_top = max(top, scores.max())
        total = total * np.exp(top - new_top) + np.exp(scores - new_top).sum()
        mixed, top = mixed + np.exp(scores - new_top) @ values, new_top
    return mixed / total


def keeps_the_tiles(tiles):
    scores, values = map(np.concatenate, zip(*tiles, strict=True))
    return np.exp(scores) @ values / np.exp(scores).sum()


MISTAKES = {
    "online_softmax_kernel": [
        (never_shrinks, "shrink the total"),
        (pads_with_zero, "must add nothing"),
        (starts_at_infinity, "Start the top at -3e38"),
        (top_first, "reads each row 3 times"),
    ],
    "softmax_microseconds": [(311, "fits in registers"), (117, "four bytes")],
    "merge_summaries": [
        (lambda a, b: (max(a[0], b[0]), a[1] + b[1]), "Rescale"),
        (lambda a, b: (b[0], a[1] * np.exp(a[0] - b[0]) + b[1]), "Either of the two"),
    ],
    "streamed_average": [(shrinks_only_the_total, "as well"), (keeps_the_tiles, "overwritten")],
}
