from kestrel.engine.request import Request


def restore_prefix(self, request: Request) -> None:
    """Lend the request the store's blocks that follow its own, up to the first miss."""
    pinned = self.pinned[request]
    for fingerprint in self.reusable(request)[len(pinned) :]:
        if (block := self.from_disk(fingerprint, request)) is None:
            break
        self.lend(self.tree.add(fingerprint, pinned[-1] if pinned else None, block), request)
        self.counts["disk_hit_blocks"] += 1
