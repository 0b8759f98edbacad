"""The checks of the tiered cache's methods, for days 27 and 28. They run on the toy cache."""

import queue
from collections import deque
from collections.abc import Callable
from inspect import signature
from itertools import cycle, product
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from kestrel.cache.tree import Entry
from kestrel.course.checking.exercise import Wrong, attempt, brief
from kestrel.engine.request import Request
from kestrel.lessons.crashes.toy import ToyCache, ToyStore, kv_of

MOST_CALLS = 500
BLOCK_SIZES = 2, 3, 16


class _Cache(ToyCache):
    def __repr__(self) -> str:
        return "cache"


def _watch(owner: Any, method: str) -> list[tuple[Any, ...]]:
    """From now on, list the arguments of each call."""
    calls, real = list[tuple[Any, ...]](), getattr(owner, method)

    def watched(*arguments: Any, **named: Any) -> Any:
        calls.append(signature(real).bind(*arguments, **named).args)
        if len(calls) > MOST_CALLS:
            raise Wrong(f"It called `{method}` {MOST_CALLS} times. Its loop does not end.")
        return real(*arguments, **named)

    setattr(owner, method, watched)
    return calls


def _told(said: str, function: Any, *arguments: Any) -> Any:
    try:
        return attempt(function, *arguments)
    except Wrong as wrong:
        raise Wrong(f"{said} {wrong}") from wrong


def _bytes_in(cache: ToyCache, block: int) -> bytes:
    return cache.memory.copy_block(block)().tobytes()


def check_place(function: Any) -> str:
    cases = [(1, 0, 0), (1, 2, 0), (3, 1, 0), (0, 1, 0), (0, 3, 0), (0, 0, 1)]
    for (free, idle, fetched), size in zip(cases, cycle(BLOCK_SIZES)):
        cache, data = _Cache(free + idle + fetched, size), kv_of(b"new data", size)
        cache.compute(range(size * idle + 1))
        if fetched:  # a block that was read ahead is not in the tree, and can be evicted too
            fetch: Any = SimpleNamespace(blocks={b"ahead": cache.pool.allocate()}, stop=tuple)
            cache.prefetcher.fetches[Request([0])] = fetch
        said = f"The pool has {free} free blocks and {idle + fetched} that can be evicted."
        evictions = _watch(cache, "evict")
        block = _told(said, function, cache, data)
        if len(evictions) != (not free):
            raise Wrong(
                f"{said} It called `cache.evict()` {len(evictions)} times, not {int(not free)}. "
                "Evict only when no block is free."
            )
        if not isinstance(block, int) or not 0 <= block < cache.pool.num_blocks:
            raise Wrong(f"{said} It gave {brief(block)}. Return the number of the block.")
        if cache.pool.ref_count[block] != 1 or cache.pool.free != max(free - 1, 0):
            raise Wrong(f"{said} Allocate exactly one block, and leave it with one holder.")
        if _bytes_in(cache, block) != data.tobytes():
            raise Wrong(f"{said} Block {block} does not hold the data. Fill it.")
        for name, entry in cache.tree.entries.items():
            if _bytes_in(cache, entry.block) != kv_of(name, size).tobytes():
                raise Wrong(f"{said} It wrote over block {entry.block}, which is still cached.")
    return f"In {len(cases)} pools it filled one block, and evicted only when none was free."


