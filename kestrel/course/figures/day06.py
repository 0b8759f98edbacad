"""Find the bottleneck."""

from collections.abc import Mapping
from itertools import cycle

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, SECOND, SERIES
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, bars, log_scale
from kestrel.course.figures.day02 import counted_and_timed
from kestrel.lessons.measure.roofline import Roofline


def roofline(
    roof: Roofline, points: Mapping[str, tuple[float, float]] | None = None, title: str = ""
) -> Picture:
    """`points` maps a name to (FLOP per byte, FLOP per second). Each is drawn under its limit."""
    points = points or {}
    title = title or f"Below {roof.ridge:.1f} FLOP per byte, memory sets the limit"
    alt = "A roof that slopes up, then runs flat. " + " ".join(
        f"{name} reaches {rate / roof.limit(x):.0%} of its limit."
        for name, (x, rate) in points.items()
    )
    intensities = [roof.ridge / 8, roof.ridge * 8, *(x for x, _ in points.values())]
    corners = [min(intensities) / 2, roof.ridge, max(intensities) * 2]
    x, y = "arithmetic intensity, FLOP per byte", "GFLOP/s (measured)"
    with Plot(title, x=x, y=y, alt=alt, height=3.7) as plot:
        axes = plot.axes
        axes.plot(corners, [roof.limit(x) / 1e9 for x in corners], color=PLAIN, linewidth=2.5)
        for (name, (at, rate)), colour, marker in zip(
            points.items(), cycle(SERIES), cycle("osD^vPX"), strict=False
        ):
            axes.plot([at, at], [rate / 1e9, roof.limit(at) / 1e9], ":", color=colour, linewidth=1)
            axes.plot(at, rate / 1e9, marker, color=colour, markersize=7, label=name)
        log_scale(axes.xaxis)
        log_scale(axes.yaxis)
        axes.set_xlim(corners[0], corners[-1])
        axes.set_ylim(top=max(roof.peak * 2.2e-9, axes.get_ylim()[1]))
        cores = "1 thread" if roof.threads == 1 else f"{roof.threads} threads"
        peak = f"arithmetic: {roof.peak / 1e9:.0f} GFLOP/s, {cores}"
        memory = f"memory: {roof.bandwidth / 1e9:.0f} GB/s"
        middle = roof.ridge / 2.5
        axes.text(corners[-1], roof.peak * 1.2e-9, peak, ha="right", va="bottom")
        axes.text(middle, roof.limit(middle) * 1.15e-9, memory, ha="right", va="bottom")
        if points:
            plot.figure.legend(loc="outside right center", handletextpad=0.2)
    return plot


def two_blurs() -> Picture:
    alt = "Left, a 3 by 3 square of pixels, all read. Right, a window that slides along a row."
    d = Drawing(176, "Add up each square afresh, or keep a running total", alt)
    for i in range(5):
        colours = [FOCUS if 1 <= i <= 3 and 2 <= j <= 4 else PLAIN for j in range(8)]
        d.row(20, 2 + 24 * i, 28, 24, [""] * 8, colours, fill=0.3)
    d.text(132, 150, "direct: read the whole square\nfor every pixel", size=13)
    d.row(330, 34, 42, 30, [3, 1, 4, 1, 5, 9, 2, 6], [PLAIN, MISS, FOCUS, FOCUS, HIT, *[PLAIN] * 3])
    d.bracket(372, 498, 30, "1 + 4 + 1 = 6", above=True)
    d.bracket(414, 540, 68, "6 − 1 + 5 = 10")
    d.text(
        498,
        150,
        "sliding: one leaves and one enters;\nalong the rows, then down the columns",
        size=13,
    )
    return d


def hit_rates(rates: Mapping[str, float], seconds: Mapping[str, float]) -> Picture:
    best = max(rates, key=rates.__getitem__)
    ratio = seconds[best] / min(s for name, s in seconds.items() if name != best)
    title = f"The blur with the higher hit rate takes {ratio:.1f} times as long"
    percent = {name: 100 * rate for name, rate in rates.items()}
    times = {name: 1e3 * s for name, s in seconds.items()}
    return counted_and_timed(
        title, percent, "hit rate (simulated)", times, "milliseconds", "{:.1f}%"
    )


def profile(shares: Mapping[str, float]) -> Picture:
    top = dict(list(shares.items())[:3])
    name, share = next(iter(top.items()))
    title = f"{share:.0%} of perf's samples fell in the function “{name}”"
    with Plot(title, x="% of samples (measured)", y="", alt=f"{title}.", height=1.9) as plot:
        bars(plot.axes, {name: 100 * share for name, share in top.items()}, OURS)
    return plot


def steps(seconds: Mapping[str, float], floor: float) -> Picture:
    first, *_, last = seconds.values()
    title = f"The same image, {first / last:.0f} times sooner"
    alt = "Time for one image after each step of tuning, and the least that one thread could take."
    times = {name: 1e3 * s for name, s in seconds.items()} | {"roofline, one thread": 1e3 * floor}
    with Plot(title, x="milliseconds an image (measured)", y="", alt=alt, height=2.6) as plot:
        bars(plot.axes, times, [OURS] * len(seconds) + [PLAIN], "{:.1f}")
    return plot


def game_loops() -> Picture:
    alt = "A map, three times: walked along its rows, down its columns, and at a few towns."
    d = Drawing(196, "The three loops of one turn, on a small map", alt)
    towns = [(0, 4), (2, 1), (4, 5), (5, 2)]
    for x, story in [
        (50, "rain: every cell, along the rows\nHEIGHT and WATER"),
        (274, "wind: every cell, down the columns\nWATER and HEAT"),
        (498, "trade: only the towns, many times\nFOOD and GOLD"),
    ]:
        for i in range(6):
            last = [FOCUS if (i, j) in towns else PLAIN for j in range(6)]
            d.row(x, 4 + 22 * i, 22, 22, [""] * 6, last if x == 498 else SECOND)
        d.text(x + 66, 164, story, size=13)
    for k in range(6):
        d.arrow((58, 15 + 22 * k), (174, 15 + 22 * k))
        d.arrow((285 + 22 * k, 12), (285 + 22 * k, 128))
    return d
