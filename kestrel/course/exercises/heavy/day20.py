"""Pages."""

from typing import Any

import torch
from torch import Tensor

from kestrel.course.checking.exercise import Exercise, Wrong, attempt
from kestrel.engine.pool import BlockPool
from kestrel.lessons.decoding.paged import BlockTable


def make_private(table: BlockTable, index: int, memory: Tensor) -> None:
    pool, old = table.pool, table.blocks[index]
    if pool.ref_count[old] > 1:
        new, size = pool.allocate(), pool.block_size
        memory[..., new * size : (new + 1) * size, :] = memory[
            ..., old * size : (old + 1) * size, :
        ]
        table.blocks[index] = new
        pool.release(old)


def _check_make_private(function: Any) -> str:
    for size, index in [(1, 0), (4, 1)]:
        pool = BlockPool(5, size)
        pool.allocate()  # so that a block's number is not its place in the table
        first = BlockTable(pool)
        first.grow(2 * size)
        second, old = first.fork(2 * size), first.blocks[index]
        memory = torch.arange(2 * 2 * 5 * size * 3.0).view(2, 2, 1, 5 * size, 3)
        slots = [first.slot(p) for p in range(2 * size)]
        kv, said = memory[..., slots, :], f"Two tables shared {first.blocks}, in blocks of {size}."
        attempt(function, second, index, memory)
        if (new := second.blocks[index]) == old or pool.ref_count[new] != 1:
            raise Wrong(f"{said} Entry {index} should now be a newly allocated block.")
        if pool.ref_count[old] != 1:
            raise Wrong(f"{said} Block {old} should be left with one holder: release it once.")
        for table in (first, second):
            if not torch.equal(memory[..., [table.slot(p) for p in range(2 * size)], :], kv):
                raise Wrong(f"{said} Their KV has changed. Copy all of block {old}'s slots.")
        attempt(function, first, index, memory)
        if first.blocks[index] != old or pool.free != 1:
            raise Wrong(f"Block {old} had only one holder, so it needed no copy.")
    return "It copies a shared block, and leaves a private one alone."


EXERCISES = [
    Exercise(
        name="make_private",
        solution=make_private,
        check=_check_make_private,
        hints=(
            "`table.pool.ref_count[block]` says whether anyone else holds it.",
            "Block b's KV is `memory[..., b * size : (b + 1) * size, :]`. Allocate, copy, change "
            "the table, and release.",
        ),
    ),
]
