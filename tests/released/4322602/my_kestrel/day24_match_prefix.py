from kestrel.engine.request import Request
from kestrel.cache.tree import Entry


def lookup(self, request: Request) -> list[Entry]:
    """The longest run of cached blocks that the request starts with."""
    hits = []
    for fingerprint in self.reusable(request):
        if fingerprint not in self.tree.entries:
            break
        hits.append(self.tree.entries[fingerprint])
    return hits


match_prefix = lookup
