"""More than one device."""

from collections.abc import Mapping, Sequence

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, SECOND, YOURS
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, log_scale

RANKS = (OURS, SECOND, YOURS)


def two_cuts() -> Picture:
    alt = "A product cut by outputs gives pieces to join. Cut by inputs, it gives sums to add."
    d = Drawing(262, "Two ways to share the product y = x W between three processes", alt)
    d.text(2, 6, "By outputs (columns): each has a piece of the answer", anchor="start", size=13)
    d.box(2, 52, 120, 24, "all of x", PLAIN, size=13)
    d.row(170, 22, 40, 84, ["W₀", "W₁", "W₂"], RANKS)
    d.row(338, 52, 40, 24, ["y₀", "y₁", "y₂"], RANKS)
    d.text(480, 64, "nothing to add", anchor="start", size=13)
    d.text(2, 138, "By inputs (rows): each has a term of the answer", anchor="start", size=13)
    d.row(2, 190, 40, 24, ["x₀", "x₁", "x₂"], RANKS)
    for rank, (colour, digit) in enumerate(zip(RANKS, "₀₁₂", strict=True)):
        d.box(170, 160 + 28 * rank, 120, 28, f"W{digit}", colour, size=13)
        d.box(338, 154 + 36 * rank, 120, 24, f"x{digit} W{digit}", colour, size=13)
        d.arrow((461, 166 + 36 * rank), (516, 194 + 8 * rank), colour=FOCUS)
    d.box(520, 190, 120, 24, "y, their sum", PLAIN, size=13)
    for y in (64, 202):
        d.text(146, y, "×", size=18)
        d.text(314, y, "=", size=18)
    return d


def one_layer() -> Picture:
    alt = "Three lanes, one for each process. They meet only at two sums in a layer."
    d = Drawing(216, "In a whole layer, the processes meet twice", alt)
    for rank, colour in enumerate(RANKS):
        y = 34 + 52 * rank
        d.text(2, y + 21, f"rank {rank}", anchor="start", size=13)
        heads = f"query heads {3 * rank}-{3 * rank + 2}\nKV head {rank}"
        for x, width, label in [
            (52, 132, heads),
            (200, 70, "output"),
            (350, 170, f"gate, up and SwiGLU\nunits {512 * rank}-{512 * rank + 511}"),
            (536, 70, "down"),
        ]:
            d.box(x, y, width, 42, label, colour, size=13)
            d.arrow((x + width + 1, y + 21), (x + width + 14, y + 21))
        d.arrow((335, y + 21), (348, y + 21))
    for x in (286, 622):
        d.box(x, 34, 48, 146, "sum", FOCUS)
    d.bracket(52, 270, 28, "attention", above=True)
    d.bracket(350, 606, 28, "MLP", above=True)
    for x, cut in [(118, "outputs"), (235, "inputs"), (435, "outputs"), (571, "inputs")]:
        d.text(x, 198, f"by {cut}", size=13)
    return d


def shares(units: Sequence[Sequence[bool]]) -> Picture:
    d = Drawing(30 * len(units), "The units that each rank computed", "A row of units a rank.")
    for rank, used in enumerate(units):
        d.text(2, 30 * rank + 12, f"rank {rank}", anchor="start", size=13)
        colours = [HIT if x else PLAIN for x in used]
        d.row(60, 30 * rank, 40, 24, range(len(used)), colours, gap=3)
    return d


def ring() -> list[tuple[Picture, str]]:
    """A ring all-reduce among three ranks, carried out on names in place of numbers."""
    held = [[name] * 3 for name in "abc"]  # [rank][stretch]
    frames = [_ring_frame(held, [], "Each rank has its own term, cut into three stretches.")]
    captions = [
        "Each rank sends a different stretch to the next, which adds its own term to it.",
        "Again. Now each stretch is complete on one rank, and each was added in its own order.",
        "The finished stretches go on round the ring, and are copied, not added.",
        "After four hops everyone has the whole sum. Each has sent 4/3 of an array.",
    ]
    for hop, caption in enumerate(captions):
        moves = [((stretch + hop) % 3, stretch) for stretch in range(3)]
        for rank, stretch in moves:
            sent, to = held[rank][stretch], held[(rank + 1) % 3]
            grouped = f"({sent})" if "+" in sent else sent
            to[stretch] = f"{grouped} + {to[stretch]}" if hop < 2 else sent
        frames.append(_ring_frame(held, moves, caption))
    return frames


