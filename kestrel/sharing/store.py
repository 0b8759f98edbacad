"""Keep blocks in a server that every replica can reach (appendix 34).

A value is the content of day 27's file, checked in the same way. docs/replicas.md has the format.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import valkey

from kestrel.cache import blockfile
from kestrel.cache.tiers import Tier
from kestrel.sharing.connection import Connection

PREFIX = f"kestrel:v{blockfile.VERSION}"
TRIP_BYTES = 16 << 20  # of blocks in one round trip, unless one block is larger
LIFETIME = 24 * 3600  # seconds after its last use, so that a server with no limit does not fill up


def delete_keys(connection: Connection, engine: str, scope: str | None) -> int:
    """Return how many went. It raises if it cannot delete them."""
    client, count = connection.client, 0
    try:
        keys = client.scan_iter(f"{PREFIX}:{engine}:{scope or ''}*", count=1000)
        while some := list(islice(keys, 1000)):
            count += client.unlink(*some)
    except valkey.ValkeyError as error:
        raise OSError(connection.describe("could not be cleared", error)) from None
    return count


class SharedStore(Tier):
    """A `Store` whose faults are misses. Saves go out at the next `send`, `touch` or `tidy`."""

    name, is_remote = "shared", True

    def __init__(
        self,
        connection: Connection,
        engine: str,
        owner: Callable[[bytes], str | None],  # a block's tenant, or None if it has been cleared
        *sizes: int,  # a block's bytes, and those of any other kind of value (appendix 35)
    ) -> None:
        self.connection, self.client = connection, connection.client
        self.engine, self.owner, self.sizes = engine, owner, sizes
        self.per_trip = max(1, TRIP_BYTES // sizes[0])
        self.saved = 0
        self._unsent: dict[bytes, bytes] = {}  # by fingerprint

    def key(self, tenant: str | None, fingerprint: bytes) -> str:
        return f"{PREFIX}:{self.engine}:{tenant}:{fingerprint.hex()}"

    def load_chain(self, tenant: str | None, chain: Sequence[bytes]) -> Iterator[np.ndarray]:
        """The blocks of a prefix, up to the first that is missing or unsound."""
        for start in range(0, len(chain), self.per_trip):
            names = chain[start : start + self.per_trip]
            for fingerprint, content in zip(names, self._get(tenant, names), strict=True):
                if content is None or (kv := self._checked(fingerprint, content)) is None:
                    return
                yield kv

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        return next(self.load_chain(self.owner(fingerprint), [fingerprint]), None)

    def having(self, tenant: str, names: Sequence[bytes]) -> set[bytes]:
        """Those that are here. It takes one round trip, which moves none of them."""
        trip = self.client.pipeline(transaction=False)
        for name in names:
            trip.exists(self.key(tenant, name))
        found = self.connection.ask_in_time(trip.execute) or []
        return {name for name, there in zip(names, found, strict=False) if there}

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        if tenant := self.owner(fingerprint):
            self._unsent[fingerprint] = blockfile.encode(fingerprint, kv)
            if len(self._unsent) * kv.nbytes >= self.per_trip * self.sizes[0]:
                self.send()
        return bool(tenant)

    def send(self) -> None:
        """It looks again afterwards, in case the blocks were cleared during the trip."""
        if not self._unsent:
            return
        trip, unsent, self._unsent = self.client.pipeline(transaction=False), self._unsent, {}
        keys = {name: self.key(tenant, name) for name in unsent if (tenant := self.owner(name))}
        for fingerprint, key in keys.items():
            trip.set(key, unsent[fingerprint], ex=LIFETIME)
        self.saved += self.connection.ask_all(trip).count(True)
        if cleared := [key for fingerprint, key in keys.items() if not self.owner(fingerprint)]:
            self.connection.ask(lambda: self.client.unlink(*cleared))

    def touch(self, chain: Sequence[bytes]) -> int:
        """A server that is away is said to have them all, since saving them again is no use."""
        self.send()
        trip = self.client.pipeline(transaction=False)
        for fingerprint in chain:
            trip.expire(self.key(self.owner(fingerprint), fingerprint), LIFETIME)
        found = self.connection.ask_all(trip)
        return next((depth for depth, there in enumerate(found) if not there), len(chain))

    def tidy(self) -> None:
        self.send()

    def reset(self, scope: str | None, of_a_key: bool) -> None:
        delete_keys(self.connection, self.engine, scope)

    def close(self) -> None:
        self.client.close()

    def stats(self) -> dict[str, int]:
        return {"shared_saved_blocks": self.saved, "shared_errors": self.connection.errors}

    def _get(self, tenant: str | None, names: Sequence[bytes]) -> Sequence[bytes | None]:
        keys = [self.key(tenant, fingerprint) for fingerprint in names]
        found = self.connection.ask_in_time(lambda: self.client.mget(keys))
        return found if isinstance(found, list) and len(found) == len(keys) else [None] * len(keys)

    def _checked(self, fingerprint: bytes, content: bytes) -> np.ndarray | None:
        try:
            if (kv := blockfile.decode(fingerprint, content)).nbytes not in self.sizes:
                raise ValueError("it has the wrong size")
        except ValueError as error:  # the block is computed instead, and saved over this one
            self.connection.failed("holds a damaged block", error)
            return None
        return kv
