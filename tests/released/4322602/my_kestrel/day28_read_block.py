import numpy as np


def read_block(self, fingerprint: bytes) -> np.ndarray | None:
    """A block's bytes from the store. Whatever goes wrong is counted, and is a miss."""
    try:
        data = self.store.load(fingerprint)
        if data is not None and data.nbytes != self.memory.block_bytes:
            raise ValueError(f"block {fingerprint.hex()} has the wrong size")
    except Exception as error:  # the block is computed instead, and saved over the bad one
        self.writer.failed(error)
        return None
    return data
