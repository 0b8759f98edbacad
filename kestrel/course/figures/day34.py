"""More than one machine."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, YOURS
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, log_scale
from kestrel.lessons.traffic.fleet import Outcome


def deployment() -> Picture:
    alt = "Clients reach a router, which chooses one of two replicas. Both reach one block server."
    d = Drawing(196, "Two cures: send the request to its KV, or bring the KV to the request", alt)
    d.box(2, 66, 70, 44, "clients")
    d.arrow((74, 88), (100, 88))
    d.box(104, 58, 96, 60, "the router\nchooses", FOCUS)
    for y, name in [(8, "replica A"), (98, "replica B")]:
        d.arrow((202, 88), (246, y + 35), colour=FOCUS)
        d.box(250, y, 220, 70, fill=0)
        d.text(360, y + 14, name, size=13)
        d.row(260, y + 28, 84, 32, ["memory", "disk"], OURS, gap=32)
        d.arrow((374, y + 44), (346, y + 44), colour=HIT)
        d.arrow((546, 70 + y / 2.5), (474, y + 44), colour=HIT)
    d.box(550, 58, 128, 60, "the shared tier\nValkey or Redis", OURS, size=13)
    d.legend(104, 188, {"requests": FOCUS, "blocks, on a hit": HIT})
    return d


def fetch_or_compute(fetch: Callable[[float, int], float], compute: float) -> Picture:
    """`fetch` gives the seconds for a bandwidth, in bytes a second, and the blocks in a trip."""
    gigabits = np.geomspace(0.01, 100, 161)
    curves = {n: np.array([fetch(g * 1e9 / 8, n) for g in gigabits]) for n in (1, 45)}
    wins = gigabits[curves[45] < compute]
    finding = f"Fetching wins from about {wins[0]:.2g} Gbit/s" if len(wins) else "Computing wins"
    alt = "The time to fetch falls as the network gets faster. A level line is the time to compute."
    x, y = "the network, Gbit/s", "seconds for 2,048 tokens"
    with Plot(f"{finding} (calculated)", x=x, y=y, alt=alt, height=3) as plot:
        plot.axes.axhline(compute, color=MISS, label="compute them")
        plot.axes.plot(gigabits, curves[1], "--", color=PLAIN, label="fetch, a block in a trip")
        plot.axes.plot(gigabits, curves[45], color=HIT, label="fetch, 45 blocks in a trip")
        log_scale(plot.axes.xaxis)
        log_scale(plot.axes.yaxis)
        plot.axes.set_ylim(0.002, 400)  # one scale for every setting of the sliders
        plot.axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return plot


def fleets(sizes: Sequence[int], outcomes: Mapping[str, Sequence[Outcome]]) -> Picture:
    """The first rule is round robin, and the third is the reader's."""
    turns, _, yours, *_ = (each[-1].hit_ratio for each in outcomes.values())
    title = f"On {sizes[-1]} replicas, round robin hits {turns:.0%} and your rule {yours:.0%}"
    alt = "For each rule, the hit ratio and the busiest replica's work, against the replicas."
    looks = (PLAIN, "o--"), (MISS, "s:"), (YOURS, "o-"), (OURS, "^--"), (HIT, "^-")
    with Plot(f"{title} (simulated)", x="replicas", y="hit ratio", alt=alt, panels=2) as plot:
        hits, balance = plot.panels
        for (name, each), (colour, style) in zip(outcomes.items(), looks, strict=True):
            hits.plot(sizes, [x.hit_ratio for x in each], style, color=colour, label=name)
            balance.plot(sizes, [x.imbalance for x in each], style, color=colour)
        for axis in (hits.xaxis, balance.xaxis, balance.yaxis):
            log_scale(axis, 2)
        hits.set_ylim(bottom=0)
        balance.set_ylabel("the busiest's work, over the mean")
        plot.figure.legend(loc="outside lower center", ncols=3)
    return plot


def step_sizes(steps: Mapping[str, Sequence[int]]) -> Picture:
    """For each arrangement, the tokens in each step of the replica that decodes."""
    together, apart = map(max, steps.values())
    title = f"The stream's largest step falls from {together} tokens to {apart} (counted)"
    alt = "A bar for each step. Without a prefill replica, one step is far larger than the rest."
    with Plot(title, x="step", y="tokens in the step", alt=alt, panels=2, height=2.6) as plot:
        for axes, (name, sizes) in zip(plot.panels, steps.items(), strict=True):
            colours = [OURS if size <= 2 else MISS for size in sizes]
            axes.bar_label(axes.bar(range(1, len(sizes) + 1), sizes, color=colours))
            axes.set(title=name, ylim=(0, 1.15 * together), xticks=range(1, len(sizes) + 1))
    return plot
