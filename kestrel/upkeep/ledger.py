"""Remember which blocks an engine has met, so that a miss can be explained (day 25).

A fingerprint covers its tenant's salt. So a request only ever finds its own tenant's notes.
"""

from array import array
from collections import OrderedDict
from collections.abc import Sequence, Set
from dataclasses import dataclass

from kestrel.upkeep.tenants import in_scope

REMEMBERED = 1 << 16  # blocks, beyond those that fit in the pool


@dataclass(slots=True)
class Note:
    tenant: str
    fate: str = ""  # the reason to give if the block is missing, once it has been in the cache
    follower: Sequence[int] = ()  # the tokens of the block that came after it last


class Ledger:
    """The least recently used notes are dropped. A tenant's id has the note of its empty prefix."""

    def __init__(self, num_blocks: int) -> None:
        self.notes: OrderedDict[bytes | str, Note] = OrderedDict()
        self.capacity = num_blocks + REMEMBERED

    def note(self, key: bytes | str, tenant: str) -> Note:
        note = self.notes.get(key) or self.notes.setdefault(key, Note(tenant))
        self.notes.move_to_end(key)
        if len(self.notes) > self.capacity:
            self.notes.popitem(last=False)
        return note

    def cached(self, parent: bytes | str, block: bytes, tenant: str, tokens: list[int]) -> None:
        self.note(parent, tenant).follower = array("I", tokens)
        self.note(block, tenant).fate = "evicted"

    def owner(self, fingerprint: bytes) -> str | None:
        """The tenant of a block that may be saved. Any thread may ask."""
        note = self.notes.get(fingerprint)
        return note.tenant if note and note.fate != "cleared" else None

    def clear(self, scopes: Set[str | None]) -> None:
        """No token of those tenants is left here."""
        for note in self.notes.values():
            if in_scope(note.tenant, scopes):
                note.fate, note.follower = "cleared", ()

    def why_missing(
        self, parent: bytes | str, block: bytes, tokens: list[int]
    ) -> tuple[str, int | None]:
        """A reason, and for "differs" the first place in the block that does."""
        if (note := self.notes.get(block)) and note.fate:
            return note.fate, None
        if not (before := self.notes.get(parent)):
            return "first" if isinstance(parent, str) else "new", None
        pairs = enumerate(zip(before.follower, tokens, strict=False))
        place = next((n for n, (was, now) in pairs if was != now), None)
        return "new" if place is None else "differs", place
