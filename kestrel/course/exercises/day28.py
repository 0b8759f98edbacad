"""Surviving crashes."""

import hashlib
import secrets
import tempfile
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from kestrel.cache.tiered import TieredCache
from kestrel.course.checking.challenge import Challenge
from kestrel.course.checking.exercise import Exercise, Wrong, attempt, number
from kestrel.course.exercises.admission import WorthWriting, score
from kestrel.course.exercises.day27 import (
    SIZE,
    BlockStore,
    block,
    check_restart,
    check_store,
    holds,
    refuse_our_files,
)
from kestrel.course.exercises.tiers import check_read
from kestrel.lessons.crashes.faults import DAMAGE, cut_short, files_in, flip


class SafeStore(BlockStore):
    """A file is 32 bytes of checksum, and then the KV. The checksum covers the name too."""

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        try:
            content = self.path(fingerprint).read_bytes()
        except FileNotFoundError:
            return None
        checksum, kv = content[:32], content[32:]
        sound = checksum == hashlib.sha256(fingerprint + kv).digest()
        return np.frombuffer(kv, np.uint8) if sound else None

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        checksum = hashlib.sha256(fingerprint + kv.tobytes()).digest()
        path = self.path(fingerprint)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        temporary = path.with_name(f"{secrets.token_hex(8)}.tmp")
        try:
            temporary.write_bytes(checksum + kv.tobytes())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        return True


def _save(store: Any, name: str) -> None:
    store.save(block(name)[0], None, block(name)[1])


def _check_damage(store: Any, folder: Path) -> None:
    _save(store, "L1")
    path = max(files_in(folder), key=lambda path: path.stat().st_size)
    _save(store, "L2")
    own = path.read_bytes()
    other = max((p.read_bytes() for p in files_in(folder) if p != path), key=len)
    spoilt = {how: damage(own, other) for how, damage in DAMAGE.items()}
    spoilt |= {"empty": b"", "its last bit flipped": flip(own, len(own) - 1)}
    spoilt |= {f"a bit of byte {i} flipped": flip(own, i) for i in range(0, len(own), 1499)}
    spoilt["two runs of bytes swapped"] = own[:512] + own[1024:1536] + own[512:1024] + own[1536:]
    for how, content in spoilt.items():
        path.write_bytes(content)
        found = attempt(store.load, block("L1")[0])
        if found is not None and not np.array_equal(found, block("L1")[1]):
            cure = "the fingerprint as well as the KV" if content == other else "all of the KV"
            raise Wrong(f"A damaged file ({how}) was loaded. The checksum must cover {cure}.")
        _save(store, "L1")
        if not holds(store, "L1"):
            raise Wrong(
                f"Saving did not replace a damaged file ({how}), so it would miss for ever."
            )


