"""Fusion and distribution."""

from collections.abc import Mapping

import numpy as np

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, SECOND
from kestrel.course.display.picture import Picture
from kestrel.course.display.stepper import stepper
from kestrel.course.figures.part2 import counted_and_timed, sweep
from kestrel.lessons.loops.bf16 import from_bf16, to_bf16

UNITS = "bytes fetched per element (counted)", "nanoseconds per element (measured)"


def passes(fetched: Mapping[str, float], nanoseconds: Mapping[str, float]) -> Picture:
    slow, fast = nanoseconds.values()
    title = f"The same arithmetic, a third of the traffic, and {slow / fast:.1f}× the speed"
    return counted_and_timed(title, fetched, nanoseconds, units=UNITS, forms=("{:.0f}", "{:.2f}"))


def by_rows(rows: int = 3) -> Picture:
    """The three stages of a norm, in two orders, with a cache that has room for one row."""
    stages = "add", "measure", "scale"
    cells = [(row, stage) for row in range(rows) for stage in range(len(stages))]
    orders = {"a stage at a time": sorted(cells, key=lambda c: c[::-1]), "a row at a time": cells}

    def frame(now: int) -> tuple[Picture, str]:
        alt = "Two tables of rows against stages, filled in by columns and by rows."
        d = Drawing(
            204, "The same nine jobs in two orders, if the cache holds one row (a model)", alt
        )
        said = []
        for left, (name, order) in zip((56, 410), orders.items(), strict=True):
            done = order[: now + 1]
            missed = [i == 0 or done[i - 1][0] != row for i, (row, _) in enumerate(done)]
            d.text(left + 126, 8, f"{name}: {sum(missed)} fetched", bold=True)
            for row, stage in cells:
                x, y = left + 86 * stage, 46 + 42 * row
                if (row, stage) in done:
                    turn = done.index((row, stage))
                    colour = MISS if missed[turn] else HIT
                    d.box(x, y, 80, 36, turn + 1, colour, fill=0.4, heavy=turn == now)
                else:
                    d.box(x, y, 80, 36, colour=PLAIN, fill=0)
            for stage, label in enumerate(stages):
                d.text(left + 40 + 86 * stage, 34, label, size=13)
            for row in range(rows):
                d.text(left - 8, 64 + 42 * row, f"row {row}", size=13, anchor="end")
            state = "must be fetched" if missed[-1] else "is still in the cache"
            said.append(f"row {done[-1][0]} {state}")
        d.legend(210, 190, {"fetched": MISS, "still in the cache": HIT})
        return d, f"Job {now + 1}. On the left, {said[0]}. On the right, {said[1]}."

    return stepper(map(frame, range(len(cells))))


def two_kernels(fetched: Mapping[str, float], nanoseconds: Mapping[str, float]) -> Picture:
    times = list(nanoseconds.values())
    title = (
        f"Fused, RMSNorm has {times[0] / times[1]:.1f}× NumPy's speed, "
        f"and SwiGLU {times[2] / times[3]:.1f}×"
    )
    return counted_and_timed(title, fetched, nanoseconds, units=UNITS, forms=("{:.0f}", "{:.2f}"))


def bits(value: float = np.pi) -> Picture:
    number = np.array([value], np.float32)
    half = to_bf16(number)
    alt = "The 32 bits of a float32 above the 16 of a bf16, which has the same sign and exponent."
    d = Drawing(150, "A bf16 is the top half of a float32: the same range, and fewer digits", alt)
    colours = [PLAIN, *[FOCUS] * 8, *[OURS] * 7, *[SECOND] * 16]
    d.row(70, 32, 19, 28, f"{number.view(np.uint32)[0]:032b}", colours, mono=True)
    d.row(70, 104, 19, 28, f"{half[0]:016b}", colours[:16], mono=True)
    d.text(2, 46, "float32", anchor="start")
    d.text(2, 118, "bf16", anchor="start")
    d.text(79, 10, "sign", size=13)
    d.bracket(91, 239, 28, "exponent: 8 bits", above=True)
    d.bracket(243, 676, 28, "fraction: 23 bits", above=True)
    d.text(676, 76, f"= {number[0]:.7f}", anchor="end")
    d.arrow((222, 64), (222, 100))
    d.text(232, 82, "round", size=13, anchor="start")
    d.text(386, 118, f"= {from_bf16(half)[0]:.7g}", anchor="start")
    return d


def fusion_sweep(spills: Mapping[int, int], rates: Mapping[int, float]) -> Picture:
    best, most = max(rates, key=lambda fused: rates[fused]), max(rates)
    title = (
        f"The best is {best} loops to a pass, at {rates[best] / rates[most]:.1f}× "
        f"the speed of fusing all {most}"
    )
    return sweep(title, spills, rates, "loops fused in each pass")
