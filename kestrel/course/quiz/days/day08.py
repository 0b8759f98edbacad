"""Questions on tiling (day 8)."""

from itertools import product
from random import Random

from kestrel.course.quiz.mutants import Mutation, Part, which_input
from kestrel.course.quiz.question import Question, choice_of, sum_of


def step_of_a_tiled_copy(dice: Random) -> Question:
    tile = dice.choice([3, 4, 5])
    rows, columns = (2 * tile + dice.randint(1, tile - 1) for _ in range(2))
    i, j = dice.randrange(tile + 1, rows), dice.randrange(tile, columns)
    top, left = i - i % tile, j - j % tile
    height, width = min(tile, rows - top), min(tile, columns - left)
    places = list(product(range(rows), range(columns)))
    across = sorted(places, key=lambda place: (place[0] // tile, place[1] // tile))
    down = sorted(places, key=lambda place: (place[1] // tile, place[0] // tile))
    answer = across.index((i, j))
    return sum_of(
        "step_of_a_tiled_copy",
        f"How many elements does this tiled transpose write before it writes `out[{i}, {j}]`?\n\n"
        f"```python\nfor i0 in range(0, {rows}, {tile}):\n"
        f"    for j0 in range(0, {columns}, {tile}):\n"
        f"        for i in range(i0, min(i0 + {tile}, {rows})):\n"
        f"            for j in range(j0, min(j0 + {tile}, {columns})):\n"
        "                out[i, j] = a[j, i]\n```",
        answer,
        {
            places.index((i, j)): "That is the plain loops' order. A tile is finished first.",
            down.index((i, j)): "That takes the tiles downwards. `j0` moves faster than `i0`.",
            (3 * top + left) * tile + (i - top) * tile + j - left: "That counts every tile as "
            "full. The last in each direction is cut short.",
            answer + 1: "That counts the element itself.",
        },
        f"The element is in the tile that starts at [{top}, {left}], which is {height} × {width}. "
        f"The tiles above it cover {top} × {columns} elements. Those on its left cover {height} × "
        f"{left}. Inside its own tile, {i - top} × {width} + {j - left} come first. The total is "
        f"{answer}.",
    )


def copies_to_a_scratchpad(dice: Random) -> Question:
    tile = dice.choice([32, 64])
    rows, depth, columns = dice.sample([2, 3, 4, 5, 6, 8, 10], 3)  # in tiles
    kib, products = 4 * tile * tile >> 10, rows * depth * columns
    tiles = 2 * products + rows * columns
    return sum_of(
        "copies_to_a_scratchpad",
        f"An NPU computes `c += a @ b` in float32 tiles of {tile} × {tile}. `a` is {rows * tile} × "
        f"{depth * tile}, and `b` is {depth * tile} × {columns * tile}. Its scratchpad holds one "
        "tile of each matrix. The loop that chooses a tile along `k` is the innermost of the three "
        "that choose tiles. A tile is copied in only if it is not there already. How many KiB are "
        "copied in? Leave out the copies back to memory.",
        tiles * kib,
        {
            3 * products * kib: "The tile of `c` stays in the scratchpad while `k` moves.",
            2 * products * kib: "Each tile of `c` is added to, so it must be copied in once too.",
            (rows * depth + depth * columns + rows * columns) * kib: "That copies each matrix "
            "once. A tile of `a` or `b` has been replaced before it is wanted again.",
            tiles: "That is the number of tiles. How large is each?",
        },
        f"There are {rows} × {columns} × {depth} = {products} small products, and each needs a new "
        f"tile of `a` and of `b`. Each of the {rows * columns} tiles of `c` is copied in once, "
        f"since `k` does not move it. That is {tiles} tiles of {kib} KiB: {tiles * kib} KiB.",
    )


def the_tile_that_must_stay(dice: Random) -> Question:
    size = dict(zip("ijk", dice.sample([16, 32, 48, 64, 96, 128], 3), strict=True))
    order = dice.sample("ijk", 3)
    indices = {"a": "ik", "b": "kj", "c": "ij"}
    kib = {name: 4 * size[x[0]] * size[x[1]] >> 10 for name, x in indices.items()}
    [kept] = [name for name in indices if order[0] not in indices[name]]
    options = {name: f"The tile of `{name}`: {kib[name]} KiB" for name in indices}
    slips = {
        option: f"`{order[0]}` is an index of `{name}`. So each iteration of the outer loop uses a "
        "new row or column of that tile, and no later iteration reads those elements."
        for name, option in options.items()
    }
    slips[f"All three tiles: {sum(kib.values())} KiB"] = (
        "Two of the tiles are used one row or column at a time. Only one is walked again and again."
    )
    nest = "\n".join(f"{'    ' * n}for {x} in range({size[x]}):" for n, x in enumerate(order))
    return choice_of(
        dice,
        "the_tile_that_must_stay",
        "These are the inner loops of a tiled product, over one float32 tile of each matrix. What "
        "is read in full by every iteration of the outer loop, and so should stay in the cache?\n\n"
        f"```python\n{nest}\n            c[i, j] += a[i, k] * b[k, j]\n```",
        options[kept],
        slips,
        f"The outer loop moves `{order[0]}`, which is not an index of `{kept}`. So each iteration "
        f"walks the whole of that tile: {size[order[1]]} × {size[order[2]]} × 4 bytes, or "
        f"{kib[kept]} KiB. It uses only one row or column of each other tile.",
    )


def _a_shape(dice: Random) -> str:
    tile = dice.choice([4, 8, 16])
    rows, columns = (tile * dice.randint(1, 3) + dice.choice([0, 0, -2, 3]) for _ in range(2))
    return f"visits({rows}, {columns}, {tile})"


_TILES = Part(
    "These loops should visit each element of a `rows` × `columns` matrix once, a tile at a time, "
    "and return the number of visits.",
    """
    def visits(rows, columns, tile):
        count = 0
        for i0 in range(0, rows, tile):
            for j0 in range(0, columns, tile):
                for i in range(i0, min(i0 + tile, rows)):
                    for j in range(j0, min(j0 + tile, columns)):
                        count += 1
        return count
    """,
    [
        Mutation(
            "min(i0 + tile, rows)",
            "i0 + tile",
            "The last tiles overhang when `rows` is not a multiple of `tile`.",
        ),
        Mutation(
            "(0, columns, tile)",
            "(0, columns - tile + 1, tile)",
            "That leaves out the partial tiles when `columns` is not a multiple of `tile`.",
        ),
        Mutation(
            "min(j0 + tile, columns)",
            "min(j0 + tile, rows)",
            "That cuts each row at `rows`, which is the wrong edge unless the two happen to agree.",
        ),
        Mutation(
            "(0, rows, tile)",
            "(0, rows // tile * tile, tile)",
            "That leaves out the partial tiles when `rows` is not a multiple of `tile`.",
        ),
    ],
    _a_shape,
)


def expose_the_ragged_edge(dice: Random) -> Question:
    return which_input(dice, "expose_the_ragged_edge", _TILES)


QUESTIONS = [
    step_of_a_tiled_copy,
    copies_to_a_scratchpad,
    the_tile_that_must_stay,
    expose_the_ragged_edge,
]
