from kestrel.engine.request import Request


def grow(self, request: Request) -> bool:
    """Give the request a slot for each of its tokens, if there is room."""
    missing = self.pool.blocks_for(len(request.tokens)) - len(request.block_table)
    if missing and missing > self.available:
        return False
    for _ in range(missing):
        if not self.pool.free:
            self.cache.evict()
        request.block_table.append(self.pool.allocate())
    return True


grow_table = grow
