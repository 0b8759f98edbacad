from typing import Any


def plan_step(scheduler: Any) -> list[Any]:
    work: list[Any] = []
    budget = scheduler.max_tokens
    while budget and (len(work) < len(scheduler.running) or scheduler.admit()):
        request = scheduler.running[len(work)]
        while not scheduler.grow(request):
            youngest = scheduler.running[-1]
            scheduler.preempt(youngest)
            if youngest is request:
                return work
        count = min(request.pending, budget)
        work.append((request, count))
        budget -= count
    return work
