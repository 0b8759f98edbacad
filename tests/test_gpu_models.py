"""Part III's NumPy models, which need neither Triton nor a card."""

import math

import numpy as np
import pytest
import torch

from kestrel.lessons.gpu.banks import conflict_degree, padded, plain, swizzled
from kestrel.lessons.gpu.cards import A100, H100, T4
from kestrel.lessons.gpu.occupancy import limits, occupancy
from kestrel.lessons.gpu.sectors import sectors
from kestrel.lessons.gpu.texture import sample, z_order

LANE = np.arange(32)


def test_sectors_depend_on_the_set_of_addresses_and_not_on_their_order():
    assert [sectors(x) for x in (LANE, LANE[::-1], LANE + 1, LANE * 0)] == [4, 4, 5, 1]
    assert sectors(LANE, itemsize=2) == 2


def test_a_stride_conflicts_by_its_common_factor_with_32():
    assert all(conflict_degree(LANE * stride) == math.gcd(stride, 32) for stride in range(1, 99))


@pytest.mark.parametrize(
    ("layout", "turns"), [(plain, [1, 32, 1]), (padded, [1, 1, 2]), (swizzled, [1, 1, 32])]
)
def test_row_column_and_diagonal(layout, turns):
    words = layout(*np.indices((32, 32)))
    assert len(np.unique(words)) == 1024
    assert [conflict_degree(x) for x in (words[3], words[:, 3], words.diagonal())] == turns


@pytest.mark.parametrize(
    ("card", "registers", "shared", "warps", "share"),
    [
        (T4, 64, 0, 4, 1),
        (T4, 65, 0, 4, 7 / 8),
        (T4, 16, 0, 1, 1 / 2),
        (T4, 129, 0, 16, 0),
        (T4, 32, 65537, 4, 0),
        (A100, 33, 0, 8, 3 / 4),
        (A100, 32, 163 << 10, 8, 1 / 8),
        (H100, 168, 0, 4, 3 / 16),
    ],
)
def test_occupancy(card, registers, shared, warps, share):
    assert occupancy(card, registers, shared, warps) == share


def test_no_thread_has_300_registers():
    with pytest.raises(ValueError, match="255 registers"):
        limits(T4, 300, 0, 4)


def test_z_order_numbers_every_pixel_once():
    y, x = np.indices((64, 64))
    assert z_order(x, y)[:2, :4].tolist() == [[0, 1, 4, 5], [2, 3, 6, 7]]
    assert np.array_equal(np.sort(z_order(x, y), None), np.arange(4096))


def test_sampling_is_pytorchs_bilinear_zoom():
    image = np.random.default_rng(0).normal(size=(3, 5))
    found = [[sample(image, (x + 0.5) / 4, (y + 0.5) / 4) for x in range(20)] for y in range(12)]
    zoomed = torch.nn.functional.interpolate(torch.tensor(image)[None, None], None, 4, "bilinear")
    np.testing.assert_allclose(found, zoomed[0, 0], atol=1e-12)
