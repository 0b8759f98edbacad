from kestrel.engine.request import Request


Work = list[tuple[Request, int]]  # a request, and how many of its pending tokens to compute


def schedule(self) -> Work:
    """Spend the token budget on running requests, oldest first, and then on new ones."""
    work: Work = []
    budget = self.max_tokens
    while budget and (len(work) < len(self.running) or self.admit()):
        request = self.running[len(work)]
        if self.grow(request):
            count = min(request.pending, budget)
            work.append((request, count))
            budget -= count
        else:
            self.preempt(self.running[-1])  # the youngest has least to lose; it may be this one
            if len(work) == len(self.running):
                break
    return work


plan_step = schedule
