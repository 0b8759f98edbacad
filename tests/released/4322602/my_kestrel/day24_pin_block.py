from kestrel.cache.tree import Entry
from kestrel.engine.request import Request


def pin(self, entry: Entry, request: Request) -> int:
    """Make the request a user of the entry and a holder of its block, and return the block."""
    self.tree.pin(entry)
    self.pinned[request].append(entry)
    self.pool.share(entry.block)
    return entry.block


pin_block = pin
