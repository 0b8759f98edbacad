"""Find where each prompt stops reusing earlier ones, and what that costs (day 25).

The cache is taken to be endless, and to hold prompts only: replies are not known.
"""

import os
from bisect import bisect_left
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace

from kestrel.lessons.traffic.log import Sent

CONTEXT = 12  # tokens kept on each side of a break
RUN = 16  # repeated text is found by pieces of this many tokens


@dataclass(frozen=True)
class Overlap:
    """A prompt's tokens are reused, ragged, lost, salted or new."""

    line: int
    tokens: int
    reused: int  # what the engine's `cached_tokens` would be
    shared: int  # where it parts from the earlier prompt that it follows furthest
    repeats: list[range]  # stretches after that, which an earlier prompt had too
    earlier_line: int | None
    before: list[int]  # the tokens that lead up to the break
    was: list[int]  # how the earlier prompt went on
    now: list[int]  # how this one does
    salted: int = 0  # new to its own tenant, but sent before by another

    @property
    def ragged(self) -> int:
        """Shared, but in a block that is not wholly shared, or that holds the last token."""
        return self.shared - self.reused

    @property
    def lost(self) -> int:
        """Sent before, and computed again because something ahead of them changed."""
        return sum(map(len, self.repeats))

    @property
    def new(self) -> int:
        return self.tokens - self.shared - self.lost - self.salted


class History:
    """One tenant's prompts, as strings with a character for each token: they compare quickly."""

    def __init__(self, block_size: int) -> None:
        self.block_size = block_size
        self.prompts: list[tuple[str, int]] = []  # sorted, so that like is next to like
        self.pieces: dict[str, tuple[str, int]] = {}  # a prompt that has the piece, and where

    def add(self, sent: Sent) -> Overlap:
        """Say how much of the earlier prompts this one reuses, and remember it."""
        prompt = "".join(map(chr, sent.token_ids))
        place = bisect_left(self.prompts, (prompt, 0))
        neighbours = self.prompts[max(0, place - 1) : place + 1]
        matches = [(_common(prompt, other), line, other) for other, line in neighbours]
        shared, line, earlier = max(matches, default=(0, None, ""))
        reuse = Overlap(
            line=sent.line,
            tokens=len(prompt),
            reused=min(shared, max(0, len(prompt) - 1)) // self.block_size * self.block_size,
            shared=shared,
            repeats=self._repeats(prompt, shared),
            earlier_line=line,
            before=sent.token_ids[max(0, shared - CONTEXT) : shared],
            was=list(map(ord, earlier[shared : shared + CONTEXT])),
            now=sent.token_ids[shared : shared + CONTEXT],
        )
        self.prompts.insert(place, (prompt, sent.line))
        for start in range(shared // RUN * RUN, len(prompt) - RUN + 1, RUN):
            self.pieces[prompt[start : start + RUN]] = prompt, start
        return reuse

    def _repeats(self, prompt: str, start: int) -> list[range]:
        """Look for a known piece at every offset, and stretch each find both ways."""
        found, at = [], start
        while at + RUN <= len(prompt):
            if known := self.pieces.get(prompt[at : at + RUN]):
                other, there = known
                back = _common(prompt[start:at][::-1], other[:there][::-1])
                start = at + _common(prompt[at:], other[there:])
                found.append(range(at - back, start))
            at = max(at + 1, start)
        return found


def study(log: Iterable[Sent], block_size: int = 16) -> list[Overlap]:
    """Follow the requests in order. Tenants share nothing."""
    if block_size < 1:
        raise ValueError(f"A block holds at least one token, not {block_size}.")
    tenants: dict[str | None, History] = {}
    everyone, found = None, []
    for sent in log:
        if not everyone and tenants and sent.cache_salt not in tenants:
            [everyone] = map(deepcopy, tenants.values())  # until now, one tenant was everyone
        own = tenants.setdefault(sent.cache_salt, History(block_size)).add(sent)
        found.append(
            replace(own, salted=max(0, own.new - everyone.add(sent).new)) if everyone else own
        )
    return found


def _common(a: str, b: str) -> int:
    return len(os.path.commonprefix([a, b]))  # noqa: RUF071 (these are not paths)
