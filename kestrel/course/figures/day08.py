"""Tiling."""

import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from kestrel.base.machine import Machine
from kestrel.course.display.drawing import INK, Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, SECOND, YOURS
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, bars, log_scale
from kestrel.course.display.stepper import stepper
from kestrel.course.figures.part2 import Grid, counted_and_timed
from kestrel.course.labs.recorded import recorded
from kestrel.lessons.locality.geometry import Level
from kestrel.lessons.locality.simulator import SimulatedCache
from kestrel.lessons.locality.tracing import Trace


def miss_maps(plain: Trace, tiled: Trace, tile: int, level: Level) -> Picture:
    """Colour each element of a transpose's source by whether reading it missed."""
    n = len(plain.arrays["a"])
    alt = "Two maps of a matrix, plain and in tiles, with the reads that miss coloured."
    missed = []
    for accesses in (plain, tiled):
        misses = accesses.addresses[SimulatedCache(level).access(accesses)]
        missed.append(np.isin(accesses.arrays["a"], misses))
    title = f"Source misses: {missed[0].sum()} plain, {missed[1].sum()} tiled (simulated)"
    d = Drawing(330, title, alt)
    for left, name, size, cells in zip(
        (60, 380), ("plain", f"tiles of {tile}"), (n, tile), missed, strict=True
    ):
        grid = Grid(d, left, 26, n, n, 240 / n).draw(name)
        for row, column in product(range(n), repeat=2):
            grid.shade(row, column, 1, 1, *((MISS, 0.8) if cells[row, column] else (HIT, 0.25)))
        for row, column in product(range(0, n, size), repeat=2):
            grid.shade(row, column, size, size, INK, fill=0)
    d.legend(270, 290, {"miss": MISS, "hit": HIT})
    per_line = level.line // 4
    if tile + math.ceil(tile / per_line) > level.size // level.line:
        why = f"A tile of {tile} needs more lines at once than the cache holds."
    elif tile % per_line:
        why = f"{tile} is not a multiple of {per_line}, so lines cut by an edge come twice."
    else:
        why = f"A tile of {tile} is a whole number of lines wide, and it fits in the cache."
    d.text(340, 316, why)
    return d


def transposes(lines: Mapping[str, float], seconds: Mapping[str, float]) -> Picture:
    plain, tiled = seconds.values()
    return counted_and_timed(
        f"The tiled transpose fetches each line once, and runs at {plain / tiled:.1f}× the speed",
        lines,
        {name: s * 1000 for name, s in seconds.items()},
        units=("L1 misses per element (simulated)", "milliseconds (measured)"),
        forms=("{:.3f}", "{:.0f}"),
    )


def tiles_crossing(n: int = 10, tile: int = 4) -> Picture:
    starts = range(0, n, tile)

    def frame(i0: int, j0: int, k0: int) -> tuple[Picture, str]:
        alt = "Three matrices cut into tiles, with one tile lit in each."
        d = Drawing(236, f"A {n} × {n} product in tiles of {tile}: small products, one by one", alt)
        c, a, b = (Grid(d, 20 + 230 * m, 26, n, n, 18).draw("cab"[m]) for m in range(3))
        for row, column in product(starts, repeat=2):
            if (row, column) < (i0, j0):
                c.shade(row, column, tile, tile, HIT, 0.3)
            for grid in (c, a, b):
                grid.shade(row, column, tile, tile, PLAIN, fill=0)
        for k in range(0, k0, tile):
            a.shade(i0, k, tile, tile, SECOND, 0.3)
            b.shade(k, j0, tile, tile, SECOND, 0.3)
        for grid, row, column in [(c, i0, j0), (a, i0, k0), (b, k0, j0)]:
            grid.shade(row, column, tile, tile, FOCUS, 0.65)
        d.text(225, 116, "+=", size=18)
        d.text(455, 116, "×", size=22)
        d.legend(130, 226, {"in use": FOCUS, "already added in": SECOND, "finished": HIT})
        rows, depth, columns = (min(tile, n - start) for start in (i0, k0, j0))
        said = f"i0 = {i0}, j0 = {j0}, k0 = {k0}: {rows} × {depth} times {depth} × {columns}."
        if min(rows, depth, columns) < tile:
            said += " The edge cuts a tile short."
        return d, said + (" This tile of c is now complete." if k0 == starts[-1] else "")

    return stepper(frame(*corner) for corner in product(starts, repeat=3))


