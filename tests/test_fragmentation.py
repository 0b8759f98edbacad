"""Day 20's simulation of KV memory."""

import numpy as np
import pytest

from kestrel.lessons.decoding.fragmentation import (
    Job,
    Lengths,
    Pages,
    Stretches,
    Usage,
    generated_chats,
    read_azure,
    replay,
)

TRACE = "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16,374,44\n2023-11-16,396,109\n"


def test_stretches_by_hand():
    # Two of the three run, with 2 and then 3 tokens each, in stretches of 8.
    usage = replay([Lengths(2, 2)] * 3, Stretches(20, lambda final: 8))
    assert vars(usage) == pytest.approx(vars(Usage(useful=0.25, empty=0.55, free=0.2, running=2)))


def test_pages_by_hand():
    # Both fill a block of 4. The first cannot grow and queues again, and the second ends.
    usage = replay([Lengths(4, 2), Lengths(3, 2), Lengths(1, 1)], Pages(8, 4))
    # So the steps with a queue hold 4 + 3 tokens, then 4, and then 5 in two blocks.
    assert usage.useful == pytest.approx((7 + 4 + 5) / 3 / 8)
    assert usage.free == pytest.approx(4 / 3 / 8)


def test_a_stretch_needs_one_gap_and_pages_do_not():
    for memory, fits in [(Stretches(12, lambda final: final), False), (Pages(12, 4), True)]:
        jobs = [Job(4, 4) for _ in range(3)]
        assert all(map(memory.fit, jobs))
        memory.release(jobs[0])
        memory.release(jobs[2])
        assert memory.held == 4 and memory.fit(Job(8, 8)) == fits


@pytest.mark.parametrize("memory", [Pages(16, 4), Stretches(64, lambda final: 16)])
def test_a_request_that_can_never_fit_is_refused(memory):
    with pytest.raises(ValueError, match="30 tokens cannot fit"):
        replay([Lengths(10, 20)] * 9, memory)


def test_a_memory_that_never_fills_has_no_usage():
    with pytest.raises(ValueError, match="never fill"):
        replay([Lengths(1, 1)], Pages(16, 4))


def test_generated_chats_have_the_papers_means():
    chats = generated_chats(20_000)
    assert np.mean(chats, axis=0) == pytest.approx([161, 338], rel=0.08)
    assert np.min(chats) >= 1 and max(map(sum, chats)) <= 2048


@pytest.mark.parametrize(
    "text", [TRACE, "\ufeff" + TRACE.replace("\n", "\r\n\r\n"), TRACE.upper().replace(",", " , ")]
)
def test_a_trace_reads_the_same_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "trace.csv").write_bytes(text.encode())
    assert read_azure(path) == [(374, 44), (396, 109)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "must start with"),
        (TRACE.splitlines()[0], "no requests"),
        *((TRACE + row, "line 4") for row in ["2023-11-16,5", "2023-11-16,-5,1", "Total,770,153"]),
    ],
)
def test_a_bad_trace_is_told_its_cause(tmp_path, text, cause):
    (path := tmp_path / "trace.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        read_azure(path)