def _check_interruptions(store: Any, folder: Path) -> None:
    _save(store, "A1")
    before = files_in(folder)
    for _ in range(2):
        cut_short(partial(_save, store, "A1"), SIZE // 2)
        if store.load(block("A1")[0]) is None:
            raise Wrong("A writer was killed half-way, and took a sound block with it. Rename.")
    if len(files_in(folder)) == len(before) + 1:
        raise Wrong("Two writers used the same temporary name. At once, they would share a file.")
    before = files_in(folder)
    cut_short(partial(_save_or_mark, store, raised := folder / "raised"), SIZE // 2, kill=False)
    if set(files_in(folder)) - set(before):
        raise Wrong("The disk filled up half-way, and the partial file stayed. Delete it.")
    if not raised.exists():
        raise Wrong("The disk filled up half-way, and save hid the OSError. Let it out.")


def _save_or_mark(store: Any, mark: Path) -> None:
    try:
        _save(store, "B1")
    except OSError:
        mark.mkdir()  # a folder, since no file can grow


def _check_other_process(store: Any, folder: Path) -> None:
    cut_short(partial(_save, store, "C1"), 100 * SIZE)
    if not holds(type(store)(folder, 100 * SIZE), "C1"):
        raise Wrong("Another process saved a block, and it missed. Keep the checksum in the file.")


def _check_safe_store(new_store: Any) -> str:
    refuse_our_files(new_store)
    try:
        check_store(new_store)
    except AttributeError as error:
        if error.name not in ("path", "home"):
            raise
        raise Wrong(
            f"It uses `self.{error.name}`, which your BlockStore lacks. Add it on day 27, or here. "
            "`path(fingerprint)` gives the file that `touch` stamps and `tidy` deletes."
        ) from error
    except Wrong as wrong:
        raise Wrong(
            f"It must still pass day 27's check. {wrong} The inherited `touch` and `tidy` must "
            "work from the files alone, and find each block at `self.path(fingerprint)`."
        ) from wrong
    for trial in (_check_damage, _check_interruptions, _check_other_process):
        with tempfile.TemporaryDirectory() as scratch:
            trial(new_store(folder := Path(scratch), 100 * SIZE), folder)
            _check_litter(new_store(folder, 0), folder)
    check_restart(new_store)
    return "It loaded no damaged file, and lost no sound block to two kills or a full disk."


def _check_litter(store: Any, folder: Path) -> None:
    cure = (
        "Put temporary files beside the real ones. Your BlockStore's `tidy` must count and delete "
        "every file there, whatever its name: change it on day 27, or here."
    )
    try:
        store.tidy()
    except Exception as error:
        raise Wrong(f"tidy raised {error!r} after a writer died. {cure}") from error
    if any(path.stat().st_size for path in files_in(folder)):
        raise Wrong(f"tidy cannot see a dead writer's files. {cure}")


def damaged_blocks(folder: Path) -> list[Path]:
    import safetensors.numpy  # the day's other exercises need NumPy alone
    import xxhash

    def sound(path: Path) -> bool:
        try:
            tensors = safetensors.numpy.load(path.read_bytes())
            fields = {name: tensor.tobytes() for name, tensor in tensors.items()}
            return (fields["version"], fields["fingerprint"].hex(), fields["checksum"]) == (
                b"\x01",
                path.stem,
                xxhash.xxh3_128_digest(fields["kv"]),
            )
        except Exception:  # whatever is wrong with it, it is not a block
            return False

    return [path for path in folder.glob("kestrel-kv/v1/*/*.safetensors") if not sound(path)]


def _check_damaged_blocks(function: Any) -> str:
    for seed in range(3):
        _inspect(function, Random(seed))
    refuse_our_files(function)
    return "In each of three folders, it found the four damaged blocks among seven."


def _inspect(function: Any, random: Random) -> None:
    from kestrel.cache.store import DiskStore  # the day's other checks need NumPy alone

    with tempfile.TemporaryDirectory() as scratch:
        store = DiskStore(folder := Path(scratch), 100 * SIZE)
        for name in "ABCDELS":
            _save(store, name)
        sound, *others = random.sample(files_in(folder), 7)
        sound.with_suffix(f".{'0' * 16}.tmp").write_bytes(b"half")
        spoilt = dict(zip(others, DAMAGE, strict=False))
        for path, how in spoilt.items():
            path.write_bytes(DAMAGE[how](path.read_bytes(), sound.read_bytes()))
        found = set(map(Path, attempt(function, folder)))
    if missed := [how for path, how in spoilt.items() if path not in found]:
        raise Wrong(f"It passed a damaged file ({missed[0]}). Return the full path of each one.")
    if extra := found - spoilt.keys():
        raise Wrong(f"It listed a {min(extra).suffix} file that is not a damaged block.")


EXERCISES = [
    Exercise(
        name="SafeStore",
        solution=SafeStore,
        check=_check_safe_store,
        needs="a second process",
        fit=lambda store: {"store": store},
        hints=(
            "Import `hashlib`, and write `hashlib.sha256(fingerprint + data).digest() + data`. In "
            "`load`, split the file at byte 32, and compute the hash again.",
            'Import `secrets`, write to `path.with_name(f"{secrets.token_hex(8)}.tmp")`, and then '
            "`replace` the path.",
            "Put both in a `try`, with `finally: temporary.unlink(missing_ok=True)`.",
        ),
    ),
    Exercise(
        name="read_block",
        solution=TieredCache.read_block,
        check=check_read,
        fit=lambda f: {"tiered_cache.read_block": f},
        ours=(TieredCache.from_disk,),
        hints=(
            "There are three outcomes: a block, a plain miss, and a failure.",
            "Test the size inside the `try`, and raise there. Then one `except` handles it all.",
        ),
    ),
    Exercise(
        name="tokens_after_damage",
        solution=530,
        check=number(
            530,
            {
                34: "A lookup stops at its first miss, so the sound files after it are not read.",
                529: "That is the first start. The second must still run its last token.",
                690: "The first start computed block 30 too, and saved it over the damaged file.",
            },
            "How many blocks come before the first damaged one? What happens to those after it?",
        ),
        hints=("Blocks 0 to 6 are loaded. Every block that is computed is saved again.",),
        explanation="The first start loads 7 blocks and computes 641 - 112 = 529 tokens, which "
        "fixes both files. The second loads all 40, and computes 1.",
    ),
    Exercise(
        name="damaged_blocks",
        solution=damaged_blocks,
        check=_check_damaged_blocks,
        hints=(
            "After `import safetensors.numpy`, `safetensors.numpy.load(path.read_bytes())` gives a "
            "dictionary of arrays, or raises.",
            'Compare `tensors["fingerprint"].tobytes().hex()` with `path.stem`, and the checksum '
            'with `xxhash.xxh3_128_digest(tensors["kv"].tobytes())`.',
        ),
    ),
    Exercise(
        name="WorthWriting",
        solution=WorthWriting,
        check=Challenge(score, (0.41, 0.425, 0.44), "of blocks found on the disk", "{:.1%}"),
        hints=(
            "Most blocks are never used again. What do you know when you see one a second time?",
            "A use long ago says little. And the last writes of the allowance are worth more than "
            "the first. Also, a request that extends a whole earlier one is a conversation.",
            "No fixed rule suits all four kinds of traffic. Sort uses into a few kinds, and count "
            "the hits that follow each kind, as the trace goes by.",
        ),
    ),
]
