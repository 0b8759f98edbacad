"""Turn an engine that steps and gets nowhere into an error (day 22)."""

from collections.abc import Sequence

from kestrel.engine.scheduler import Scheduler

MOST_STALLS = 100  # Kestrel's own scheduler stalls only in a step that preempts


class Watchdog:
    """Counts the steps that computed nothing new, since a request last reached the sampler."""

    def __init__(self, custom_parts: Sequence[str]) -> None:
        self.custom_parts = custom_parts  # for the error to name
        self.stalls = self.computed = 0

    def reset(self) -> None:
        self.stalls = 0

    def after_step(self, scheduler: Scheduler) -> None:
        before, self.computed = self.computed, sum(r.computed for r in scheduler.running)
        if not (scheduler.waiting or scheduler.running):
            self.reset()
        elif self.computed <= before and not scheduler.cache.loading:
            self.stalls += 1
        if self.stalls >= MOST_STALLS:
            self.reset()
            raise RuntimeError(
                f"The engine made no progress in {MOST_STALLS} steps. Requests: "
                f"{len(scheduler.waiting)} waiting, {len(scheduler.running)} running. Blocks of "
                f"{scheduler.pool.block_size} tokens: {scheduler.available} of "
                f"{scheduler.pool.num_blocks} available. Your parts in use: "
                f"{', '.join(self.custom_parts) or 'none'}."
            )
