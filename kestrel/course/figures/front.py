"""The picture on the front page."""

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import HIT, PLAIN

# Each scale: what is kept, what that spares, its day, and a grid with the kept cells marked.
SCALES = (
    ("A cache line", "a trip to memory", "day 2", ("........", "########", "........", "........")),
    ("A tile", "rereading a matrix", "day 8", ("........", "..###...", "..###...", "..###...")),
    ("Shared memory", "a GPU's long wait", "day 13", ("##..##..", "##..##..", "." * 8, "." * 8)),
    ("A KV block", "redoing each token", "day 20", ("##....##", "....##..", "..##....", "." * 8)),
    ("A prefix", "rereading a prompt", "day 24", ("#####...", "#####..", "#####.", "#####...")),
    ("A file on disk", "starting from cold", "day 27", ("#####", "#####", "#####", "#####")),
)


def six_scales() -> Drawing:
    d = Drawing(
        292,
        "One idea at six scales: keep what you will need again close by",
        "Six grids, each with the part worth keeping in green: a cache line, a tile, shared "
        "memory, a KV block, a prefix, and a file on disk.",
    )
    for i, (kept, spares, day, rows) in enumerate(SCALES):
        x, y = 2 + i % 3 * 228, 4 + i // 3 * 146
        d.box(x, y, 220, 138, fill=0.05)
        for r, row in enumerate(rows):
            for c, cell in enumerate(row):
                colour, fill = (HIT, 0.75) if cell == "#" else (PLAIN, 0.18)
                d.box(x + 14 + c * 24.3, y + 12 + r * 17, 21, 13.5, colour=colour, fill=fill)
        d.text(x + 14, y + 98, kept, size=16, bold=True, anchor="start")
        d.text(x + 206, y + 98, day, size=13, anchor="end")
        d.text(x + 14, y + 120, f"spares {spares}", anchor="start")
    return d