def traffic(curves: Mapping[int, Mapping[int, float]], level: Level) -> Picture:
    """`curves` has, for each size of matrix, the bytes fetched per step at each size of tile."""
    title = "Traffic falls as tiles grow, until one tile no longer fits"
    alt = (
        "Bytes fetched against tile size. One curve falls, then leaps where a tile fills L1. "
        "The other, for a power of two, leaps almost at once."
    )
    with Plot(title, x="tile size", y="bytes fetched per step (simulated)", alt=alt) as plot:
        axes, top = plot.axes, plot.axes.get_xaxis_transform()
        for (low, high), name in [((1 / 3, 1 / 2), "rule A"), ((1, 2), "rule B")]:
            left, right = (math.sqrt(share * level.size / 12) for share in (low, high))
            axes.axvspan(left, right, color=PLAIN, alpha=0.18, linewidth=0)
            axes.text((left + right) / 2, 0.98, name, transform=top, ha="center", va="top")
        axes.axvline(full := math.sqrt(level.size / 4), color=PLAIN, linestyle="--", linewidth=1)
        axes.text(full + 1, 0.98, "one tile fills the cache", transform=top, va="top")
        for (n, curve), colour, mark in zip(curves.items(), (OURS, YOURS), "os", strict=True):
            axes.plot(list(curve), list(curve.values()), f"{mark}-", color=colour, label=f"n = {n}")
        tiles = np.linspace(12, full)
        axes.plot(tiles, 12 / tiles, ":", color=PLAIN, label="predicted: 12 / tile")
        log_scale(axes.yaxis, 2)
        axes.set_ylim(0.1, 9)
        axes.set_xticks(range(16, 129, 16))
        axes.legend(loc="lower right")
    return plot


def speeds(rates: Mapping[int, float], untiled: float, chosen: int, machine: Machine) -> Picture:
    title = f"The tile chosen from L2, {chosen}, gives {rates[chosen] / untiled:.1f}× the speed"
    alt = "Speed against tile size, beside the untiled speed and the tiles that fill each cache."
    with Plot(title, x="tile size", y="GFLOP/s (measured)", alt=alt, height=3.2) as plot:
        axes = plot.axes
        axes.plot(list(rates), list(rates.values()), "o-", label="tiled")
        axes.axhline(untiled, color=MISS, linewidth=1.5, label="not tiled")
        axes.plot(chosen, rates[chosen], "o", color=FOCUS, ms=10, label="tile_for(L2)")
        for cache in machine.caches:
            axes.axvline(full := math.sqrt(cache.size / 4), color=PLAIN, linestyle="--", lw=1)
            top = axes.get_xaxis_transform()
            axes.text(full / 1.04, 0.99, f"fills {cache.name}", transform=top, ha="right", va="top")
        log_scale(axes.xaxis, 2)
        axes.set_ylim(0, 1.25 * max(untiled, *rates.values()))
        plot.figure.legend(loc="outside lower center", ncols=3)
    return plot


def recorded_speeds() -> Picture:
    rates, machine = recorded("day08_tiles")
    gain = max(rates.values()) / rates["one tile"]
    title = f"In a recorded run, the best tile gives {gain:.1f}× the speed of one large tile"
    alt = "Bars of speed for four sizes of tile, and for one tile as large as the matrix."
    with Plot(title, x=f"GFLOP/s (recorded on {machine})", y="", alt=alt, height=2.4) as plot:
        bars(plot.axes, rates, form="{:.1f}")
    return plot


def scratchpad() -> Picture:
    alt = "A scratchpad with five tiles: two being filled from memory, and three in use."
    d = Drawing(170, "With a scratchpad, the program itself moves every tile", alt)
    d.box(2, 20, 90, 130, "main\nmemory", OURS)
    d.box(180, 20, 350, 130, colour=PLAIN, fill=0)
    d.text(355, 8, "scratchpad")
    d.row(196, 34, 70, 46, ["next a", "next b"], SECOND, gap=10)
    d.row(364, 34, 70, 46, ["a", "b"], FOCUS, gap=10)
    d.box(404, 94, 70, 46, "c", FOCUS, size=13)
    d.box(590, 20, 88, 130, "matrix\nunit", PLAIN)
    d.arrow((94, 57), (193, 57), colour=MISS, width=2)
    d.text(136, 44, "copy in", size=13)
    d.arrow((402, 117), (95, 117), colour=MISS, width=2)
    d.text(290, 104, "copy out, when complete", size=13)
    d.arrow((516, 57), (587, 57), colour=HIT, width=2)
    d.arrow((588, 117), (477, 117), colour=HIT, width=2)
    return d
