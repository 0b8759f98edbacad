from kestrel.engine.request import Request


Work = list[tuple[Request, int]]  # a request, and how many of its pending tokens to compute


def advance(self, work: Work) -> None:
    """Record a step that has run. Only now is its KV written, and safe for others to read."""
    for request, count in work:
        request.computed += count
        self.cache.publish(request)
    self.count_step(work)


record_step = advance
