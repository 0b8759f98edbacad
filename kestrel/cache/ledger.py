"""Remember whose each block is and what became of it, so that a miss can be explained (day 24).

A fingerprint covers its tenant's salt. So a request only ever finds its own tenant's notes.
"""

from array import array
from collections import OrderedDict
from collections.abc import Sequence, Set
from dataclasses import dataclass

from kestrel.cache.tenants import in_scope, is_of_a_key, tenant_id
from kestrel.engine.request import Request

REMEMBERED = 1 << 16  # blocks, beyond those that fit in the pool


@dataclass(slots=True)
class Note:
    tenant: str
    fate: str = ""  # the reason to give if the block is missing
    follower: Sequence[int] = ()  # the tokens of the block that came after it last


class Ledger:
    """The least recently used notes are dropped. A tenant's id has the note of its empty prefix."""

    def __init__(self, num_blocks: int, block_size: int) -> None:
        self.notes: OrderedDict[bytes | str, Note] = OrderedDict()
        self.capacity, self.block_size = num_blocks + REMEMBERED, block_size
        self._with_other_settings: set[str] = set()
        self.has_met_a_key = False  # whether any request has had an API key's salt

    def record(self, request: Request, first: int = 0) -> None:
        """Note a running request's full blocks, from this one on."""
        tenant, size = tenant_id(request.cache_salt), self.block_size
        self.has_met_a_key |= is_of_a_key(request.cache_salt)
        before = self._note(request.fingerprints[first - 1] if first else tenant, tenant)
        for index, fingerprint in enumerate(request.fingerprints[first:], first):
            before.follower = array("I", request.tokens[index * size : (index + 1) * size])
            before = self._note(fingerprint, tenant)
            before.fate = ""

    def evicted(self, fingerprint: bytes) -> None:
        if note := self.notes.get(fingerprint):
            note.fate = "evicted"

    def clear(self, scopes: Set[str | None]) -> None:
        """No token of those tenants is left here."""
        for note in self.notes.values():
            if in_scope(note.tenant, scopes):
                note.fate, note.follower = "cleared", ()

    def note_other_settings(self, tenants: Set[str]) -> None:
        """These have stored blocks, and none can hit."""
        self._with_other_settings |= tenants

    def owner(self, fingerprint: bytes) -> str | None:
        """The tenant of a block that may be saved. Any thread may ask."""
        note = self.notes.get(fingerprint)
        return note.tenant if note and note.fate != "cleared" else None

    def why_missing(self, request: Request, index: int) -> tuple[str, int | None]:
        """A reason why this block missed, and for "differs" the first token that does."""
        tenant, start = tenant_id(request.cache_salt), index * self.block_size
        if (note := self.notes.get(request.fingerprints[index])) and note.fate:
            return note.fate, None
        if not (before := self.notes.get(request.fingerprints[index - 1] if index else tenant)):
            first = "other_settings" if tenant in self._with_other_settings else "first"
            return "new" if index else first, None
        places = (n for n, was in enumerate(before.follower, start) if was != request.tokens[n])
        return "new" if (place := next(places, None)) is None else "differs", place

    def _note(self, key: bytes | str, tenant: str) -> Note:
        note = self.notes.get(key) or self.notes.setdefault(key, Note(tenant))
        self.notes.move_to_end(key)
        if len(self.notes) > self.capacity:
            self.notes.popitem(last=False)
        return note
