from __future__ import annotations
from kestrel.engine.request import Request


def run_step(self) -> list[Request]:
    """The step itself. `step` keeps other threads and Ctrl-C out of it."""
    work = self.schedule()
    if not work:
        return []
    ready, logits = self.runner.run(work)
    self.extend(ready, logits)
    self.scheduler.advance(work)
    for request in ready:
        if request.finish_reason:
            self.scheduler.remove(request)
    return [request for request in ready if not request.error]
