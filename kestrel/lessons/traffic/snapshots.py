"""Replay a trace on a cache that can resume only where it kept a snapshot (appendix 35)."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from kestrel.lessons.traffic.trace import Trace
from kestrel.lessons.traffic.workloads import generate

Placement = Callable[[int, int], Iterable[int]]  # from a prompt's blocks, and how many had KV


class Bill(NamedTuple):
    """What a policy cost, on a cache that has room for everything."""

    reusable: int  # blocks that would hit, if every layer had full attention
    again: int  # how many of those were computed again, for lack of a snapshot
    blocks: int  # blocks of KV held at the end
    snapshots: int  # snapshots held at the end


def replay(trace: Trace, place: Placement) -> Bill:
    """A prompt's last block is only part full, so it is never cached."""
    kv, snapshots, reusable, again = set[bytes](), set[bytes](), 0, 0
    for prompt in trace:
        full = prompt[:-1]
        shared = hit = sum(name in kv for name in full)
        while hit and full[hit - 1] not in snapshots:
            hit -= 1
        reusable, again = reusable + shared, again + shared - hit
        kv.update(full)
        # The states before the hit were not computed this time, so they cannot be kept.
        snapshots.update(full[n - 1] for n in place(len(full), shared) if hit < n <= len(full))
    return Bill(reusable, again, len(kv), len(snapshots))


def ragged_chats(requests: int) -> Trace:
    """Day 26's generated chats. As in a real trace, each prompt ends in a block of its own."""
    return [[*prompt, b"end %d" % n] for n, prompt in enumerate(generate("chat", requests))]
