from kestrel.engine.request import Request


def remove(self, request: Request) -> None:
    """Take a request out of its queue, and give back any blocks that it holds."""
    if request in self.waiting:
        del self.waiting[request]
        return
    self.running.remove(request)
    self.cache.release(request)
    while request.block_table:
        self.pool.release(request.block_table.pop())
    request.computed = 0


remove_request = remove
