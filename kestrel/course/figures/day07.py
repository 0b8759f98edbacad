"""Interchange."""

from collections.abc import Mapping

from kestrel.course.display.drawing import INK, Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, SECOND
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, bars
from kestrel.course.display.stepper import stepper
from kestrel.course.figures.part2 import Grid, counted_and_timed


def product() -> Picture:
    alt = "Three matrices. One element of c is lit, with the row of a and column of b that make it."
    d = Drawing(186, "Each element of c is a row of a times a column of b", alt)
    c = Grid(d, 60, 26, 5, 6, 20).draw("c")
    a = Grid(d, 260, 26, 5, 7, 20).draw("a")
    b = Grid(d, 490, 26, 7, 6, 20).draw("b")
    c.shade(1, 3, 1, 1, FOCUS, 0.8)
    a.shade(1, 0, 1, 7, OURS)
    b.shade(0, 3, 7, 1, OURS)
    a.shade(1, 4, 1, 1, FOCUS, 0.8)
    b.shade(4, 3, 1, 1, FOCUS, 0.8)
    for grid, row, column, names in [(c, 1, 3, "ij"), (a, 1, 4, "ik"), (b, 4, 3, "kj")]:
        d.text(*grid.centre(row, -1.1), names[0], mono=True)
        d.text(*grid.centre(grid.rows + 0.1, column), names[1], mono=True)
    d.text(212, 80, "=", size=22)
    d.text(440, 80, "×", size=22)
    d.text(60, 172, "one step:  c[i, j] += a[i, k] * b[k, j]", anchor="start", mono=True)
    return d


def six_unnamed(seconds: Mapping[str, float], steps: int) -> Picture:
    times = sorted(seconds.values())
    title = f"The same steps in six orders: the slowest takes {times[-1] / times[0]:.0f}× as long"
    alt = "Six unnamed bars of time per step, shortest first."
    with Plot(title, x="nanoseconds per step (measured)", y="", alt=alt, height=2.6) as plot:
        named = {f"order {name}": t / steps * 1e9 for name, t in zip("ABCDEF", times, strict=True)}
        bars(plot.axes, named, form="{:.2f}")
    return plot


def inner_loops(n: int = 8, per_line: int = 4) -> Picture:
    """One run of the innermost loop, for each loop that could be innermost."""

    def frame(now: int) -> tuple[Picture, str]:
        alt = (
            "Three rows of three matrices, showing the lines that each innermost loop has fetched."
        )
        d = Drawing(388, "The innermost loop decides how each matrix is walked (a model)", alt)
        totals = {}
        for top, inner in zip((24, 136, 248), "kji", strict=True):
            steps = [dict.fromkeys("ijk", 1) | {inner: step} for step in range(now + 1)]
            totals[inner] = 0
            for left, name in zip((150, 290, 430), ("c[i, j]", "a[i, k]", "b[k, j]"), strict=True):
                grid = Grid(d, left, top, n, n, 12).draw(name if top == 24 else "", per_line)
                cells = [(step[name[2]], step[name[5]]) for step in steps]
                lines = [(row, column - column % per_line) for row, column in cells]
                for line in dict.fromkeys(lines):
                    grid.shade(*line, 1, per_line, HIT if line in lines[:-1] else MISS)
                grid.shade(*cells[-1], 1, 1, INK, 0.8)
                totals[inner] += len(set(lines))
            d.text(2, top + 48, f"{inner} innermost", anchor="start", bold=True)
            d.text(560, top + 48, f"{totals[inner]} lines", anchor="start", bold=True)
        d.legend(150, 372, {"this step": INK, "line just fetched": MISS, "already here": HIT})
        if now == 0:
            return d, f"A line here holds {per_line} numbers. Each order fetches three lines."
        if now == n - 1:
            counts = ", ".join(f"{total} for {inner}" for inner, total in totals.items())
            return d, f"The arithmetic was the same. Lines fetched: {counts}."
        if now % per_line == 0:
            return d, "The walks along a row reach their second line at last."
        return d, "Only the walks down a column need a new line."

    return stepper(map(frame, range(n)))


def six_named(misses: Mapping[str, float], seconds: Mapping[str, float], steps: int) -> Picture:
    orders = sorted(misses, key=lambda order: "jki".index(order[-1]))
    return counted_and_timed(
        "Orders that share their innermost loop share their misses",
        {order: misses[order] for order in orders},
        {order: seconds[order] / steps * 1e9 for order in orders},
        units=("L1 misses per step (simulated)", "nanoseconds per step (measured)"),
    )


def at_one_size(n: int, misses: Mapping[str, float]) -> Picture:
    worst = max(misses.values())
    title = f"At n = {n}, the worst order misses {worst:.2f} times a step"
    alt = "Bars of simulated misses per step, for three orders."
    with Plot(title, x="L1 misses per step (simulated)", y="", alt=alt, height=1.9) as plot:
        bars(plot.axes, misses, SECOND, "{:.3f}")
        plot.axes.set_xlim(0, 2.3)
    return plot


def dependences() -> Picture:
    alt = (
        "Two grids of twelve steps, numbered by rows and by columns. Arrows run down and to the "
        "left. By rows each goes to a higher number; by columns, to a lower one."
    )
    d = Drawing(
        246, "An arrow runs from the step that writes a value to the step that reads it", alt
    )
    for left, by_rows in [(50, True), (400, False)]:
        grid = Grid(d, left, 30, 3, 4, 60)
        d.text(
            left + 120, 8, "i outside, j inside" if by_rows else "j outside, i inside", bold=True
        )
        for j in range(4):
            d.text(grid.centre(0, j)[0], 32, f"j = {j}", size=12)
        for i in range(3):
            d.text(left + 4, grid.centre(i, 0)[1], f"i = {i + 1}", size=12, anchor="end")
            for j in range(4):
                x, y = grid.centre(i, j)
                d.box(x - 15, y - 15, 30, 30, 1 + (4 * i + j if by_rows else 3 * j + i), PLAIN)
                if i < 2 and j:
                    colour = HIT if by_rows else MISS
                    d.arrow((x - 17, y + 17), (x - 43, y + 43), colour=colour, width=2)
        verdict = "written, then read" if by_rows else "read before it is written"
        d.text(left + 120, 226, f"each value is {verdict}")
    return d
