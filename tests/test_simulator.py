from collections import OrderedDict

import numba
import numpy as np
import pytest

from kestrel.lessons.locality import tracing
from kestrel.lessons.locality.geometry import L1, TLB, Level, tlb_of
from kestrel.lessons.locality.lines import addresses_of, count_lines
from kestrel.lessons.locality.simulator import CHUNK, SimulatedCache, simulate
from kestrel.lessons.locality.tracing import trace
from kestrel.lessons.profiling.cachegrind import cachegrind, why_no_cachegrind


def lru_misses(lines, sets, ways):
    held, missed = [OrderedDict() for _ in range(sets)], []
    for line in lines:
        home = held[line % sets]
        missed.append(home.pop(line, True))
        home[line] = False
        if len(home) > ways:
            home.popitem(last=False)
    return np.array(missed)


def test_addresses_follow_the_strides():
    a = np.zeros((3, 4), np.float32)
    assert addresses_of(a[::-2, 1::2], 100).tolist() == [[100, 108], [68, 76]]
    assert count_lines(np.array([0, 8, 60]), itemsize=4) == 1
    assert count_lines(np.array([62]), itemsize=4) == 2
    assert count_lines(np.array([63]), itemsize=130) == 4


def test_rows_against_columns():
    places = addresses_of(np.empty((1024, 1024), np.float32))
    rows, columns = (simulate(walk, tlb=TLB) for walk in (places, places.T))
    assert [rows[name].misses for name in rows] == [65_536, 65_536, 1024]
    assert [columns[name].misses for name in columns] == [1 << 20] * 3
    assert (rows["L2"].accesses, rows["L1"].bytes_fetched) == (65_536, 4 << 20)
    assert simulate(places.T, [], tlb=tlb_of(page=2 << 20))["TLB"].misses == 2


@pytest.mark.parametrize(("sets", "ways"), [(1, 1), (8, 1), (1, 8), (4, 4), (3, 5)])
def test_misses_and_their_kinds_equal_a_plain_models(sets, ways):
    addresses = np.random.default_rng(0).integers(0, 64 * 30, CHUNK + 500) + (1 << 46)
    lines, level = (addresses // 64).tolist(), Level("c", 64 * sets * ways, ways)
    missed, twin_missed = lru_misses(lines, sets, ways), lru_misses(lines, 1, sets * ways)
    assert np.array_equal(SimulatedCache(level).access(addresses), missed)
    found = simulate(addresses, [level], classify=True)["c"]
    assert (found.compulsory, found.conflict) == (30, (missed & ~twin_missed).sum())
    assert found.compulsory + found.capacity + found.conflict == found.misses == missed.sum()


def test_chunks_lists_and_ranges_count_as_one_array_does():
    whole = np.tile(np.arange(0, 1 << 16, 32), 2)
    right = simulate(whole, classify=True)
    forms = [whole.tolist(), np.array_split(whole, 7), iter(whole.reshape(8, -1).astype(np.uint32))]
    for form in [*forms, [range(0, 1 << 16, 32)] * 2]:
        assert simulate(form, classify=True) == right
    assert str(right["L1"]).endswith("(50.0%): 1,024 compulsory, 1,024 capacity, 0 conflict")
    assert simulate([])["L1"].miss_rate == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: simulate(np.ones(3)), "addresses_of"),
        (lambda: simulate("64"), "whole numbers"),
        (lambda: simulate([0, -4]), "negative"),
        (lambda: simulate([0], [L1, L1]), "name of its own"),
        (lambda: Level("c", 1000, 2), "multiple of ways"),
        (lambda: Level("c", 96, 2, 48), "power of two"),
        (lambda: Level("c", 1024, 0), "above 0"),
        (lambda: Level("c", 1 << 40, 8), "at most"),
        (lambda: trace(lambda n: n, 3), "nothing to watch"),
    ],
)
def test_bad_input_is_told_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@numba.njit
def corner(a):
    return a[-1][-1]


