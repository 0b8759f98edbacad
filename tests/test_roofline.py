import pytest

from kestrel.course.figures.day06 import roofline
from kestrel.lessons.measure.roofline import WIDTHS, Roofline, busy_loop, peak_flops


def test_the_lower_limit_wins():
    roof = Roofline(peak=100e9, bandwidth=20e9)
    assert (roof.ridge, roof.limit(0.5), roof.limit(50)) == (5, 10e9, 100e9)
    assert (roof.seconds(100e9, 10e9), roof.seconds(100e9, 40e9)) == (1, 2)
    assert "sum reaches 50% of its limit" in roofline(roof, {"sum": (0.5, 5e9)}).alt


@pytest.mark.parametrize("width", WIDTHS)
def test_the_busy_loop_does_every_step_in_every_lane(width):
    lanes = [0.5 + lane for lane in range(width)]
    for steps in range(4):
        assert busy_loop(width)(0.5, steps) == sum(lanes)
        lanes = [x * 0.5 + 0.5 for x in lanes]


def test_no_threads_is_refused():
    with pytest.raises(ValueError, match="1 or more"):
        peak_flops(0)
