"""What the scheduler and the engine ask of a prefix cache (day 22)."""

from collections.abc import Callable, Sequence

from kestrel.engine.request import Request
from kestrel.engine.reuse import Reuse

Preempt = Callable[[Request], None]


class Cache:
    """This one remembers nothing; day 24's does."""

    idle = 0  # blocks that only the cache holds, and that `evict` can therefore free

    @property
    def loading(self) -> bool:
        """Whether blocks are on their way for a request that is not `ready`."""
        return False

    def prepare(self, request: Request) -> None:
        """The request has new tokens. Do now whatever could fail because of them."""

    def ready(self, request: Request) -> bool:
        """Whether `claim` would return at once. If not, its blocks are now on their way."""
        return True

    def shared(self, request: Request) -> int:
        """How many of the blocks that a waiting request needs are in use already."""
        return 0

    def should_wait(self, request: Request, running: Sequence[Request]) -> bool:
        """Whether a running request is about to compute a block that this one could reuse."""
        return False

    def claim(self, request: Request) -> None:
        """Start the request's block table with whatever is cached, and set `computed`."""

    def account_for(self, request: Request) -> Reuse:
        """After `claim`: where the request's blocks came from, and why there were no more."""
        return Reuse()

    def publish(self, request: Request) -> None:
        """Take note of the blocks that the request has just filled."""

    def release(self, request: Request) -> None:
        """The request is about to give back its blocks."""

    def evict(self) -> None:
        """Return one idle block to the pool."""
        raise RuntimeError("There is nothing to evict.")

    def poll(self) -> None:
        """Between steps: take in the blocks that have arrived, and forget requests that ended."""

    def wait(self, seconds: float) -> bool:
        """With nothing to run: wait for a request to become `ready`. Return whether one did."""
        return False

    def reset(self, cache_salt: str | None, everyone: bool, preempt: Preempt) -> None:
        """Clear one salt's blocks, or everyone's, from every tier. Their users start again."""

    def obey_notices(self, preempt: Preempt) -> None:
        """Between steps: forget what others have cleared from a tier that this cache uses too."""

    def flush(self) -> None:
        """Wait until every block that can be saved has been."""

    def close(self) -> None:
        """Flush, and stop any thread."""

    def stats(self) -> dict[str, int]:
        """Counts to add to `LLM.stats`."""
        return {}
