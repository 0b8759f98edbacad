import numpy as np
import pytest

from kestrel.base.machine import CacheLevel, from_linux, from_sysctl, in_bytes, this_machine
from kestrel.lessons.measure.bandwidth import read_all
from kestrel.lessons.measure.latency import follow, follow_together, make_trail
from kestrel.lessons.measure.timing import timed


def test_linux_caches_are_read_without_the_instruction_cache(tmp_path):
    names = "type", "level", "size", "ways_of_associativity", "coherency_line_size"
    rows = ["Data 1 48K 12 64", "Instruction 1 32K 8 64", "Unified 2 2048K 0 64"]
    for index, row in enumerate(rows):
        folder = tmp_path / f"sys/devices/system/cpu/cpu0/cache/index{index}"
        folder.mkdir(parents=True)
        for name, value in zip(names, row.split(), strict=True):
            (folder / name).write_text(f"{value}\n")
    caches = [CacheLevel("L1", 49152, 12), CacheLevel("L2", 2 << 20, None)]
    assert from_linux(tmp_path) == ("", 64, caches)
    assert from_linux(tmp_path / "hidden") == ("", 0, [])


def test_apple_silicon_reports_its_performance_cores():
    report = """hw.cachelinesize: 128
hw.l1dcachesize: 65536
hw.perflevel0.l1dcachesize: 131072
hw.perflevel0.l2cachesize: 12582912
machdep.cpu.brand_string: Apple M1"""
    caches = [CacheLevel("L1", 128 << 10, None), CacheLevel("L2", 12 << 20, None)]
    assert from_sysctl(report) == ("Apple M1", 128, caches)


def test_sizes_read_well():
    assert [in_bytes(n) for n in (64, 1536, 32 << 20, 4 << 30)] == [
        *("64 B", "1.5 KiB", "32 MiB", "4 GiB")
    ]


def test_timing_leaves_out_the_first_run_and_shrugs_off_a_slow_one():
    costs, spent = iter([100, 2, 50, 1]), []
    timing = timed(lambda: spent.append(next(costs)), repeats=3, clock=lambda: sum(spent))
    assert (timing.samples, timing.median, timing.spread) == ((2, 50, 1), 2, 24.5)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_trail_is_one_loop_through_every_line(shuffled):
    trail, line = make_trail(1 << 14, shuffled), this_machine().line_bytes
    visited = [follow(trail, 0, steps) * 8 for steps in range(trail.nbytes // line)]
    assert sorted(visited) == list(range(0, 1 << 14, line))
    assert (visited == sorted(visited)) != shuffled
    walkers = np.array(visited[:3]) // 8
    follow_together(trail, walkers, 5)
    assert (walkers * 8).tolist() == visited[5:8]


@pytest.mark.parametrize("length", [0, 3, 4, 1001])
def test_every_element_is_read(length):
    assert read_all(np.arange(length)) == length * (length - 1) // 2
