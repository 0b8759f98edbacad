"""Appendix 35's replay of a trace, on a case small enough to work out by hand."""

import pytest

from kestrel.lessons.traffic.snapshots import Bill, replay
from kestrel.lessons.traffic.trace import chained

# Three chats on the system prompt "ss", and then the first one's second turn. "." is part full.
TRACE = chained(["ssa.", "ssb.", "ssc.", "ssaa."])


@pytest.mark.parametrize(
    ("place", "again", "snapshots"),
    [
        (lambda blocks, shared: [], 7, 0),
        (lambda blocks, shared: range(-1, 9), 0, 6),
        (lambda blocks, shared: [blocks], 4, 4),
        (lambda blocks, shared: [blocks, shared], 2, 5),
        (lambda blocks, shared: [blocks, 1] if blocks == 4 else [blocks], 4, 4),  # 1 was skipped
    ],
)
def test_a_hit_goes_back_to_the_latest_snapshot(place, again, snapshots):
    assert replay(TRACE, place) == Bill(reusable=7, again=again, blocks=6, snapshots=snapshots)
