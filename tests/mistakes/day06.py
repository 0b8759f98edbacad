import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kestrel.lessons.locality.blur import direct_blur, slide, sliding_blur
from kestrel.lessons.locality.game import FOOD, GOLD, HEAT


def copies_the_image(image, scratch, out, size):
    scratch[0, 0] = 0
    out[:] = sliding_window_view(image.copy(), (size, size)).sum(axis=(2, 3))


def own_totals(image, scratch, out, size):
    totals = np.zeros(image.shape[1], np.float32)
    for i in range(len(image)):
        totals += np.asarray(image[i])
        if i >= size - 1:
            slide(totals, out[i - size + 1], size)
            totals -= np.asarray(image[i - size + 1])


def records(towns):
    return 4 * np.arange(64 * 64 * 8).reshape(64, 64, 8)


def padded_records(towns):
    return records(towns) + 64 * np.arange(64)[:, None, None]


def ignores_the_towns(towns):
    i, j = np.indices((64, 64))
    places = (80 * i + j)[..., None] + 5120 * np.arange(8)
    places[..., HEAT] = 5120 * HEAT + 64 * j + i
    places[..., FOOD] = 5120 * FOOD + 2 * (64 * i + j)
    places[..., GOLD] = places[..., FOOD] + 1
    return 4 * places


def trusts_scratch(image, scratch, out, size):
    for i in range(len(image)):
        scratch[0] += image[i]
        if i >= size - 1:
            slide(scratch[0], out[i - size + 1], size)
            scratch[0] -= image[i - size + 1]


def too_many_rows(image, scratch, out, size):
    for i in range(len(image)):
        slide(image[i], out[i], size)


MISTAKES = {
    "tuned_blur": [
        (direct_blur, "Algorithm first"),
        (sliding_blur, "down a column"),
        (trusts_scratch, "start at zero"),
        (too_many_rows, "fewer rows"),
        (copies_the_image, "cannot count"),
        (own_totals, "cannot count"),
    ],
    "least_milliseconds": [(2, "arithmetic"), (40, "written"), (62, "same time")],
    "arrange_map": [
        (records, "no medal yet"),
        (lambda towns: records(towns) // 4, "multiple of 4"),
        (lambda towns: records(towns) * 0, "both at 0"),
        (lambda towns: records(towns) * 2, "Memory runs"),
        (lambda towns: records(towns) / 1, "whole numbers"),
        (lambda towns: records(towns)[..., :5], "every value"),
    ],
}
MEDALS = {"arrange_map": (padded_records, ignores_the_towns)}
