"""Data layout."""

from collections.abc import Mapping, Sequence

import numpy as np

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, OURS, PLAIN
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, log_scale
from kestrel.course.figures.day02 import counted_and_timed, memory_lines
from kestrel.lessons.locality.layouts import fetched_per_useful_byte
from kestrel.lessons.locality.lines import count_lines

FIELDS = ("x", "y", "z", "vx", "vy", "vz")
SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def layout(name: str, addresses: np.ndarray, wanted: np.ndarray) -> Picture:
    """`addresses` is [particle][field], and `wanted` is those that some loop reads."""
    labels = [""] * addresses.size
    for (particle, field), address in np.ndenumerate(addresses):
        labels[address // 4] = FIELDS[field] + str(particle).translate(SUBSCRIPTS)
    lines = addresses.size // 16
    title = (
        f"{name}: {count_lines(wanted)} of {lines} lines; "
        f"bytes fetched per useful byte: {fetched_per_useful_byte(wanted):.3g}"
    )
    d = Drawing(28 * lines + 30, title, f"Particles' fields in lines of memory. {title}.")
    memory_lines(d, labels, np.isin(4 * np.arange(addresses.size), wanted), 16)
    return d


def by_size(sizes: Sequence[int], ratios: Sequence[float]) -> Picture:
    title = (
        f"SoA is {ratios[-1]:.1f} times as fast at the largest size, and {max(ratios):.1f} at best"
    )
    alt = "SoA's gain against the size of the data, beside a level line at three."
    x, y = "size of the particles", "AoS time / SoA time"
    with Plot(title, x=x, y=y, alt=alt, height=2.9) as plot:
        plot.axes.plot(sizes, ratios, "o-", color=OURS, label="measured")
        plot.axes.axhline(3, color=PLAIN, linestyle="--", label="ratio of bytes (counted)")
        log_scale(plot.axes.xaxis, sizes=True)
        plot.axes.set_ylim(0, 1.2 * max(3, *ratios))
        plot.axes.legend(loc="lower left", ncols=2)
    return plot


def turned_round(lines: Mapping[str, float], nanoseconds: Mapping[str, float]) -> Picture:
    ratio = nanoseconds["SoA"] / nanoseconds["AoS"]
    title = f"For whole particles at random, SoA takes {ratio:.1f} times as long as AoS"
    counted, timed = "lines per particle (counted)", "ns per particle"
    return counted_and_timed(title, lines, counted, nanoseconds, timed, "{:.3g}")


def by_block(
    widths: Sequence[int],
    waste: Mapping[str, Sequence[float]],
    times: Mapping[str, Sequence[float]],
) -> Picture:
    title = "By the count, no width is best for both loops"
    alt = "As blocks widen, the falling loop fetches less, and the random visits fetch more."
    y = "bytes fetched per useful byte"
    with Plot(title, x="particles in a block", y=y, alt=alt, panels=2, height=3.2) as plot:
        left, right = plot.panels
        for name, colour, style in zip(waste, (OURS, FOCUS), ("o-", "s-"), strict=True):
            left.plot(widths, waste[name], style, color=colour, label=name)
            right.plot(widths, np.array(times[name]) / min(times[name]), style, color=colour)
        right.set_ylabel("time / its best time (measured)")
        for axes in plot.panels:
            log_scale(axes.xaxis, 4)
            axes.set_ylim(bottom=0)
            axes.set_xticks(widths[::2])
        plot.figure.legend(loc="outside lower center", ncols=2)
    return plot
