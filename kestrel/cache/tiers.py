"""The levels below memory: what each must do, and a list of them that acts as one (day 27)."""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import Protocol

import numpy as np

MOST_NOTED = 1 << 16  # blocks. Forgetting that a tier has a block only costs a needless write
Scopes = Set[str | None]  # of tenants. None is all of them


class Store(Protocol):
    """Any method may raise. Several threads may `load` at once; the writer's runs the rest."""

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        """The block's bytes, or None if it is not here."""

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        """Keep a block if it is worth its room, and return whether it was kept."""

    def touch(self, chain: Sequence[bytes]) -> int:
        """Mark a prefix as just used. Return how many of its leading blocks are here."""

    def tidy(self) -> None:
        """Bring the store within its quota. Called on opening and on closing."""


class Tier(Store):
    """A store, and what else an engine asks of it."""

    name = "disk"  # its hits are counted under this
    is_remote = False  # if so, only a fetch's thread reads it: a step never waits for a network

    def load_chain(self, tenant: str, chain: Sequence[bytes]) -> Iterator[np.ndarray]:
        """For a remote one: the blocks of a prefix, up to the first that is missing."""
        return iter(())

    def send(self) -> None:
        """The writer has nothing more for now. Finish any saves that were being gathered."""

    def reset(self, scope: str | None, of_a_key: bool) -> None:
        """Delete this engine's blocks of some tenants, who may be an API key's, or of all."""

    def obey_notices(self, forget: Callable[[Scopes], None]) -> None:
        """If others have cleared blocks from here, have the engine forget those too."""

    def close(self) -> None:
        """Let go of any lock or connection."""

    def stats(self) -> dict[str, int]:
        return {}


class Tiers:
    """One `Store` made of several, nearest first. A block is saved in each that lacks it."""

    def __init__(self, tiers: Sequence[Tier]) -> None:
        self._all, self._local = tiers, [tier for tier in tiers if not tier.is_remote]
        self._lacking: dict[bytes, list[Tier]] = {}  # for blocks that are to be saved again

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        found = (tier.load(fingerprint) for tier in self._local)
        return next((kv for kv in found if kv is not None), None)

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        """The furthest first, since that one never raises. Only a local tier's answer counts."""
        tiers = reversed(self._lacking.pop(fingerprint, self._all))
        return any([tier.save(fingerprint, parent, kv) and not tier.is_remote for tier in tiers])

    def touch(self, chain: Sequence[bytes]) -> int:
        has = {tier: tier.touch(chain) for tier in reversed(self._all)}
        if len(self._lacking) > MOST_NOTED:
            self._lacking.clear()
        for depth in range(everywhere := min(has.values()), max(has.values())):
            self._lacking[chain[depth]] = [tier for tier in self._all if has[tier] <= depth]
        return everywhere

    def tidy(self) -> None:
        for tier in reversed(self._all):
            tier.tidy()

    def send(self) -> None:
        for tier in self._all:
            tier.send()
