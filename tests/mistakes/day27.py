import os
import time
from functools import partial
from itertools import count
from typing import ClassVar

from kestrel.cache.store import DiskStore
from kestrel.course.exercises.day27 import NEEDED, BlockStore


class HeadsFirst(BlockStore):
    def touch(self, chain):
        present = super().touch(chain)
        for depth, fingerprint in enumerate(chain[:present]):
            os.utime(self.path(fingerprint), ns=(0, time.time_ns() + 1000 * depth))
        return present


class CountsPastAGap(BlockStore):
    def touch(self, chain):
        return sum(self.path(fingerprint).exists() for fingerprint in chain)


class GivesBytes(BlockStore):
    def load(self, fingerprint):
        kv = super().load(fingerprint)
        return None if kv is None else kv.tobytes()


class OwnsTheFolder(BlockStore):
    def __init__(self, folder, quota):
        self.home, self.quota = folder, quota


KEPT = {}


class InMemory(BlockStore):
    def save(self, fingerprint, parent, kv):
        KEPT[self.path(fingerprint)] = kv
        return super().save(fingerprint, parent, kv[:1])

    def load(self, fingerprint):
        return KEPT[path] if (path := self.path(fingerprint)).exists() else None


class NamedByHash(BlockStore):
    def path(self, fingerprint):
        return self.home / str(hash(fingerprint))


class IndexInTheClass(BlockStore):
    saved: ClassVar = set()

    def save(self, fingerprint, parent, kv):
        self.saved.add(self.path(fingerprint))
        return super().save(fingerprint, parent, kv)

    def load(self, fingerprint):
        return super().load(fingerprint) if self.path(fingerprint) in self.saved else None


class ClockInTheClass(BlockStore):
    clock = count(1)

    def touch(self, chain):
        present, now = super().touch(chain), 1000 * next(self.clock)
        for depth, fingerprint in enumerate(chain[:present]):
            os.utime(self.path(fingerprint), (now, now - depth))
        return present


class CountsFiles(BlockStore):
    def tidy(self):
        paths = sorted(self.home.iterdir(), key=lambda path: -path.stat().st_mtime_ns)
        for path in paths[self.quota // 4096 :]:
            path.unlink()


class OpenToAll(BlockStore):
    def save(self, fingerprint, parent, kv):
        super().save(fingerprint, parent, kv)
        for path in self.home.parent, self.home, self.path(fingerprint):
            path.chmod(0o755)
        return True


class Borrowed(DiskStore):
    pass


def placer(evict, fill=True):
    def place(cache, data):
        evict(cache)
        block = cache.pool.allocate()
        if fill:
            cache.memory.fill_block(block, data)
        return block

    return place


def restorer(slip):
    def restore(cache, request):
        pinned = cache.pinned[request]
        whole = cache.chain(request, len(request.tokens) // cache.pool.block_size)
        done = request.computed // 2 if slip == "size" else len(pinned)
        for name in (whole if slip == "last" else cache.reusable(request))[done:]:
            if slip == "direct":
                data = cache.store.load(name)
                block = None if data is None else cache.place_block(data)
            else:
                block = cache.from_disk(name, request)
            if block is None and slip == "gap":
                continue
            if block is None or (slip == "zero" and not block):
                break
            add = cache.add if slip == "again" else cache.tree.add
            parent = pinned[-1] if pinned and slip != "orphan" else None
            cache.lend(add(name, parent, block), request)

    return restore


def saver(slip):
    def save(cache):
        def write(entry, copy):
            kv = (cache.memory.copy_block(entry.block) if slip == "late" else copy)()
            parent = entry.parent and entry.parent.fingerprint
            kept = cache.store.save(entry.fingerprint, parent, kv)
            cache.counts["disk_saved_blocks"] += kept or slip == "counts all"

        while cache.unsaved and (slip == "unlimited" or cache.writer.jobs.qsize() < cache.max_jobs):
            entry = cache.unsaved.pop() if slip == "newest" else cache.unsaved.popleft()
            if slip == "evicted" or not entry.evicted:
                job = partial(write, entry, cache.memory.copy_block(entry.block))
                job() if slip == "waits" else cache.writer.jobs.put(job)

    return save


def spins(cache):
    while cache.unsaved:
        pass


MISTAKES = {
    "place_block": [
        (placer(lambda cache: None), "pool is empty"),
        (placer(lambda cache: cache.idle and cache.evict()), "only when no block is free"),
        (placer(lambda cache: None, fill=False), "does not hold the data"),
    ],
    "restore_prefix": [
        (restorer("last"), "The last token must run"),
        (restorer("size"), "in blocks of 3"),
        (restorer("direct"), "read the store itself"),
        (restorer("gap"), "stop at the first miss"),
        (restorer("zero"), "even block 0"),
        (restorer("again"), "saved again"),
        (restorer("orphan"), "The parent of block 1"),
        (lambda cache, request: cache.claim(request), "the very job"),
    ],
    "save_blocks": [
        (saver("late"), "reused before the job ran"),
        (saver("unlimited"), "added 3 jobs, not 2"),
        (saver("newest"), "Parents go first"),
        (saver("evicted"), "Skip evicted"),
        (saver("waits"), "stops the engine"),
        (saver("counts all"), "The store kept 1"),
        (spins, "does not end"),
        (lambda cache: list(cache.unsaved), "`popleft` alone"),
    ],
    "key_must_cover": [
        (NEEDED.keys() - {"kernels"}, "order of sums"),
        ({*NEEDED, "temperature"}, "after the KV is made"),
    ],
    "BlockStore": [
        (HeadsFirst, "tails before heads"),
        (CountsPastAGap, "touch gave 2, not 1"),
        (GivesBytes, "array of uint8"),
        (OwnsTheFolder, "notes.txt"),
        (InMemory, "keeps only the files"),
        (NamedByHash, "After a restart"),
        (IndexInTheClass, "After a restart"),
        (ClockInTheClass, "go by their stamps"),
        (CountsFiles, "each file's own `st_size`"),
        (OpenToAll, "mode=0o700"),
        (Borrowed, "`DiskStore` does the work"),
    ],
    "break_even_megabytes": [(655.36, "both keys and values"), (5243, "not the 32 query heads")],
}
