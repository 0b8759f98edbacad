class BlockPool:
    def __init__(self, num_blocks: int, block_size: int) -> None:
        self.num_blocks, self.block_size = num_blocks, block_size
        self.references = [0] * num_blocks  # how many holders each block has
        # A stack: the block freed last is used next, so untouched memory stays untouched.
        self._free = list(reversed(range(num_blocks)))

    @property
    def free(self) -> int:
        return len(self._free)

    def blocks_for(self, tokens: int) -> int:
        return (tokens + self.block_size - 1) // self.block_size  # rounded up

    def allocate(self) -> int:
        """Give a free block its first holder."""
        if not self._free:
            raise RuntimeError("The block pool is empty. Check `free` before allocating.")
        block = self._free.pop()
        self.references[block] = 1
        return block

    def share(self, block: int) -> None:
        """Add a holder to a block that already has one."""
        self._require_held(block)
        self.references[block] += 1

    def release(self, block: int) -> None:
        """Remove a holder. The last one to leave frees the block."""
        self._require_held(block)
        self.references[block] -= 1
        if self.references[block] == 0:
            self._free.append(block)

    def _require_held(self, block: int) -> None:
        if self.references[block] == 0:
            raise RuntimeError(f"Block {block} is free: nobody can share or release it.")


MyBlockPool = BlockPool
