from kestrel.engine.request import Request


def publish(self, request: Request) -> None:
    """Cache, and pin, the blocks that the request has filled since the last call."""
    pinned, full = self.pinned[request], request.computed // self.pool.block_size
    if len(pinned) == full:
        return
    for fingerprint in self.chain(request, full)[len(pinned) :]:
        index = len(pinned)
        own = request.block_table[index]
        # The request's own reference passes to the cache, unless a twin got there first.
        if entry := self.tree.entries.get(fingerprint):
            self.pool.release(own)
        else:
            entry = self.add(fingerprint, pinned[-1] if pinned else None, own)
        request.block_table[index] = self.pin(entry, request)


publish_blocks = publish
