from kestrel.engine.request import Request


def preempt(self, request: Request) -> None:
    """Take a request's blocks. It keeps its tokens, and catches up when there is room."""
    self.remove(request)
    self.waiting[request] = None
    self.waiting.move_to_end(request, last=False)
    self.count_preemption(request)


preempt_request = preempt
