from kestrel.cache.tree import Entry
from collections.abc import Callable
import numpy as np
from functools import partial


def save_blocks(self) -> None:
    """Copy blocks for the writer while it keeps up. The rest wait in the pool, at no cost."""

    def write(entry: Entry, copy: Callable[[], np.ndarray]) -> None:  # on the writer's thread
        parent = entry.parent.fingerprint if entry.parent else None
        self.counts["disk_saved_blocks"] += self.store.save(entry.fingerprint, parent, copy())

    while self.unsaved and self.writer.jobs.qsize() < self.max_jobs:
        entry = self.unsaved.popleft()
        if not entry.evicted:
            self.writer.jobs.put(partial(write, entry, self.memory.copy_block(entry.block)))
