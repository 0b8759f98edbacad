"""A request's account of the prefix cache: what it got, and why it got no more (day 22)."""

from typing import NamedTuple

REASONS = {
    "complete": "Only the last token's block was left, and that is always computed.",
    "differs": "It parts from an earlier prompt{where}.",
    "evicted": "The next block was computed before, and has been evicted.",
    "cleared": "The next block was computed before, and has been cleared.",
    "new": "No earlier prompt that this engine knows of went any further.",
    "first": "It is the first prompt with this cache_salt since the engine started.",
    "other_settings": "The folder's blocks were made with another model or other settings.",
    "scored": "A prompt whose log-probabilities are wanted has to be computed.",
    "off": "Prefix caching is off.",
}


class Reuse(NamedTuple):  # a tuple, so that `json.dumps(vars(result))` works
    """All numbers are of prompt tokens. Nothing here depends on what another tenant has sent."""

    memory: int = 0
    disk: int = 0
    shared: int = 0
    reason: str = "off"  # why the match ended where it did: a key of REASONS
    differs_at: int | None = None  # counting from 0, if the reason is "differs"

    @property
    def ended_at(self) -> int:
        return self.memory + self.disk + self.shared

    @property
    def why(self) -> str:
        """The reason, as a sentence."""
        where = "" if self.differs_at is None else f" at token {self.differs_at:,}"
        return REASONS[self.reason].format(where=where)

    def plain(self) -> dict[str, object]:
        """As the server reports it."""
        return self._asdict() | {"ended_at": self.ended_at, "why": self.why}
