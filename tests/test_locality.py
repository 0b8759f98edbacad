import mmap
import os
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kestrel.lessons.locality.blur import blur_arrays, direct_blur, sliding_blur, tuned_blur
from kestrel.lessons.locality.layouts import fetched_per_useful_byte, field_addresses, in_blocks
from kestrel.lessons.locality.pages import HUGE_PAGE, fresh_pages, huge_bytes, why_no_huge_pages
from kestrel.lessons.locality.reading import gather, gather_in_turn, seconds_per_place
from kestrel.lessons.locality.sharing import hand_overs, taking_turns
from kestrel.lessons.measure.numa import memory_nodes, running_on
from kestrel.lessons.profiling.perf import perf_profile, perf_stat, why_no_perf


def test_gathers_read_every_place_and_no_timed_run_repeats_another():
    data, places, seen = np.arange(10), np.array([9, 0, 3, 3, 1, 2, 4, 5]), []
    assert (gather(data, places), gather_in_turn(np.ones(10, np.int64), places)) == (27, 8)
    seconds_per_place(lambda _, part: seen.append(part.tolist()), data, places)
    assert seen == [[9, 0], [3, 3], [1, 2], [4, 5]]


@pytest.mark.parametrize(("width", "waste"), [(1, 3), (4, 3), (8, 2), (16, 1), (64, 1)])
def test_fields_lie_where_their_addresses_say(width, waste):
    records = np.arange(64 * 6, dtype=np.float32).reshape(64, 6)
    addresses = field_addresses(64, 6, width)
    assert np.array_equal(in_blocks(records, width).ravel()[addresses // 4], records)
    assert fetched_per_useful_byte(addresses[:, [2, 5]]) == waste


def test_a_line_is_handed_over_only_when_its_writer_changes():
    assert [hand_overs(taking_turns([0, gap], 5)) for gap in (0, 56, 64)] == [9, 9, 0]
    assert hand_overs(taking_turns([0, 64], 5), line=128) == 9
    assert hand_overs([(0, 0), (0, 8), (1, 16), (1, 0), (0, 64)]) == 1


def test_fresh_pages_are_aligned_and_small_unless_asked():
    small, huge = (fresh_pages(2 * HUGE_PAGE, wish) for wish in (False, True))
    for memory in (small, huge):
        assert (len(memory), memory.ctypes.data % HUGE_PAGE) == (2 * HUGE_PAGE, 0)
        memory[:: mmap.PAGESIZE] = 1
    assert huge_bytes(small) == 0
    assert huge_bytes(huge) % HUGE_PAGE == 0  # Linux may refuse some, or all


def test_missing_huge_pages_are_explained(tmp_path):
    setting = tmp_path / "enabled"
    assert "does not offer" in why_no_huge_pages(setting)
    setting.write_text("always madvise [never]\n")
    assert "are off" in why_no_huge_pages(setting)
    setting.write_text("always [madvise] never\n")
    assert why_no_huge_pages(setting) == ""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has memory nodes")
def test_nodes_hold_only_cpus_that_we_may_use(tmp_path):
    allowed = os.sched_getaffinity(0)
    mine = min(allowed)
    for path in (f"node1/cpu{mine}", "node1/cpu99998", "node1/cpulist", "node0/cpu99999", "power"):
        (tmp_path / path).mkdir(parents=True)
    assert memory_nodes(tmp_path) == {1: {mine}}
    with pytest.raises(KeyError), running_on({mine}):
        assert os.sched_getaffinity(0) == {mine}
        raise KeyError
    assert os.sched_getaffinity(0) == allowed


@pytest.mark.parametrize("blur", [direct_blur, sliding_blur, tuned_blur])
def test_each_blur_adds_up_every_square(blur):
    for height, width, size in [(1, 1, 1), (3, 3, 3), (20, 37, 9), (37, 20, 4)]:
        image, scratch, out, _ = blur_arrays(height, width, size)
        blur(image, scratch, out, size)
        assert np.array_equal(out, sliding_window_view(image, (size, size)).sum(axis=(2, 3)))


@pytest.mark.skipif(bool(why_no_perf()), reason=why_no_perf())
def test_perf_finds_the_only_busy_function():
    source = """
void spin(void) { for (volatile long i = 0; i < 200000000; i++); }
int main(void) { spin(); return 0; }
"""
    assert next(iter(perf_profile(source))) == "spin"
    totals = {event.removesuffix(":u"): total for event, total in perf_stat(source).items()}
    assert int(totals["page-faults"]) > 0 and "task-clock" in totals
    with pytest.raises(ValueError, match="gcc ended"):
        perf_stat("not C")


def test_a_missing_perf_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="Not installed: gcc, perf"):
        perf_stat("")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: seconds_per_place(gather, np.ones(4), np.arange(5)), "from 0 to 3"),
        (lambda: in_blocks(np.ones((10, 6)), 4), "must divide"),
        (lambda: fresh_pages(0), "1 byte or more"),
        (lambda: blur_arrays(4, 9, 5), "does not fit"),
    ],
)
def test_bad_input_is_told_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
