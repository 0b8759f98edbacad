import numpy as np


def place_block(self, data: np.ndarray) -> int:
    """Put a block's bytes in the pool, and return the number of the block that has them."""
    if not self.pool.free:
        self.evict()
    self.memory.fill_block(block := self.pool.allocate(), data)
    return block
