from kestrel.engine.request import Request


def release(self, request: Request) -> None:
    """Unpin the tail first, so that the head is ranked as the more recently used."""
    for entry in reversed(self.pinned.pop(request, [])):
        self.tree.unpin(entry)


release_blocks = release
