from kestrel.lessons.locality.blur import direct_blur, slide, sliding_blur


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
    ],
    "least_milliseconds": [(2, "arithmetic"), (40, "written"), (62, "same time")],
}
