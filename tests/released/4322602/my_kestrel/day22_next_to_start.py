from kestrel.engine.request import Request
from itertools import islice


def next_to_start(self) -> Request | None:
    """All of a request's tokens must fit, or two long prompts could preempt each other.

    One that waits for the disk may be passed, but its seat and its room are kept for it.
    """
    room = self.available
    for request in islice(self.waiting, self.max_seqs - len(self.running)):
        room -= self.pool.blocks_for(len(request.tokens)) - self.cache.shared(request)
        if room < 0 or self.cache.should_wait(request, self.running):
            return None
        if self.cache.ready(request):
            return request
    return None
