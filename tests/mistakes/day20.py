from kestrel.course.exercises.heavy.day20 import make_private
from kestrel.engine.pool import BlockPool


class OneTooMany(BlockPool):
    def blocks_for(self, tokens):
        return tokens // self.block_size + 1


class FreesEarly(BlockPool):
    def release(self, block):
        self.ref_count[block] -= 1
        self._free.append(block)


class Trusting(BlockPool):
    def _require_held(self, block):
        pass


def leaks(table, index, memory):
    table.pool.share(table.blocks[index])
    make_private(table, index, memory)


def always_copies(table, index, memory):
    table.pool.share(old := table.blocks[index])
    make_private(table, index, memory)
    table.pool.release(old)


MISTAKES = {
    "MyBlockPool": [
        (OneTooMany, "exactly full"),
        (FreesEarly, "its last holder"),
        (Trusting, "that block is free"),
    ],
    "blocks_in_use": [(36, "no sharing"), (15, "not full")],
    "make_private": [
        (leaks, "release it once"),
        (always_copies, "needed no copy"),
        (lambda table, index, memory: make_private(table, index, memory.clone()), "Copy all"),
    ],
}
