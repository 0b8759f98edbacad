"""Name tenants by their salts, and give each API key a salt of its own (day 24).

The ids of one key's salts all have the same first half, so they can be cleared together.
"""

import re
from collections.abc import Set
from functools import lru_cache

from kestrel.cache.fingerprint import root

OF_A_KEY = re.compile(r"(kestrel-key-1-[0-9a-f]{64})(/.*)?", re.DOTALL)
HALF = 16  # hex digits


def key_salt(api_key: str, cache_salt: str | None = None) -> str:
    """The salt under which a key's requests run. A request's own salt can only narrow it."""
    own = f"kestrel-key-1-{root('api key', api_key).hex()}"
    return own if cache_salt is None else f"{own}/{cache_salt}"


@lru_cache(256)
def tenant_id(cache_salt: str | None) -> str:
    """What stands for a salt wherever it is stored or logged."""
    whole = root("tenant", cache_salt)[:HALF].hex()
    if key := OF_A_KEY.fullmatch(cache_salt or ""):
        return root("tenant", key[1]).hex()[:HALF] + whole[HALF:]
    return whole


def scope_of(cache_salt: str | None) -> str:
    """How the ids begin that clearing this salt covers. A key's salt covers its narrower ones."""
    key = OF_A_KEY.fullmatch(cache_salt or "")
    return tenant_id(cache_salt)[: HALF if key and not key[2] else None]


def in_scope(tenant: str, scopes: Set[str | None]) -> bool:
    """The scope None covers every tenant."""
    return not scopes.isdisjoint((None, tenant, tenant[:HALF]))


def is_of_a_key(cache_salt: str | None) -> bool:
    return bool(OF_A_KEY.fullmatch(cache_salt or ""))
