import hashlib
import os
from contextlib import suppress

import numpy as np

from kestrel.cache import blockfile
from kestrel.course.exercises.day27 import BlockStore
from kestrel.course.exercises.day28 import SafeStore, damaged_blocks


def writing_to(name):
    class Store(SafeStore):
        def save(self, fingerprint, parent, kv):
            path = self.home / name(fingerprint)
            path.write_bytes(hashlib.sha256(fingerprint + kv.tobytes()).digest() + kv.tobytes())
            path.replace(self.path(fingerprint))
            return True

    return Store


class Nameless(BlockStore):
    def save(self, fingerprint, parent, kv):
        self.path(fingerprint).write_bytes(kv.tobytes() + hashlib.sha256(kv).digest())
        return True

    def load(self, fingerprint):
        found = super().load(fingerprint)
        sound = found is not None and hashlib.sha256(found[:-32]).digest() == found[-32:].tobytes()
        return found[:-32] if sound else None


class NeverRewrites(SafeStore):
    def save(self, fingerprint, parent, kv):
        return self.path(fingerprint).exists() or super().save(fingerprint, parent, kv)


class HidesAFullDisk(SafeStore):
    def save(self, fingerprint, parent, kv):
        with suppress(OSError):
            super().save(fingerprint, parent, kv)
        return True


SAVED = set()


class RemembersInMemory(SafeStore):
    def save(self, fingerprint, parent, kv):
        SAVED.add(fingerprint)
        return super().save(fingerprint, parent, kv)

    def load(self, fingerprint):
        return super().load(fingerprint) if fingerprint in SAVED else None


class ChecksumByHash(SafeStore):
    def checksum(self, fingerprint, kv):
        return hash(fingerprint + kv).to_bytes(8, signed=True)

    def save(self, fingerprint, parent, kv):
        content = self.checksum(fingerprint, kv.tobytes()) + kv.tobytes()
        return super().save(fingerprint, parent, np.frombuffer(content, np.uint8))

    def load(self, fingerprint):
        if (found := super().load(fingerprint)) is None:
            return None
        sound = found[:8].tobytes() == self.checksum(fingerprint, found[8:].tobytes())
        return found[8:] if sound else None


class OnAStoreWithNoPath:
    def __init__(self, folder, quota):
        pass

    def tidy(self):
        pass

    load = SafeStore.load


class OnATidyThatKnowsOnlyBlocks(SafeStore):
    def tidy(self):
        files = sorted(self.home.glob("?" * 64), key=lambda path: path.stat().st_mtime_ns)
        while sum(path.stat().st_size for path in files) > self.quota:
            files.pop(0).unlink()


def reader(catches=Exception, size=lambda data: data.nbytes, reports_misses=False):
    def read(cache, fingerprint):
        try:
            data = cache.store.load(fingerprint)
            if data is None and not reports_misses:
                return None
            if size(data) != cache.memory.block_bytes:
                raise ValueError("wrong size")
            return data
        except catches as error:
            cache.writer.failed(error)

    return read


def with_our_decoder(folder):
    damaged = []
    for path in folder.rglob("*.safetensors"):
        try:
            blockfile.decode(bytes.fromhex(path.stem), path.read_bytes())
        except ValueError:
            damaged.append(path)
    return damaged


def always(count):
    return type("Always", (), {"choose": lambda self, chain, stored, allowance: count})


class SecondSight:
    def __init__(self):
        self.seen = set()

    def choose(self, chain, stored, allowance):
        count = sum(name in self.seen for name in chain[stored:])
        self.seen.update(chain)
        return count


class RecentAndThrifty:
    """Uses fade, the bar rises as the allowance falls, and a stored conversation is kept up."""

    def __init__(self):
        self.now, self.heat, self.ends = 0, {}, {}

    def choose(self, chain, stored, allowance):
        self.now += 1
        count, known = 0, sum(name in self.heat for name in chain)
        for i, name in enumerate(chain):
            heat, then = self.heat.get(name, (0, 0))
            heat *= 0.5 ** ((self.now - then) / 50)
            self.heat[name] = heat + 1, self.now
            count += i >= stored and heat > 1 - allowance / 200
        goes_on = known and self.now - self.ends.get(chain[known - 1], -999) < 150
        self.ends[chain[-1]] = self.now
        if goes_on:
            return len(chain) if stored == known or allowance >= len(chain) - stored else 0
        return count


MEDALS = {"WorthWriting": (SecondSight, RecentAndThrifty)}

MISTAKES = {
    "WorthWriting": [
        (always(0), "no medal"),
        (always(3), "no medal"),
        (always(1000), "no medal"),
        (always(-1), "0 or more"),
    ],
    "read_block": [
        (reader(catches=OSError), "raises ValueError"),
        (reader(size=len), "two bytes each"),
        (reader(size=lambda data: 8), "one byte too few"),
        (reader(reports_misses=True), "is no failure"),
        (lambda cache, fingerprint: None, "gives a sound block"),
    ],
    "SafeStore": [
        (BlockStore, "must cover all of the KV"),
        (Nameless, "the fingerprint as well"),
        (NeverRewrites, "miss for ever"),
        (writing_to(bytes.hex), "took a sound block with it"),
        (writing_to(lambda f: f"{f.hex()}.tmp"), "the same temporary name"),
        (writing_to(lambda f: f"{os.getpid()}.tmp"), "the partial file stayed"),
        (HidesAFullDisk, "hid the OSError"),
        (RemembersInMemory, "Another process"),
        (ChecksumByHash, "After a restart"),
        (OnAStoreWithNoPath, "`self.path`, which your BlockStore lacks"),
        (OnATidyThatKnowsOnlyBlocks, "whatever its name"),
    ],
    "tokens_after_damage": [(34, "stops at its first miss"), (690, "saved it over")],
    "damaged_blocks": [
        (lambda folder: [], "passed a damaged file"),
        (lambda folder: sorted(folder.rglob("*.safetensors"))[1:5], "passed a damaged file"),
        (with_our_decoder, "`decode` does the work"),
        (lambda folder: [*damaged_blocks(folder), *folder.rglob("*.tmp")], "a .tmp file"),
    ],
}
