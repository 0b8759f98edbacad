from itertools import permutations

from kestrel.lessons.loops.interchange import plain_product, product_in


def by_numpy(a, b, c):
    c += a @ b


def squares_only(a, b, c):
    for i in range(len(a)):
        for k in range(len(a)):
            for j in range(len(a)):
                c[i, j] += a[i, k] * b[k, j]


def on_a_copy(a, b, c):
    plain_product(a, b.copy(), c)


def no_negatives(loops, distances):
    clean = all(min(distance) >= 0 for distance in distances)
    return ["".join(order) for order in permutations(loops) if clean]


def first_entry_positive(loops, distances):
    return [
        "".join(order)
        for order in permutations(loops)
        if all(d[loops.index(order[0])] > 0 or not any(d) for d in distances)
    ]


MISTAKES = {
    "best_order_product": [
        (plain_product, "walks down one matrix"),
        (product_in("kji"), "walks down two matrices"),
        (on_a_copy, "a copy of b"),
        (by_numpy, "without `@`"),
        (squares_only, "k the columns of a"),
    ],
    "weight_product_misses": [(0.125, "j is the first index"), (1, "What does c do")],
    "legal_orders": [
        (no_negatives, "Only the first entry that is not zero"),
        (first_entry_positive, "Skip the zeros"),
    ],
}