def _ring_frame(
    held: list[list[str]], moves: list[tuple[int, int]], caption: str
) -> tuple[Picture, str]:
    d = Drawing(222, "A ring all-reduce", caption)
    for rank, stretches in enumerate(held):
        d.text(2, 44 + 62 * rank, f"rank {rank}", anchor="start", size=13)
        colours = [HIT if terms.count("+") == 2 else PLAIN for terms in stretches]
        d.row(70, 26 + 62 * rank, 160, 36, stretches, colours, gap=40, size=15, mono=True)
        d.text(150 + 200 * rank, 10, f"stretch {rank}", size=13)
    for rank, stretch in moves:
        x, y = 150 + 200 * stretch, 64 + 62 * rank
        back = [(x + 82, 168), (x + 102, 168), (x + 102, 44), (x + 83, 44)]
        d.arrow(*(back if rank == 2 else [(x, y), (x, y + 22)]), colour=FOCUS, width=2.5)
    d.legend(70, 208, {"partial": PLAIN, "complete": HIT})
    return d, caption


def leader_and_workers() -> Picture:
    alt = "The leader has the scheduler and caches, and sends one order to each worker."
    d = Drawing(204, "One process decides, and all of them compute", alt)
    d.box(2, 4, 200, 62, "scheduler, pool,\nprefix cache, sampler", PLAIN)
    d.text(400, 20, "the order: token ids, positions, block tables", size=13)
    d.arrow((102, 68), (102, 92))
    for rank, colour in enumerate(RANKS):
        x, name = 2 + 238 * rank, "worker" if rank else "leader"
        d.box(x, 94, 200, 56, f"{name} (rank {rank})\nits weights, its KV", colour)
        d.line((x + 100, 151), (x + 100, 174), colour=FOCUS, width=2.5)
        if rank:
            d.arrow((204, 35), (x + 100, 35), (x + 100, 92))
    d.box(2, 174, 676, 26, "all-reduce, twice a layer", FOCUS, size=13)
    return d


def where_time_goes(alone: float, split: float, exchanging: float, cpus: int) -> Picture:
    verdict = (
        f"{split / alone:.1f} times as long" if split > alone else f"{split / alone:.0%} as long"
    )
    title = f"On {cpus} CPU{'s' * (cpus > 1)}, a token takes {verdict} with three processes"
    alt = "Two bars of time for a token. The split one has a part spent in exchanges."
    with Plot(title, x="ms a token, at the leader (measured)", y="", alt=alt, height=2) as plot:
        names, own = ["one process", "three processes"], [alone * 1e3, (split - exchanging) * 1e3]
        plot.axes.barh(names, own, 0.6, color=OURS, label="everything else")
        label = "in exchanges, waiting included"
        drawn = plot.axes.barh(names, [0, exchanging * 1e3], 0.6, own, color=MISS, label=label)
        plot.axes.bar_label(drawn, [f"{t * 1e3:.0f}" for t in (alone, split)], padding=4)
        plot.axes.invert_yaxis()
        plot.axes.margins(x=0.1)
        plot.axes.grid(False)
        plot.figure.legend(loc="outside lower right", ncols=2)
    return plot


def speed_ups(sizes: Sequence[int], gains: Mapping[str, Sequence[float]], hop: float) -> Picture:
    best = ", ".join(str(sizes[list(g).index(max(g))]) for g in gains.values())
    title = f"At {hop:g} µs a hop, the best numbers of devices for these three models are {best}"
    alt = "Speed against devices for three models. The larger the model, the later its peak."
    with Plot(title, x="devices", y="speed over one device's (modelled)", alt=alt) as plot:
        for name, gain in gains.items():
            plot.axes.plot(sizes, gain, marker="o", label=name)
        plot.axes.axhline(1, color=PLAIN, linestyle="--", linewidth=1)
        log_scale(plot.axes.xaxis, 2)
        plot.axes.set_ylim(0, max(sizes))  # the most that any setting of the slider could gain
        plot.axes.legend(loc="upper left")
    return plot
