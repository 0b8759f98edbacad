import numpy as np
import torch

from kestrel.lessons.gpu.texture import sample
from kestrel.lessons.gpu.toolkit import tl, triton


@triton.jit
def plain_range(x, out, count, TAPS: tl.constexpr, TILE: tl.constexpr):
    index = tl.program_id(0) * TILE + tl.arange(0, TILE)
    total = tl.zeros([TILE], tl.float32)
    for k in range(len(TAPS)):
        total += TAPS[k] * tl.load(x + index + k, index < count)
    tl.store(out + index, total, index < count)


@triton.jit
def never_moves(x, out, count, TAPS: tl.constexpr, TILE: tl.constexpr):
    index = tl.program_id(0) * TILE + tl.arange(0, TILE)
    total = tl.zeros([TILE], tl.float32)
    for k in tl.static_range(len(TAPS)):
        total += TAPS[k] * tl.load(x + index, index < count)
    tl.store(out + index, total, index < count)


@triton.jit
def tiles_of_32(x, out, count, TAPS: tl.constexpr, TILE: tl.constexpr):
    index = tl.program_id(0) * 32 + tl.arange(0, 32)
    total = tl.zeros([32], tl.float32)
    for k in tl.static_range(len(TAPS)):
        total += TAPS[k] * tl.load(x + index + k, index < count)
    tl.store(out + index, total, index < count)


def asks_pytorch(image, x, y):
    at = torch.tensor(2 * np.array([x, y]) / image.shape[::-1] - 1).view(1, 1, 1, 2)
    pixels = torch.tensor(image)[None, None]
    return torch.nn.functional.grid_sample(pixels, at, "bilinear", "border", False).item()


MISTAKES = {
    "constant_filter": [
        (plain_range, "use tl.static_range"),
        (never_moves, "x[i + k]"),
        (tiles_of_32, "TILE = 64"),
    ],
    "texture_sample": [
        (lambda image, x, y: sample(image, x + 0.5, y + 0.5), "subtract 0.5"),
        (lambda image, x, y: sample(image, y, x), "x picks the column"),
        (lambda image, x, y: image[int(y), int(x)], "larger weight"),
        (lambda image, x, y: sample(image[:2, :3], x, y), "image.shape"),
        (asks_pytorch, "does the whole job"),
    ],
    "warp_pixels": [
        (lambda lane: (lane, 0 * lane), "touches 32 sectors"),
        (lambda lane: (lane % 16, lane // 16), "the limit is 20"),
        (lambda lane: (lane % 4, lane // 4), "store touches 8"),
        (lambda lane: (0 * lane, 0 * lane), "the same pixel"),
        (lambda lane: (lane % 8, lane / 8), "whole number"),
    ],
    "constant_turns": [(10, "only four lanes"), (25, "how many different scales")],
}
