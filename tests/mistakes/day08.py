from itertools import product


def tiled(stop_at_the_edge=True, whole_tiles_only=False):
    def multiply(a, b, c, tile):
        lengths = len(a), len(b), c.shape[1]
        starts = [range(0, n - n % tile if whole_tiles_only else n, tile) for n in lengths]
        for corner in product(*starts):
            spans = [
                range(start, min(start + tile, n) if stop_at_the_edge else start + tile)
                for start, n in zip(corner, lengths, strict=True)
            ]
            for i, k, j in product(*spans):
                c[i, j] += a[i, k] * b[k, j]

    return multiply


def strips_in_the_old_order(a, b, c, tile):
    for i, k in product(range(len(a)), range(len(b))):
        for j0 in range(0, c.shape[1], tile):
            for j in range(j0, min(j0 + tile, c.shape[1])):
                c[i, j] += a[i, k] * b[k, j]


MISTAKES = {
    "tiled_matrix_product": [
        (tiled(stop_at_the_edge=False), "stops at the edge"),
        (tiled(whole_tiles_only=True), "stops at the edge"),
        (lambda a, b, c, tile: tiled()(a, b, c, 8), "Use the argument `tile`"),
        (lambda a, b, c, tile: strips_in_the_old_order(a, b.copy(), c, tile), "a copy of b"),
        (strips_in_the_old_order, "loops that choose a tile outside"),
    ],
    "scratchpad_tile": [(144, "next a and b"), (114, "multiple of 16")],
    "padded_width": [
        (lambda columns: -(-columns // 16) * 16, "uses 32 of 64 sets"),
        (lambda columns: columns + 1, "a whole number of lines"),
        (lambda columns: -(-columns // 32) * 32 + 16, "a shorter row"),
    ],
}
