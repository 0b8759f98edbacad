"""What the figures of days 7 to 11 share: matrices, registers, and a count beside a timing."""

from collections.abc import Mapping
from dataclasses import dataclass

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, MISS, OURS, PLAIN, SECOND
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, bars


@dataclass(frozen=True)
class Grid:
    """A matrix on a drawing, with its top left corner at (x, y)."""

    sheet: Drawing
    x: float
    y: float
    rows: int
    columns: int
    cell: float

    def draw(self, name: str = "", every: int = 1) -> "Grid":
        """Rule it, with an upright line at each `every` columns, and write its name above."""
        right, bottom = self.x + self.columns * self.cell, self.y + self.rows * self.cell
        for row in range(1, self.rows):
            y = self.y + row * self.cell
            self.sheet.line((self.x, y), (right, y), colour=PLAIN, width=0.4)
        for column in range(every, self.columns, every):
            x = self.x + column * self.cell
            self.sheet.line((x, self.y), (x, bottom), colour=PLAIN, width=0.4)
        self.shade(0, 0, self.rows, self.columns, PLAIN, fill=0)
        if name:
            self.sheet.text((self.x + right) / 2, self.y - 12, name)
        return self

    def shade(
        self, row: int, column: int, rows: int, columns: int, colour: str, fill: float = 0.45
    ) -> None:
        """Colour a block, cut short at the matrix's edges."""
        width, height = min(columns, self.columns - column), min(rows, self.rows - row)
        x, y = self.x + column * self.cell, self.y + row * self.cell
        self.sheet.box(x, y, width * self.cell, height * self.cell, colour=colour, fill=fill)

    def centre(self, row: float, column: float) -> tuple[float, float]:
        return self.x + (column + 0.5) * self.cell, self.y + (row + 0.5) * self.cell


def counted_and_timed(
    title: str, counted: Mapping[str, float], timed: Mapping[str, float], *,
    units: tuple[str, str], forms: tuple[str, str] = ("{:,.2f}", "{:,.2f}"),
) -> Picture:  # fmt: skip
    """The same rows of bars twice: a count on the left, and a timing on the right."""
    alt = f"Bars for {', '.join(counted)}. On the left, {units[0]}; on the right, {units[1]}."
    with Plot(title, x="", y="", alt=alt, panels=2, height=1.1 + 0.32 * len(counted)) as plot:
        rows = counted, {name: timed[name] for name in counted}
        for side, axes in enumerate(plot.panels):
            bars(axes, rows[side], (SECOND, OURS)[side], forms[side])
            axes.set_xlabel(units[side])
            axes.margins(x=0.22)
        plot.panels[1].set_yticklabels([])
    return plot


def sweep(title: str, spills: Mapping[int, int], rates: Mapping[int, float], x: str) -> Picture:
    """Spills and speed, against a setting that doubles from each value to the next."""
    alt = f"Against {x}: on the left, spills start from none; on the right, the speed."
    with Plot(title, x=x, y="spills in the loop (counted)", alt=alt, panels=2, height=3) as plot:
        left, right = plot.panels
        names = [str(setting) for setting in spills]
        left.bar_label(left.bar(names, list(spills.values()), color=MISS, width=0.6), padding=2)
        left.margins(y=0.12)
        right.plot(names, list(rates.values()), "o-", color=OURS)
        right.set(ylabel="GFLOP/s (measured)", ylim=(0, 1.12 * max(rates.values())))
    return plot


def register_file(sheet: Drawing, y: float, registers: int, sums: int, operands: int) -> None:
    """A row of registers, and below it whatever does not fit. It takes 110 units of height."""
    kept = min(sums, registers - operands)
    colours = [OURS] * kept + [FOCUS] * operands
    colours += [PLAIN] * (registers - len(colours))
    pitch = 580 / registers
    sheet.text(2, y + 13, f"{registers} registers", anchor="start", size=13)
    sheet.row(96, y, pitch - 3, 26, [""] * registers, colours, gap=3, fill=0.45)
    sheet.text(2, y + 51, "in memory", anchor="start", size=13)
    if spilt := sums - kept:
        pitch = min(pitch, 580 / spilt)
        sheet.row(96, y + 38, pitch - 3, 26, [""] * spilt, MISS, gap=3, fill=0.45)
    else:
        sheet.text(96, y + 51, "nothing", anchor="start", size=13, colour=PLAIN)
    meanings = {"a sum": OURS, "numbers just loaded": FOCUS, "free": PLAIN, "a spilt sum": MISS}
    sheet.legend(96, y + 88, meanings)
