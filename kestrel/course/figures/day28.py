"""Surviving crashes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, bars

FIELDS = {
    "checksum": "xxh3_128 of kv",
    "fingerprint": "as in the file's name",
    "kv": "the block itself",
    "version": "of the format",
}


def aftermath(
    folders: Mapping[str, Mapping[str, int]], after: int, size: int
) -> tuple[Picture, str]:
    """For each way of writing, the files that were left ({name: bytes}) by a kill."""
    title = f"Killed after {after:,} of {size:,} bytes" if after < size else "Not killed"
    d = Drawing(176, title, "The files that two ways of writing left, as bars of their length.")
    said = []
    for row, (way, files) in enumerate(folders.items()):
        y, whole = 6 + 70 * row, files.get("block") == size
        d.text(2, y + 15, way, anchor="start", mono=True, size=13)
        for i, (name, length) in enumerate(files.items()):
            colour = PLAIN if name != "block" else HIT if whole else MISS
            d.text(190, y + 15 + 36 * i, name, anchor="end", mono=True, size=13)
            d.box(200, y + 36 * i, 370, 30, fill=0, dashed=True)
            d.box(200, y + 36 * i, 370 * length / size, 30, colour=colour, fill=0.4)
            d.text(678, y + 15 + 36 * i, f"{length:,} bytes", anchor="end", size=13)
        litter = ", beside a file that nobody will read" if len(files) > 1 else ""
        said.append(f"{way} leaves {'a whole' if whole else 'a torn'} block{litter}.")
    d.line((2, 56), (678, 56), colour=PLAIN)
    d.legend(200, 164, {"whole": HIT, "torn": MISS, "temporary": PLAIN})
    return d, " ".join(said)


def power_cut() -> Picture:
    alt = "Writes go from the process to the page cache, and later to the disk, in any order."
    d = Drawing(190, "A kill loses what the process holds. A power cut loses more", alt)
    for x, name, colour in [(2, "the process", FOCUS), (250, "the page cache", OURS)]:
        d.box(x, 14, 170, 84, name, colour)
    d.box(508, 14, 170, 84, "the disk", HIT)
    for y, first, then in [(40, "1. write", "data: later?"), (80, "2. rename", "name: now")]:
        d.arrow((174, y), (247, y))
        d.text(210, y - 12, first, size=13)
        d.arrow((422, y), (505, y), dashed=y == 40)
        d.text(464, y - 12, then, size=13)
    d.bracket(2, 172, 106, "lost in a kill", MISS)
    d.bracket(2, 420, 146, "lost in a power cut", MISS)
    return d


def prices(seconds: Mapping[str, float]) -> Picture:
    write, synced, checksum = seconds.values()
    title = (
        f"Here fsync makes a write {synced / write:.1f} times as long. "
        f"A checksum adds {checksum / write:.0%}"
    )
    alt = "Bars of the time to write one block, to write and fsync it, and to take its checksum."
    with Plot(title, x="ms for one block (measured)", y="", alt=alt, height=1.9) as plot:
        times = {name: 1000 * s for name, s in seconds.items()}
        bars(plot.axes, times, [PLAIN, MISS, OURS], "{:.3f}")
    return plot


def two_writers() -> Picture:
    alt = "Two writers open one temporary name. The second empties it, and the first renames it."
    d = Drawing(172, "With one temporary name, a writer publishes another's unfinished file", alt)
    steps = [(0, "writes it all"), (1, "opens it"), (1, "writes half"), (0, "renames it")]
    for row, name in enumerate(["process 1", "process 2", "the file"]):
        d.text(2, 20 + 52 * row, name, anchor="start", size=13)
    for i, ((row, action), full) in enumerate(zip(steps, (1, 0, 0.5, 0.5), strict=True)):
        x = 84 + 150 * i
        d.box(x, 4 + 52 * row, 136, 32, action, OURS if row == 0 else FOCUS)
        d.arrow((x + 68, 38 + 52 * row), (x + 68, 105))
        d.box(x, 108, 136, 32, fill=0, dashed=True)
        d.box(x, 108, 136 * full, 32, colour=MISS if i == 3 else PLAIN, fill=0.4)
        d.text(x + 68, 156, "block" if i == 3 else "block.tmp", mono=True, size=13)
    return d


def layout(content: bytes) -> Picture:
    """Read from a real file, so that it cannot drift from the format."""
    length = int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + length])
    order = sorted(header, key=lambda name: header[name]["data_offsets"])
    parts = [("header", 8 + length, "safetensors' JSON")]
    parts += [(name, header[name]["shape"][0], FIELDS[name]) for name in order]
    extra = len(content) - header["kv"]["shape"][0]
    alt = "A block file: a header, a checksum, the fingerprint, the KV and a version."
    d = Drawing(96, f"A block file spends {extra} bytes on being checkable (not to scale)", alt)
    for i, (name, size, meaning) in enumerate(parts):
        label = f"{name}\n{size:,} byte{'s' * (size != 1)}"
        colour = OURS if name == "kv" else PLAIN if name == "header" else FOCUS
        d.box(2 + 135 * i, 6, 135, 54, label, colour)
        d.text(69 + 135 * i, 78, meaning, size=12)
    return d


def soak(rounds: Sequence[Mapping[str, Any]]) -> Picture:
    wrong, answers = (sum(r[name] for r in rounds) for name in ("wrong_answers", "answers"))
    title = f"After {len(rounds)} kills, {wrong} of {answers} answers differed in any bit"
    alt = "One mark for each kill: when it came, and how many blocks the restart then loaded."
    x, y = "the random delay before the kill, ms", "blocks that the\nrestart loaded"
    with Plot(title, x=x, y=y, alt=alt, height=2.6) as plot:
        kinds = [
            (False, "o", OURS, "between writes"),
            (True, "X", MISS, "inside a write"),
        ]
        for torn, marker, colour, label in kinds:
            some = [r for r in rounds if r["killed_mid_write"] == torn]
            delays, loaded = [1000 * r["delay"] for r in some], [r["blocks_loaded"] for r in some]
            named = f"{label} ({len(some)})"
            plot.axes.scatter(delays, loaded, 45, colour, marker=marker, label=named)
        plot.axes.set_ylim(0, 1.15 * max(r["blocks_loaded"] for r in rounds) + 1)
        # Inside the axes, the legend's own marks would look like two more kills.
        plot.axes.legend(
            title="Key: the kill came",
            loc="center left",
            bbox_to_anchor=(1.02, 0.5),
            frameon=True,
            facecolor="none",
        )
    return plot
