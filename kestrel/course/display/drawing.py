"""Diagrams: boxes, arrows and words on a sheet 680 units wide, with y running down."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from kestrel.course.display.palette import MONO, PLAIN, SANS
from kestrel.course.display.picture import Picture, svg

WIDTH = 680
INK = "currentColor"


class Drawing(Picture):
    """The title takes the 34 units above y = 0. At size 14, a letter is about 7 units wide."""

    def __init__(self, height: float, title: str, alt: str) -> None:
        super().__init__(alt)
        self.height, self.shapes = height, list[str]()
        self.text(2, -20, title, size=15, bold=True, anchor="start")

    def html(self) -> str:
        body = f'<g transform="translate(0 34)" font-family="{SANS}">{"".join(self.shapes)}</g>'
        return svg(WIDTH, self.height + 34, self.alt, body)

    def text(
        self, x: float, y: float, words: object, *, size: float = 14, colour: str = INK,
        anchor: str = "middle", bold: bool = False, mono: bool = False,
    ) -> None:  # fmt: skip
        """Lines of text, centred on y. `anchor` is "start", "middle" or "end"."""
        lines = str(words).split("\n")
        style = (' font-weight="bold"' if bold else "") + (f' font-family="{MONO}"' if mono else "")
        for i, line in enumerate(lines):
            base = y + size * (0.35 + 1.25 * (i - (len(lines) - 1) / 2))
            self.shapes.append(
                f'<text x="{x:g}" y="{base:g}" font-size="{size:g}" fill="{colour}" '
                f'text-anchor="{anchor}" style="white-space:pre"{style}>{escape(line)}</text>'
            )

    def box(
        self, x: float, y: float, width: float, height: float, label: object = "",
        colour: str = PLAIN, *, fill: float = 0.22, size: float = 14, mono: bool = False,
        dashed: bool = False, heavy: bool = False,
    ) -> None:  # fmt: skip
        """(x, y) is the top left corner. `fill` is the opacity inside: 0 leaves an outline."""
        small = min(width, height) < 14
        self.shapes.append(
            f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" '
            f'rx="{0 if small else 3}" fill="{colour}" fill-opacity="{fill:g}" '
            f"{_stroke(colour, 3 if heavy else 0.6 if small else 1.2, dashed)}/>"
        )
        if label != "":
            self.text(x + width / 2, y + height / 2, label, size=size, mono=mono)

    def row(
        self, x: float, y: float, width: float, height: float, labels: Sequence[object],
        colours: str | Sequence[str] = PLAIN, *, gap: float = 0, size: float = 13,
        fill: float = 0.22, mono: bool = False,
    ) -> None:  # fmt: skip
        """Boxes of one size, side by side."""
        each = [colours] * len(labels) if isinstance(colours, str) else colours
        for i, (label, colour) in enumerate(zip(labels, each, strict=True)):
            left = x + i * (width + gap)
            self.box(left, y, width, height, label, colour, size=size, fill=fill, mono=mono)

    def line(
        self, *points: tuple[float, float], colour: str = INK, width: float = 1.2,
        dashed: bool = False,
    ) -> None:  # fmt: skip
        path = " ".join(f"{x:g},{y:g}" for x, y in points)
        self.shapes.append(
            f'<polyline points="{path}" fill="none" {_stroke(colour, width, dashed)}/>'
        )

    def arrow(
        self, *points: tuple[float, float], colour: str = INK, width: float = 1.4,
        dashed: bool = False,
    ) -> None:  # fmt: skip
        """A line through the points, with its head at the last."""
        self.line(*points, colour=colour, width=width, dashed=dashed)
        (x0, y0), (x, y) = points[-2:]
        back = math.atan2(y0 - y, x0 - x)
        left, right = (
            (x + 7 * math.cos(back + t), y + 7 * math.sin(back + t)) for t in (-0.5, 0.5)
        )
        self.line(left, (x, y), right, colour=colour, width=width)

    def bracket(
        self, left: float, right: float, y: float, label: str, colour: str = INK, *,
        above: bool = False,
    ) -> None:  # fmt: skip
        """Mark a stretch whose edge is at y. The label goes below it, unless `above`."""
        tick = -6 if above else 6
        self.line((left, y), (left, y + tick), (right, y + tick), (right, y), colour=colour)
        self.text((left + right) / 2, y + 3 * tick, label, size=13)

    def legend(self, x: float, y: float, meanings: Mapping[str, str]) -> None:
        """A line of swatches, from {label: colour}."""
        for label, colour in meanings.items():
            self.box(x, y - 7, 14, 14, colour=colour, fill=0.45)
            self.text(x + 20, y, label, size=13, anchor="start")
            x += 44 + 6.2 * len(label)


def _stroke(colour: str, width: float, dashed: bool) -> str:
    dashes = ' stroke-dasharray="5 4"' if dashed else ""
    return f'stroke="{colour}" stroke-width="{width:g}"{dashes}'
