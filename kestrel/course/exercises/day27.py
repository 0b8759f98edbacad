"""Across restarts."""

import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kestrel.cache.tiered import TieredCache
from kestrel.course.checking.borrowing import borrowed
from kestrel.course.checking.exercise import Exercise, Wrong, brief, number
from kestrel.course.exercises.restarting import WHAT_DIFFERS, new_process
from kestrel.course.exercises.tiers import check_place, check_restore, check_save
from kestrel.lessons.crashes.faults import files_in

SIZE = 4096  # bytes in most of the blocks that the checks store
HAS_MODES = sys.platform != "win32"  # Windows acts on `mode=0o700`, but `stat` does not show it
OTHER_SIZES = {"S": 600, "L": 3 * SIZE + 100}  # by the first letter of a block's name


class BlockStore:
    """One file for each block. A file's modification time is its place in the queue."""

    def __init__(self, folder: Path, quota: int) -> None:
        self.home, self.quota = folder / "my-blocks", quota
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)

    def path(self, fingerprint: bytes) -> Path:
        return self.home / fingerprint.hex()

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        try:
            return np.frombuffer(self.path(fingerprint).read_bytes(), np.uint8)
        except FileNotFoundError:
            return None

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        self.path(fingerprint).write_bytes(kv.tobytes())
        return True

    def touch(self, chain: Sequence[bytes]) -> int:
        now = time.time_ns()
        for depth, fingerprint in enumerate(chain):
            try:
                os.utime(self.path(fingerprint), ns=(now, now - 1000 * depth))
            except FileNotFoundError:
                return depth
        return len(chain)

    def tidy(self) -> None:
        kept = 0
        for path in sorted(self.home.iterdir(), key=lambda p: p.stat().st_mtime_ns, reverse=True):
            kept += path.stat().st_size
            if kept > self.quota:
                path.unlink()


def block(name: str) -> tuple[bytes, np.ndarray]:
    """A fingerprint and some KV, for a name such as "A1"."""
    random = np.random.default_rng(list(name.encode()))
    size = OTHER_SIZES.get(name[0], SIZE)
    return random.bytes(32), random.integers(0, 256, size, dtype=np.uint8)


def holds(store: Any, name: str) -> bool:
    """Whether the store has the block. To give anything else under its name is wrong."""
    fingerprint, kv = block(name)
    if (found := store.load(fingerprint)) is None:
        return False
    if not (isinstance(found, np.ndarray) and found.dtype == np.uint8):
        raise Wrong(f"load gave {brief(found)}. Return a NumPy array of uint8, or None.")
    if not np.array_equal(found, kv):
        raise Wrong(f"Block {name} was {brief(kv)}, and load gave {brief(found)}.")
    return True


def _use(store: Any, *names: str, save: bool = False) -> Any:
    """As the engine does: save a prefix from its head, and touch it when the request ends."""
    chain = [block(name)[0] for name in names]
    for name, parent in zip(names if save else (), [None, *chain], strict=False):
        if store.save(block(name)[0], parent, block(name)[1]) is not True:
            raise Wrong("save must return True when it has kept the block.")
    present = store.touch(chain)
    time.sleep(0.02)  # so that the next use is later, even by a coarse clock
    return present


def check_store(new_store: Any) -> str:
    _check_order(new_store)
    with tempfile.TemporaryDirectory() as scratch:
        _check_sizes(new_store, Path(scratch, "a new folder"))
    return "Blocks outlive the store, and the quota takes old tails first."


