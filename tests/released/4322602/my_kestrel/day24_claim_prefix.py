from kestrel.engine.request import Request


def claim(self, request: Request) -> None:
    """Start the request's block table with the blocks that it hits."""
    self.pinned[request] = []
    for entry in self.lookup(request):
        request.block_table.append(self.pin(entry, request))
        request.computed += self.pool.block_size
        self.counts["memory_hit_blocks"] += 1


claim_prefix = claim
