import numpy as np

from kestrel.lessons.locality.lines import count_lines


def asks_ours(start, stride, count, itemsize):
    return count_lines(start + stride * np.arange(count), itemsize)


def by_span(start, stride, count, itemsize):
    return count and (start + (count - 1) * stride + itemsize - 1) // 64 - start // 64 + 1


def first_bytes(start, stride, count, itemsize):
    return len({(start + i * stride) // 64 for i in range(count)})


MISTAKES = {
    "lines_touched": [
        (lambda start, stride, count, itemsize: count, "each line once"),
        (by_span, "jumps over"),
        (first_bytes, "last byte"),
        (asks_ours, "Write your own"),
    ],
    "column_bytes": [(4000, "bytes wanted"), (400_000, "whole matrix")],
    "row_major_strides": [
        (lambda shape, itemsize: (*shape[1:], 1), "in bytes"),
        (lambda shape, itemsize: np.empty(shape, f"V{itemsize}").strides, "arithmetic alone"),
    ],
}