def check_restore(function: Any) -> str:
    lengths = {2: range(1, 8), 3: (3, 4, 8, 13), 16: (16, 17, 47)}  # by the size of a block
    cases = [
        (size, length, in_memory, stored, full)
        for size in lengths
        for length in lengths[size]
        for in_memory in range((length - 1) // size + 1)
        for stored in product((True, False), repeat=length // size)
        for full in (False, True)
    ]
    for case in cases:
        _restore_once(function, *case)
    return f"In {len(cases)} cases it stopped at the first miss, and linked and lent each block."


def _restore_once(
    function: Any, size: int, length: int, in_memory: int, stored: tuple[bool, ...], full: bool
) -> None:
    cache, tokens = _Cache(5, size), list(range(length))
    if full:
        cache.compute(range(100, 101 + 5 * size))
    cache.compute(tokens[: size * in_memory + 1])
    request = cache.start(tokens)
    chain, on_disk = cache.chain(request, len(stored)), [i for i, s in enumerate(stored) if s]
    cache.store.blocks = {chain[i]: kv_of(chain[i], size) for i in on_disk}
    cache.unsaved.clear()
    reusable = (length - 1) // size
    end = next((i for i in range(in_memory, reusable) if not stored[i]), reusable)
    said = (
        f"A prompt has {length} tokens, in blocks of {size}. Memory had its first "
        f"{in_memory} blocks, and the store has blocks {on_disk}.{' The pool is full.' * full}"
    )
    asks, loads = _watch(cache, "from_disk"), _watch(cache.store, "load")
    _told(said, function, cache, request)
    if len(loads) > len(asks):
        raise Wrong(f"{said} It read the store itself. `from_disk` knows what was read ahead.")
    asked = [chain.index(name) if name in chain else "?" for name, _ in asks]
    if asked != (right := list(range(in_memory, min(end + 1, reusable)))):
        cause = "Start after the pinned blocks, and stop at the first miss."
        if reusable in asked:
            cause = "The last token must run, so its block is not reusable."
        elif asked and asked == right[: len(asked)]:
            cause = "It stopped early. Only None is a miss: 0 is a block's number."
        raise Wrong(f"{said} It asked `from_disk` for blocks {asked}, not {right}. {cause}")
    if (lent := len(request.block_table)) != end or request.computed != size * end:
        raise Wrong(
            f"{said} The request has {lent} blocks and {request.computed} computed tokens, not "
            f"{end} and {size * end}. Lend each block that comes, once, even block 0."
        )
    _check_links(cache, request, chain[:end], said)
    if cache.unsaved:
        raise Wrong(f"{said} A restored block would be saved again. Use the tree's own `add`.")


def _check_links(cache: ToyCache, request: Request, chain: list[bytes], said: str) -> None:
    entries = [cache.tree.entries.get(name) for name in chain]
    for i, (entry, block) in enumerate(zip(entries, request.block_table, strict=True)):
        if entry is None or entry.block != block:
            raise Wrong(f"{said} The tree has no entry for the request's block {i}.")
        if entry.parent is not (entries[i - 1] if i else None):
            parent = f"the entry of block {i - 1}" if i else "None"
            raise Wrong(f"{said} The parent of block {i} should be {parent}.")
        if _bytes_in(cache, block) != kv_of(chain[i], cache.pool.block_size).tobytes():
            raise Wrong(f"{said} Block {i} holds other bytes than the store's.")
        if (entry.users, cache.pool.ref_count[block]) != (1, 2):
            raise Wrong(f"{said} Block {i} needs one user and two holders. `lend` sees to both.")
    if cache.pinned[request] != entries:
        raise Wrong(f"{said} The pinned entries are not the request's. `lend` appends each one.")


class _Shared(deque[Entry]):
    """In the engine, the writer's thread may add to the left of `unsaved` at any moment."""

    looks = 0

    def __len__(self) -> int:
        self.looks += 1
        if self.looks > MOST_CALLS:
            raise Wrong("Its loop does not end. Each turn must take an entry from `unsaved`.")
        return super().__len__()

    def __iter__(self, *_: object) -> NoReturn:
        raise Wrong("Another thread also changes `unsaved`. Take entries with `popleft` alone.")

    __getitem__ = clear = copy = __iter__


class _Jobs(queue.Queue[Any]):
    def join(self) -> NoReturn:
        raise Wrong("It waits for the writer. The engine must never wait for the disk.")


class _KeepsHeads(ToyStore):
    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        return parent is None


def check_save(function: Any) -> str:
    cases = [(0, 0, 2, 0), (1, 0, 2, 0), (2, 0, 4, 0), (3, 0, 2, 0), (1, 1, 2, 0), (3, 0, 3, 2)]
    cases += [(2, 0, 2, 2), (2, 0, 2, 4), (4, 2, 3, 0), (5, 1, 3, 1)]
    for case, size in zip(cases, cycle(BLOCK_SIZES)):
        _save_once(function, size, *case)
    return f"In {len(cases)} cases each job held a copy, parents came first, and the limit held."


def _save_once(function: Any, size: int, new: int, evicted: int, limit: int, queued: int) -> None:
    cache = _Cache(8, size)
    cache.compute(range(100, 101 + size * evicted))
    cache.compute(range(size * new + 1))
    for _ in range(evicted):
        cache.evict()
    live = [entry for entry in cache.unsaved if not entry.evicted]
    cache.unsaved = unsaved = _Shared(cache.unsaved)
    cache.max_jobs, cache.writer.jobs = limit, (jobs := _Jobs())
    for _ in range(queued):
        jobs.put(tuple)
    said = (
        f"`unsaved` has {evicted} evicted entries and then {new} others. "
        f"The queue has {queued} jobs, and max_jobs is {limit}."
    )
    cache.store = _KeepsHeads()
    saves, opened = _watch(cache.store, "save"), _watch_copies(cache)
    _watch(jobs, "qsize")
    _told(said, function, cache)
    due = live[: max(limit - queued, 0)]
    if saves or opened:
        did = "called `store.save`" if saves else "waited for a copy's bytes"
        raise Wrong(f"{said} It {did}, which stops the engine. Leave that to the job.")
    if (added := len(jobs.queue) - queued) != len(due):
        raise Wrong(
            f"{said} It added {added} jobs, not {len(due)}. "
            "Skip evicted entries, and go on until the queue has max_jobs jobs."
        )
    if cache.unsaved is not unsaved or list(deque.__iter__(unsaved)) != live[len(due) :]:
        raise Wrong(f"{said} The {len(live) - len(due)} newest must stay in `unsaved`, no others.")
    for block in range(cache.pool.num_blocks):  # the disk is slow, and every block is reused
        cache.memory.fill_block(block, np.zeros(cache.memory.block_bytes, np.uint8))
    for i, (job, entry) in enumerate(zip(list(jobs.queue)[queued:], due, strict=True)):
        if not callable(job):
            raise Wrong(f"{said} It queued {brief(job)}. A job is a function of no arguments.")
        saves.clear()
        _told(said, job)
        _check_saved(saves, entry, size, f"{said} Job {i}")
    if (counted := cache.counts["disk_saved_blocks"]) != (kept := min(len(due), 1)):
        raise Wrong(f"{said} The store kept {kept}, and disk_saved_blocks is {counted}.")


def _watch_copies(cache: Any) -> list[int]:
    """List the blocks whose copies have been waited for."""
    opened, real = list[int](), cache.memory.copy_block

    def copy_block(block: int) -> Callable[[], np.ndarray]:
        copy = real(block)

        def wait() -> np.ndarray:
            opened.append(block)
            return copy()

        return wait

    cache.memory.copy_block = copy_block
    return opened


def _check_saved(saves: list[tuple[Any, ...]], entry: Entry, size: int, said: str) -> None:
    if len(saves) != 1:
        raise Wrong(f"{said} called `store.save` {len(saves)} times. Each job saves one block.")
    name, parent, kv = saves[0]
    if name != entry.fingerprint:
        raise Wrong(
            f"{said} saved another block than its own. Parents go first. And a function made in "
            "a loop sees the loop's last values, unless you bind them with `functools.partial`."
        )
    if parent != (entry.parent.fingerprint if entry.parent else None):
        raise Wrong(f"{said} gave the parent {brief(parent)}. Give its fingerprint, or None.")
    if not isinstance(kv, np.ndarray):
        raise Wrong(f"{said} saved {brief(kv)}. Call the copy, to get its array.")
    if not np.array_equal(kv, kv_of(name, size)):
        raise Wrong(
            f"{said} saved the wrong bytes. The block was reused before the job ran. "
            "Take each job's own copy before you queue it."
        )


def check_read(function: Any) -> str:
    sound = kv_of(b"the data")
    cases: dict[str, tuple[Any, int]] = {  # what the store does, and the failures to report
        "gives a sound block": (sound, 0),
        "gives None": (None, 0),
        "raises OSError": (OSError("the disk has gone"), 1),
        "raises ValueError": (ValueError("the checksum is wrong"), 1),
        "raises an error of its own": (type("StoreError", (Exception,), {})(), 1),
        "gives one byte too few": (sound[:-1], 1),
        "gives one byte too many": (np.zeros(sound.size + 1, np.uint8), 1),
        "gives an empty array": (sound[:0], 1),
        "gives the right count of numbers, of two bytes each": (sound.astype(np.uint16), 1),
        "gives `bytes`, and not an array": (sound.tobytes(), 1),
        "gives a sound block of another model, which is larger": (np.tile(sound, 3), 0),
    }
    for does, (outcome, failures) in cases.items():
        _read_once(function, f"The store {does}.", outcome, failures)
    return "It passed on sound blocks, and made 8 kinds of failure into reported misses."


def _read_once(function: Any, said: str, outcome: Any, failures: int) -> None:
    def load(fingerprint: bytes) -> Any:
        if isinstance(outcome, Exception):
            raise outcome
        return outcome if fingerprint == bytes(32) else None

    cache: Any = _Cache(1)
    cache.store.load, right = load, None if failures else outcome
    if right is not None:
        cache.memory.block_bytes = right.nbytes
    loads, reports = _watch(cache.store, "load"), _watch(cache.writer, "failed")
    found = _told(f"{said} Nothing may escape, but", function, cache, bytes(32))
    if type(found) is not type(right) or not np.array_equal(np.asarray(found), np.asarray(right)):
        raise Wrong(
            f"{said} A block has {cache.memory.block_bytes} bytes. "
            f"It gave {brief(found)}, and should give {brief(right)}."
        )
    if len(reports) != failures:
        raise Wrong(
            f"{said} It reported {len(reports)} failures, not {failures}. "
            "A block that is simply not there is no failure. Every other miss is one."
        )
    if reports and not isinstance(reports[0][0], Exception):
        raise Wrong(f"{said} Give `writer.failed` an exception, not {brief(reports[0][0])}.")
    if len(loads) != 1 or cache.pool.free != 1:
        raise Wrong(f"{said} Ask the store once, and leave the pool alone.")