def _check_order(new_store: Any) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, names = Path(scratch), ["A1", "A2", "A3", "B1", "B2", "B3"]
        (notes := folder / "notes.txt").touch()
        store = new_store(folder, 100 * SIZE)
        store.tidy()
        if holds(store, "A1"):
            raise Wrong("A new folder already holds block A1. Keep blocks under `folder`.")
        _use(store, *names[:3], save=True)
        _use(store, *names[3:], save=True)
        if len(files_in(folder)) < 2 or not all(
            holds(new_store(folder, 9 * SIZE), n) for n in names
        ):
            raise Wrong("A second store on the same folder lacks blocks that the first one saved.")
        if _bytes_in(folder) < len(names) * SIZE:
            raise Wrong("The files are smaller than the blocks. A restart keeps only the files.")
        if (present := _use(store, "A1", "Z2", "A3")) != 1:
            raise Wrong(f"Of three blocks, the second is missing. touch gave {present}, not 1.")
        if (present := _use(store, *names[:3])) != 3:
            raise Wrong(f"All three blocks of a chain are there, and touch gave {present}.")
        for room, right in [(6, names), (5, names[:5]), (2, names[:2]), (0, [])]:
            (store := new_store(folder, room * SIZE + SIZE // 2)).tidy()
            if (kept := [name for name in names if holds(store, name)]) != right:
                raise Wrong(
                    f"B1 to B3 were used, and then A1 to A3. With room for {room}, tidy kept "
                    f"{kept}, not {right}. The older prefix goes first, and tails before heads."
                )
        if not notes.exists():
            raise Wrong("tidy deleted the user's notes.txt. Delete only inside your own folder.")


def _bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_in(folder))


def _check_sizes(new_store: Any, folder: Path) -> None:
    """Models with blocks of different sizes share a folder, which does not exist at first."""
    store, names = new_store(folder, 100 * SIZE), ["S1", "L2", "S3", "L4"]
    if (present := _use(store, *names, save=True)) != len(names):
        raise Wrong(f"All four blocks of a chain are there, and touch gave {present}.")
    for path in files_in(folder):
        on_the_way = [path, *(each for each in path.parents if each.is_relative_to(folder))]
        if HAS_MODES and all(each.stat().st_mode & 0o077 for each in on_the_way):
            raise Wrong("Other users can get at your files. Make your folder with `mode=0o700`.")
    total = _bytes_in(folder)
    for quota, right in [(total, names), (total - 1, names[:3])]:
        (store := new_store(folder, quota)).tidy()
        if (kept := [name for name in names if holds(store, name)]) != right:
            raise Wrong(
                f"The files of a chain of small and large blocks add up to {total:,} bytes. With "
                f"a quota of {quota:,}, tidy kept {kept}, not {right}. Add up each file's own "
                "`st_size`, and delete only while the sum is above the quota."
            )


def check_restart(new_store: Any) -> None:
    """A store's blocks, and the order in which they were used, must be in its files."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, names = Path(scratch), ["A1", "B1", "C1"]
        with new_process(new_store, 1) as first:
            store = first(folder, 100 * SIZE)
            for name in names:
                _use(store, name, save=True)
            _use(store, "A1")
        with new_process(new_store, 2) as second:
            store = second(folder, _bytes_in(folder) - SIZE // 2)
            if _use(store, "B1") != 1 or not holds(store, "B1"):
                raise Wrong(
                    f"After a restart, a block that was saved before it missed. {WHAT_DIFFERS} "
                    "Work from the fingerprint's own bytes, and from the files."
                )
            store.tidy()
            if (kept := [name for name in names if holds(store, name)]) != names[:2]:
                raise Wrong(
                    "C1 was used, then A1, and after a restart B1. With room for two, tidy kept "
                    f"{kept}, not {names[:2]}. A restart keeps only the files, so stamp them with "
                    "`time.time_ns()`, and go by their stamps."
                )


def refuse_our_files(answer: Any) -> None:
    """Like `Exercise.ours`. These modules need more than NumPy, so they count only once loaded."""
    names = {"store": ("DiskStore",), "blockfile": ("encode", "decode")}
    loaded = {name: sys.modules.get(f"kestrel.cache.{name}") for name in names}
    ours = [getattr(module, x) for name, module in loaded.items() if module for x in names[name]]
    if used := "DiskStore" if any(answer is x for x in ours) else borrowed(answer, ours):
        raise Wrong(f"Kestrel's `{used}` does the work. Write your own.")


def _check_block_store(new_store: Any) -> str:
    refuse_our_files(new_store)
    shown = check_store(new_store)
    check_restart(new_store)
    return shown if hasattr(new_store, "path") else f"{shown} Day 28 will also need its `path`."


NEEDED = {
    "weights": "Other weights give other keys and values.",
    "rope_theta": "Keys are stored after RoPE has turned them.",
    "dtype": "The same bytes mean other numbers in another format.",
    "kernels": "Another order of sums gives other bits, and perhaps another layout.",
    "tenant": "The KV would be right, but a hit would tell one tenant of another's prompt.",
}
EITHER = {
    "block_size": "Either answer is right. Blocks of another size hash another number of ids, so "
    "their fingerprints differ anyway. Kestrel includes it, because it sets a file's layout.",
}
NEEDLESS = {
    "temperature": "It acts on the logits, after the KV is made.",
    "tokenizer": "The fingerprint covers the ids. KV does not depend on what text they came from.",
    "num_blocks": "A block's contents do not depend on where in the pool it lies.",
    "num_threads": "Day 23's kernels give the same bits on any number of threads.",
    "model_path": "A path can stay while the weights change, and change while they stay.",
}


def _check_key(answer: Any) -> str:
    if not isinstance(answer, set | list | tuple) or not set(answer) <= {
        *NEEDED,
        *EITHER,
        *NEEDLESS,
    }:
        raise Wrong(f"Give a set of names from the list, not {brief(answer)}.")
    if missing := [name for name in NEEDED if name not in answer]:
        raise Wrong(f"It needs {missing[0]}. {NEEDED[missing[0]]}")
    if extra := [name for name in NEEDLESS if name in answer]:
        raise Wrong(f"With {extra[0]} it would miss for nothing. {NEEDLESS[extra[0]]}")
    return "Too little in the root hash gives wrong answers. Too much only gives misses."


EXERCISES = [
    Exercise(
        name="key_must_cover",
        solution=sorted(NEEDED | EITHER),
        check=_check_key,
        hints=(
            "For each: with the same token ids, could a block's bytes differ?",
            "One more must be covered though the bytes would be the same. What could a hit reveal?",
        ),
        explanation=" ".join(
            f"`{name}`: {why}" for name, why in (NEEDED | EITHER | NEEDLESS).items()
        ),
    ),
    Exercise(
        name="BlockStore",
        solution=BlockStore,
        check=_check_block_store,
        fit=lambda store: {"store": store},
        hints=(
            "`path.write_bytes(kv.tobytes())`, and `np.frombuffer(path.read_bytes(), np.uint8)`.",
            "In `touch`, read the clock once. The block at `depth` gets `now - 1000 * depth`.",
            "In `tidy`, go from the newest file to the oldest, adding up their sizes. Delete "
            "every file from the one that takes the total past the quota.",
        ),
    ),
    Exercise(
        name="restore_prefix",
        solution=TieredCache.restore_prefix,
        check=check_restore,
        fit=lambda f: {"tiered_cache.restore_prefix": f},
        ours=(TieredCache.claim,),
        hints=(
            "`len(cache.pinned[request])` is the number of blocks that memory has supplied.",
            "`lend` appends to the pinned list. So that list's last entry, if it has one, is "
            "always the parent of the next block.",
        ),
    ),
    Exercise(
        name="break_even_megabytes",
        solution=1311,
        check=number(
            1311,
            {
                655: "Did you count both keys and values, at two bytes a number?",
                5243: "Only the 8 KV heads have keys and values, not the 32 query heads.",
                1250: "A megabyte here is a million bytes.",
            },
            "Multiply the bytes of KV in one token by the tokens computed in a second.",
            within=0.02,
        ),
        hints=("A token has layers × 2 × KV heads × head size numbers, of two bytes each.",),
        explanation="32 × 2 × 8 × 128 × 2 = 131,072 bytes a token, and 10,000 tokens a second make "
        "1,311 MB/s. A network link of one gigabit carries 125, so over that link, recompute.",
    ),
    Exercise(
        name="place_block",
        solution=TieredCache.place_block,
        check=check_place,
        fit=lambda f: {"tiered_cache.place_block": f},
        ours=(TieredCache.from_disk,),
        hints=("`allocate` raises if the pool has no free block. What would free one?",),
    ),
    Exercise(
        name="save_blocks",
        solution=TieredCache.save_blocks,
        check=check_save,
        fit=lambda f: {"tiered_cache.save_blocks": f},
        ours=(TieredCache.publish, TieredCache.flush),
        hints=(
            "Two things happen at two times. The copy is taken now. The file is written later.",
            "Write an inner function `write(entry, copy)`, and queue "
            "`functools.partial(write, entry, copy)`. Import `functools` in the cell.",
            "Test the queue's size before you take an entry, so that none is taken and then lost.",
        ),
    ),
]
