"""Make a tier of a store that the reader wrote, which knows nothing of tenants (day 28)."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from kestrel.base.private import make_private_folder
from kestrel.cache.ledger import Ledger
from kestrel.cache.tiers import Store, Tier
from kestrel.upkeep.records import Records


class OwnStore(Tier):
    def __init__(
        self,
        new_store: Callable[[Path, int], Store],
        folder: Path,
        records: Records,
        ledger: Ledger,
    ) -> None:
        """Any file in the folder may be one of its blocks, and it may leave them open to others."""
        used = 0
        with suppress(OSError):
            make_private_folder(folder)
            for path in folder.rglob("*") if records.stated_quota() is None else ():
                with suppress(FileNotFoundError):
                    used += path.lstat().st_size
        self.store = new_store(folder, records.quota(used))
        self._records, self._ledger = records, ledger

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        return self.store.load(fingerprint)

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        if self._ledger.has_met_a_key:
            self._records.note_unlabelled_key()
        return self.store.save(fingerprint, parent, kv)

    def touch(self, chain: Sequence[bytes]) -> int:
        return self.store.touch(chain)

    def tidy(self) -> None:
        self.store.tidy()
        self._records.write()

    def reset(self, scope: str | None, of_a_key: bool) -> None:
        warnings.warn("The store in `parts` is your own, so it is not cleared.", stacklevel=5)