@numba.njit
def transpose(source, target, n):
    for i in numba.prange(n):
        for j in range(source.shape[1]):
            target[j, i] = source[i, j]
    return corner(target)


def test_a_traced_numba_loop_runs_and_is_recorded_in_order():
    source, target = np.arange(4.0).reshape(2, 2), np.zeros((2, 2))
    found = trace(transpose, source, target, n=2)
    assert found.addresses.tolist() == [0, 4096, 8, 4112, 16, 4104, 24, 4120, 4120]
    assert np.array_equal(target, source.T) and found.result == 3
    assert simulate(found)["L1"].misses == 2


def test_views_records_and_whole_rows_are_watched():
    def rows(a, tail):
        a[0] += tail
        return a.T[1].sum() + a[[1], [0]]

    a = np.ones((2, 2), np.float32)
    found = trace(rows, a, a[1])
    assert found.addresses.tolist() == [0, 4, 8, 12, 0, 4, 4, 12, 8]
    assert a.tolist() == [[2, 2], [1, 1]] and found.result == 4

    def records(p):
        p[1].x += p["v"][0]
        p[0]["x"] = p[1]["v"]

    p = np.ones(2, [("x", "f4"), ("v", "f4")])
    assert trace(records, p).addresses.tolist() == [8, 4, 8, 12, 0]
    assert p["x"].tolist() == [1, 2]


def test_an_endless_loop_is_stopped(monkeypatch):
    def forever(a):
        while a[0] == 0:
            pass

    monkeypatch.setattr(tracing, "MAX_ACCESSES", 100)
    with pytest.raises(ValueError, match="may make 100 accesses"):
        trace(forever, np.zeros(1))


N = 1 << 18
i, j, k = np.ogrid[:64, :64, :64]
WALKS = {  # the body of a C function over `volatile int a[]`, and the indices that it touches
    "rows": ("FOR(t, 2) FOR(i, 1 << 18) s += a[i];", np.tile(np.arange(N), 2)),
    "columns": ("FOR(j, 512) FOR(i, 512) s += a[512 * i + j];", np.arange(N).reshape(512, 512).T),
    "padded": (
        "FOR(j, 400) FOR(i, 400) s += a[400 * i + j];",
        np.arange(160_000).reshape(400, 400).T,
    ),
    "scattered": (
        "FOR(i, 1 << 18) a[i * i % 500009] = 1;",
        np.arange(N) ** 2 % 500_009,
    ),
    "product": (
        "FOR(i, 64) FOR(j, 64) FOR(k, 64) { s += a[128 * i + k]; s += a[8192 + 128 * k + j]; }",
        np.stack(np.broadcast_arrays(128 * i + k, 8192 + 128 * k + j), axis=-1),
    ),
}


@pytest.mark.skipif(bool(why_no_cachegrind()), reason=why_no_cachegrind())
@pytest.mark.parametrize("name", WALKS)
@pytest.mark.parametrize(
    "levels", [(L1, Level("L2", 1 << 20, 16)), (Level("L1", 8192, 2), Level("L2", 1 << 17, 4))]
)
def test_counts_are_within_two_per_cent_of_cachegrinds(name, levels):
    body, indices = WALKS[name]
    source = f"""
#define FOR(i, n) for (long i = 0; i < (n); i++)
volatile int a[1 << 19] __attribute__((aligned(4096)));
int walk(void) {{ int s = 0; {body} return s; }}  /* valgrind drops a read that is not used */
int main(void) {{ return walk(); }}
"""
    theirs, ours = cachegrind(source, *levels)["walk"], simulate(4 * indices, levels)
    assert ours["L1"].accesses == pytest.approx(theirs["Dr"] + theirs["Dw"], rel=0.02)
    assert ours["L1"].misses == pytest.approx(theirs["D1mr"] + theirs["D1mw"], rel=0.02)
    assert ours["L2"].misses == pytest.approx(theirs["DLmr"] + theirs["DLmw"], rel=0.02)
