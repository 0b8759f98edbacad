"""The store that an engine gives its folder: day 27's, with labels and accounts (day 28)."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kestrel.base.files import delete
from kestrel.cache import blockfile
from kestrel.cache.ledger import Ledger
from kestrel.cache.store import DiskStore, File
from kestrel.cache.tiers import Scopes, Tier
from kestrel.engine.guard import uninterrupted
from kestrel.upkeep.clearing import clear
from kestrel.upkeep.labels import Label, Selection, read_header
from kestrel.upkeep.notices import Notices
from kestrel.upkeep.records import Records
from kestrel.upkeep.tally import NOBODY, add_to_tally

log = logging.getLogger("kestrel")


class LabelledStore(DiskStore, Tier):
    def __init__(
        self, folder: Path, records: Records, label: Label, ledger: Ledger, block_bytes: int
    ) -> None:
        super().__init__(folder, records.quota())
        self.records, self.label, self.ledger, self.block_bytes = (
            records,
            label,
            ledger,
            block_bytes,
        )
        self.notices = Notices(self.home)
        self.counts: Counter[str] = Counter()
        self._uncounted: dict[str, Counter[str]] = defaultdict(Counter)  # for the tally, by model
        self._used, self._opened = 0, False
        self._declined: deque[bytes] = deque(maxlen=4096)  # a block is offered more than once
        self._file_size = len(self.encode(bytes(32), np.zeros(block_bytes, np.uint8)))
        if self.quota < self._file_size and records.cache_bytes != 0:
            message = "cache_bytes is %s bytes, and one block takes %s, so none will be saved."
            log.warning(message, f"{self.quota:,}", f"{self._file_size:,}")

    def stats(self) -> dict[str, int]:
        """The bytes are those of every model. The quota's tokens are this one's."""
        fit = self.quota // self._file_size * self.label.block_size
        now = {"bytes": self._used, "quota_bytes": self.quota, "quota_tokens": fit}
        return {f"disk_{name}": count for name, count in (now | dict(self.counts)).items()}

    def encode(self, fingerprint: bytes, kv: np.ndarray) -> bytes:  # type: ignore[override]
        return blockfile.encode(fingerprint, kv, self._label_of(fingerprint).header())

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        """It looks again afterwards, in case the folder was cleared during the write."""
        if not self.owner(fingerprint):
            return False
        self.records.write()
        if not super().save(fingerprint, parent, kv):
            # A block is also declined if its parent was lost in some other way than by the quota.
            by_quota = parent is None or self.path(parent).exists() or parent in self._declined
            if by_quota and fingerprint not in self._declined:
                self._declined.append(fingerprint)
                self._count(self.label, "declined")
            return False
        self.notices.attend()
        if cleared := not self.owner(fingerprint):
            delete(self.path(fingerprint))
        return not cleared

    def owner(self, fingerprint: bytes) -> str | None:
        """The ledger's answer, unless a notice that is not yet obeyed has cleared the block.

        In this order: the engine marks its ledger before it counts a notice as obeyed.
        """
        label, pending = self._label_of(fingerprint), self.notices.pending().values()
        cleared = any(each.covers(label) for each in pending)
        return None if cleared else self.ledger.owner(fingerprint)

    def touch(self, chain: Sequence[bytes]) -> int:
        self.notices.attend()
        self._write_tally()
        return super().touch(chain)

    def reset(self, scope: str | None, of_a_key: bool) -> None:
        if self.home.parent.is_dir():
            clear(
                self, Selection(engine=self.label.engine, tenant=scope), of_a_key, self.block_bytes
            )

    def obey_notices(self, forget: Callable[[Scopes], None]) -> None:
        if pending := self.notices.pending():
            ours = (x for x in pending.values() if replace(x, tenant=None).covers(self.label))
            with uninterrupted():
                forget({each.tenant for each in ours})
                self.notices.obeyed(pending)

    def close(self) -> None:
        self.notices.leave()

    def tidy(self) -> None:
        opening, self._opened = not self._opened, True
        if opening:
            self._warn_if_none_can_hit()
        super().tidy()
        self._write_tally()
        if opening:
            self.records.write()

    def _write_tally(self) -> None:
        """Add what the quota has cost since the last call to the folder's tally."""
        uncounted, self._uncounted = self._uncounted, defaultdict(Counter)
        if uncounted and self._used and self.home.is_dir():
            add_to_tally(self.home, self.quota, uncounted)

    def files(self) -> Iterator[File]:
        used = 0
        for file in super().files():
            used += file.size
            yield file
        self._used, self.quota = used, self.records.quota(used)

    def expel(self, file: File) -> None:
        self._count(read_header(file.path)[0], "deleted")
        super().expel(file)
        self._used -= file.size

    def _make_room(self, size: int, stamp: float) -> bool:
        self.quota = self.records.quota()  # another engine may have given the folder a new one
        return super()._make_room(size, stamp)

    def _write(self, path: Path, content: bytes, stamp: int) -> None:
        is_new = not path.exists()
        super()._write(path, content, stamp)
        self._used += len(content) * is_new

    def _count(self, label: Label | None, what: str) -> None:
        counts = {f"{what}_blocks": 1, f"{what}_tokens": label.block_size if label else 0}
        self.counts.update(counts)
        self._uncounted[label.model if label else NOBODY].update(counts)

    def _label_of(self, fingerprint: bytes) -> Label:
        return replace(self.label, tenant=self.ledger.owner(fingerprint) or "0" * 32)

    def _warn_if_none_can_hit(self) -> None:
        """It stops at the first block that may. Of one with no label, only the size is known."""
        makers, tenants = Counter[str](), set()
        for file in self.files():
            label, size = read_header(file.path)
            if label.engine == self.label.engine if label else size == self.block_bytes:
                return
            if size:
                makers[str(label) if label else f"an engine whose blocks have {size:,} bytes"] += 1
                tenants |= {label.tenant} if label else set()
        if makers:
            self.ledger.note_other_settings(tenants)
            log.warning(
                "None of the %s blocks in %s can hit. Most were made by %s. This engine is %s.",
                *(f"{makers.total():,}", self.home.parent, makers.most_common(1)[0][0], self.label),
            )
