"""Pages."""

from typing import Any

import torch
from torch import Tensor

from kestrel.course.checking.exercise import Exercise, Wrong, attempt
from kestrel.course.exercises.heavy.day17 import random_tensor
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


def _kv(table: BlockTable, memory: Tensor) -> Tensor:
    tokens = len(table.blocks) * table.pool.block_size
    return memory[..., [table.slot(position) for position in range(tokens)], :]


def _check_make_private(function: Any) -> str:
    cases = [(1, 0, 2, (2, 2, 1, 3)), (4, 1, 2, (3, 2, 2, 5)), (3, 0, 3, (1, 2, 3, 2))]
    for size, index, holders, (*outer, head_dim) in cases:
        pool = BlockPool(5, size)
        other, first = BlockTable(pool), BlockTable(pool)
        other.grow(size)  # so that a block's number is not its place in the table
        first.grow(2 * size)
        forks, old = [first.fork(2 * size) for _ in range(holders - 1)], first.blocks[index]
        memory = random_tensor(*outer, 5 * size, head_dim)
        kv, others = _kv(first, memory), _kv(other, memory)
        said = f"{holders} tables shared {first.blocks}, in blocks of {size}."
        for done, fork in enumerate(forks, 1):
            attempt(function, fork, index, memory)
            if (new := fork.blocks[index]) == old or pool.ref_count[new] != 1:
                raise Wrong(f"{said} Entry {index} should now be a newly allocated block.")
            if pool.ref_count[old] != holders - done:
                raise Wrong(f"{said} Block {old} should lose one holder: release it once.")
            if not all(torch.equal(_kv(table, memory), kv) for table in (first, *forks)):
                raise Wrong(f"{said} Their KV has changed. Copy all of block {old}'s slots.")
            if not torch.equal(_kv(other, memory), others):
                raise Wrong(f"{said} Another table's KV has changed. Write only to block {new}.")
        free = pool.free
        attempt(function, first, index, memory)
        if first.blocks[index] != old or pool.free != free:
            raise Wrong(f"Block {old} had only one holder, so it needed no copy.")
    return "It copies a shared block, and leaves a private one alone."


EXERCISES = [
    Exercise(
        name="make_private",
        solution=make_private,
        check=_check_make_private,
        hints=(
            "`table.pool.ref_count[block]` says whether anyone else holds it.",
            "With `size = table.pool.block_size`, block b's KV is "
            "`memory[..., b * size : (b + 1) * size, :]`. Allocate, copy, change the table, and "
            "release.",
        ),
    ),
]
