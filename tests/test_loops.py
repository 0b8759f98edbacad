"""Part II's loops give the right answers, and its counters count what the loops really do."""

import numpy as np
import pytest

from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.simulator import simulate
from kestrel.lessons.locality.tracing import trace
from kestrel.lessons.loops.arrays import aligned, noise
from kestrel.lessons.loops.interchange import ORDERS, misses_per_step, product_in, turn_addresses
from kestrel.lessons.loops.tiling import product_addresses, tile_for, tiled_product, tiled_transpose


def test_arrays_start_on_a_line_and_are_seeded():
    assert {aligned(n, 3, dtype=np.uint16).ctypes.data % 64 for n in range(1, 20)} == {0}
    assert np.array_equal(noise(5, 7), noise(5, 7))
    assert not np.array_equal(noise(5, 7), noise(5, 7, seed=1))


@pytest.mark.parametrize("order", ORDERS)
def test_each_order_is_the_product_and_touches_what_its_model_says(order):
    a, b, c = noise(3, 5), noise(5, 4), aligned(3, 4)
    product_in(order).py_func(a, b, c)
    np.testing.assert_allclose(c, a @ b, atol=1e-6)

    real = trace(product_in(order), *aligned(3, 4, 4))
    elements = np.concatenate([places.ravel() for places in real.arrays.values()])
    modelled = np.array([turn_addresses(order, 4, turn) for turn in range(4)]).ravel()
    assert np.array_equal(real.addresses, elements[modelled // 4])


def test_a_column_misses_only_when_it_cannot_stay():
    level = Level("L1", 2048, ways=32)
    assert misses_per_step("ijk", 16, level) < 0.01
    assert misses_per_step("ijk", 48, level) == pytest.approx(1 + 1 / 16, abs=0.01)


@pytest.mark.parametrize("tile", [1, 3, 8, 100])
def test_tiles_stop_at_ragged_edges(tile):
    a, b, c, flipped = noise(7, 19), noise(19, 10), aligned(7, 10), aligned(19, 7)
    tiled_product(a, b, c, tile)
    tiled_transpose(a, flipped, tile)
    np.testing.assert_allclose(c, a @ b, atol=1e-5)
    assert np.array_equal(flipped, a.T)


@pytest.mark.parametrize("tile", [8, 16, 24])
def test_the_tiled_addresses_miss_as_the_traced_loop_does(tile):
    levels = [Level("L1", 2048, ways=4)]
    real = simulate(trace(tiled_product, *aligned(3, 32, 32), tile), levels)
    assert simulate(product_addresses(32, tile), levels)["L1"].misses == real["L1"].misses


def test_a_tile_takes_half_of_its_cache():
    assert [tile_for(size << 10) for size in (1, 32, 48, 512)] == [16, 64, 64, 256]


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="An order is one of"):
        product_in("iik")
    with pytest.raises(ValueError, match="at least 1"):
        tiled_product(*aligned(3, 2, 2), 0)
    with pytest.raises(ValueError, match="multiple of 16"):
        next(product_addresses(20, 4))
