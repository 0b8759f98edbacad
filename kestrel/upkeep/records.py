"""What a folder remembers of its engines: its quota, and the servers they used (day 28).

Each fact has a file of its own, so no engine can overwrite what another has just added.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from kestrel.base.private import write_private
from kestrel.cache.fingerprint import root
from kestrel.upkeep.tally import read_tally

DEFAULT_QUOTA = 4 << 30
QUOTA_RECORD = "cache-bytes-v1.json"
KEYS_UNLABELLED = "keys-unlabelled-v1"  # a store that writes no labels has served an API key


@dataclass(frozen=True)
class SharedTier:
    """A server that has an engine's blocks too."""

    url: str  # with no user and no password
    model: str
    engine: str

    def path(self, home: Path) -> Path:
        return home / f"shared-v1-{root(asdict(self))[:8].hex()}.json"

    def content(self) -> bytes:
        return json.dumps(asdict(self)).encode()


def read_tiers(home: Path) -> list[SharedTier]:
    """One that cannot be read raises, since blocks could be left on its server."""
    tiers = []
    for path in sorted(home.glob("shared-v1-*.json")):
        try:
            tiers.append(SharedTier(**json.loads(path.read_bytes())))
        except (ValueError, TypeError):
            raise ValueError(f"{path} named a shared cache, and is damaged. Delete it.") from None
    return tiers


def read_quota(home: Path) -> int | None:
    with suppress(OSError, ValueError, TypeError, KeyError):
        if (quota := int(json.loads((home / QUOTA_RECORD).read_bytes())["cache_bytes"])) >= 0:
            return quota
    return None


class Records:
    """One engine's part of them. With the default quota and no server, it has nothing to write."""

    def __init__(self, folder: Path, cache_bytes: int | None, tier: SharedTier | None) -> None:
        self.home, self.cache_bytes = folder / "kestrel-kv", cache_bytes
        self._estimate: int | None = None
        self._own = {tier.path(self.home): tier.content()} if tier else {}
        if cache_bytes is not None:
            self._note_quota(cache_bytes)
        self._unwritten = set(self._own)

    def stated_quota(self) -> int | None:
        """The engine's own, or else the last that any engine gave the folder."""
        return read_quota(self.home) if self.cache_bytes is None else self.cache_bytes

    def quota(self, used: int | None = None) -> int:
        """With none stated, the first measurement of the folder sets one that holds it all."""
        if (stated := self.stated_quota()) is not None:
            return stated
        if self._estimate is None and used is not None:
            usual = max(DEFAULT_QUOTA, read_tally(self.home).quota or 0)
            self._estimate = usual if used <= usual else used + used // 16
            if self._estimate > DEFAULT_QUOTA:
                self._note_quota(self._estimate)
        return self._estimate or DEFAULT_QUOTA

    def note_unlabelled_key(self) -> None:
        self._own[self.home / KEYS_UNLABELLED] = b""
        self.write()

    def write(self) -> None:
        """All of them at first, and later any that have gone."""
        for path, content in self._own.items():
            if path in self._unwritten or not path.exists():
                write_private(path, content)
                self._unwritten.discard(path)

    def _note_quota(self, quota: int) -> None:
        self._own[self.home / QUOTA_RECORD] = json.dumps({"cache_bytes": quota}).encode()
