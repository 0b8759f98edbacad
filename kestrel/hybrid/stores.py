"""Let the ledger and the folder tell a slot from a block of KV (appendix 35)."""

from collections.abc import Sequence
from dataclasses import replace

from kestrel.cache.ledger import Ledger
from kestrel.hybrid.cache import inverse
from kestrel.upkeep.labels import Label
from kestrel.upkeep.store import LabelledStore


class HybridLedger(Ledger):
    def owner(self, fingerprint: bytes) -> str | None:
        """A slot belongs to whoever its block does, and is cleared with it."""
        return super().owner(fingerprint) or super().owner(inverse(fingerprint))


class HybridStore(LabelledStore):
    def having(self, tenant: str, names: Sequence[bytes]) -> set[bytes]:
        return {name for name in names if self.path(name).exists()}

    def _label_of(self, fingerprint: bytes) -> Label:
        """A slot beside a block adds bytes to the folder's accounts, but no tokens."""
        label = super()._label_of(fingerprint)
        return replace(label, block_size=0) if inverse(fingerprint) in self.ledger.notes else label
