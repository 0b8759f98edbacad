"""All five at once."""

from collections.abc import Mapping
from itertools import pairwise

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, SECOND, YOURS
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, bars
from kestrel.course.display.stepper import stepper
from kestrel.course.figures.part2 import Grid, register_file
from kestrel.course.labs.recorded import recorded


def register_tile(rows: int = 3, width: int = 4, depth: int = 5) -> Picture:
    def frame(top: int, k: int) -> tuple[Picture, str]:
        alt = (
            "A tile of c held in registers, with a piece of a's column and a piece of b's row lit."
        )
        d = Drawing(206, "A tile of sums stays in registers while k runs from end to end", alt)
        c = Grid(d, 20, 26, 2 * rows, 2 * width, 22).draw("c")
        a = Grid(d, 280, 26, 2 * rows, depth, 22).draw("a")
        b = Grid(d, 470, 26, depth, 2 * width, 22).draw("b")
        if top:
            c.shade(0, 0, top, width, HIT, 0.3)
        stored = k == depth  # one more frame, after the loop
        c.shade(
            top, 0, rows, width, *((HIT, 0.3) if stored else (OURS, 0.15 + 0.5 * (k + 1) / depth))
        )
        a.shade(top, 0, rows, depth, SECOND, 0.2)
        b.shade(0, 0, depth, width, SECOND, 0.2)
        if not stored:
            a.shade(top, k, rows, 1, FOCUS, 0.8)
            b.shade(k, 0, 1, width, FOCUS, 0.8)
        d.text(238, 88, "=", size=22)
        d.text(430, 88, "×", size=22)
        d.bracket(470, 470 + 22 * width, 30 + 22 * depth, "a panel")
        d.legend(20, 192, {"in registers": OURS, "loaded now": FOCUS, "stored": HIT})
        said = f"At k = {k}, we load {rows} + {width} numbers for {rows * width} multiply-adds."
        if stored:
            said = f"The loop has ended. Only now are the {rows * width} sums stored in c."
        elif k == depth - 1:
            said += " The sums are complete, and still in registers."
        elif top and not k:
            said += " This tile uses the same panel of b as the last one did."
        return d, said

    return stepper(frame(top, k) for top in (0, rows) for k in range(depth + 1))


def tile_shape(rows: int, vectors: int, registers: int) -> Picture:
    sums, loads = rows * vectors, rows + vectors
    fits = "" if sums + vectors + 1 <= registers else ", but it spills"
    title = f"{loads} loads for {sums} multiply-adds: {loads / sums:.2f} each{fits} (a model)"
    d = Drawing(110, title, "The vector registers that a tile of this shape needs.")
    register_file(d, 6, registers, sums, operands=vectors + 1)
    return d


def packing(depth: int = 4, panels: int = 3) -> Picture:
    alt = "A matrix of three panels. In memory, a panel's rows lie far apart until it is packed."
    d = Drawing(262, "Packing puts the numbers in the order in which the loop reads them", alt)
    colours = OURS, FOCUS, YOURS
    d.text(2, 58, "the matrix b", anchor="start")
    for k in range(depth):
        d.row(220, 22 + 22 * k, 80, 22, [f"k = {k}"] * panels, colours)
    for panel in range(panels):
        d.text(260 + 80 * panel, 10, f"panel {panel}", size=13)
    by_rows = [(k, panel) for k in range(depth) for panel in range(panels)]
    for y, name, order in [
        (150, "in memory", by_rows),
        (222, "packed", sorted(by_rows, key=lambda piece: piece[::-1])),
    ]:
        d.text(2, y + 14, name, anchor="start")
        d.row(88, y, 49, 28, [f"k = {k}" for k, _ in order], [colours[p] for _, p in order])
        stops = [112 + 49 * order.index((k, 0)) for k in range(depth)]
        colour = HIT if name == "packed" else MISS
        for here, there in pairwise(stops):
            hop = (here + 6, y), (here + 6, y - 16), (there - 6, y - 16), (there - 6, y - 2)
            d.arrow(*hop, colour=colour)
    return d


def packing_gain(rates: Mapping[str, float], panel: int) -> Picture:
    """`rates` starts with the product in place, and then packed."""
    return _gain(rates, f"With a panel {panel} wide, packing", "GFLOP/s (measured)")


def recorded_packing() -> Picture:
    rates, machine = recorded("day11_packing")
    return _gain(rates, "In a recorded run, packing", f"GFLOP/s (recorded on {machine})")


def _gain(rates: Mapping[str, float], what: str, axis: str) -> Picture:
    in_place, packed, *_ = rates.values()
    title = f"{what} gives {packed / in_place:.1f}× the speed"
    alt = "Bars of speed for the same product, with its weights in place and packed."
    with Plot(title, x=axis, y="", alt=alt, height=1.9) as plot:
        bars(plot.axes, rates, form="{:.1f}")
    return plot


def pairs(width: int = 4) -> Picture:
    alt = "A panel's weights lie in pairs. load_pairs parts them into an even and an odd vector."
    d = Drawing(176, f"The engine's layout, drawn for a panel {width} wide: w[output, input]", alt)
    labels = [f"w[{n}, {k}]" for n in range(width) for k in range(2)]
    d.text(2, 40, "in memory", anchor="start")
    d.row(88, 26, 62, 28, labels, [OURS, FOCUS] * width)
    d.text(592, 40, "w[0, 2] ...", anchor="start", size=13)
    d.bracket(88, 212, 22, "32 bits, in bf16", above=True)
    for k, (name, colour) in enumerate([("even", OURS), ("odd", FOCUS)]):
        y = 92 + 44 * k
        d.text(2, y + 14, name, anchor="start", mono=True)
        for n in range(width):
            x = 88 + 62 * (2 * n + k)
            d.arrow((x + 31, 56), (x + 31, y - 2), colour=colour)
            d.box(x + 2, y, 58, 28, f"lane {n}", colour, size=13)
    return d


def ladder(rates: Mapping[str, float], blas: float, peak: float) -> Picture:
    speeds, engine = list(rates.values()), rates["the engine's"]
    title = (
        f"From the definition to the engine: {engine / speeds[0]:.0f}× the speed, "
        f"and {engine / blas:.0%} of BLAS's"
    )
    alt = "Bars of speed for each step, then for BLAS, and for the core's peak."
    with Plot(title, x="GFLOP/s on one core (measured)", y="", alt=alt, height=3.6) as plot:
        peers = {"BLAS (NumPy)": blas, "the roof": peak}
        bars(plot.axes, {**rates, **peers}, [OURS] * len(rates) + [PLAIN] * 2, "{:.1f}")
    return plot
