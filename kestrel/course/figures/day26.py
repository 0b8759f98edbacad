"""Eviction."""

from collections.abc import Mapping, Sequence

from kestrel.cache.eviction import LRU
from kestrel.cache.prefix import PrefixCache
from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, SECOND, YOURS
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, bars, log_scale
from kestrel.engine.request import Request

COLOURS = {"lru": SECOND, "fifo": YOURS, "lfu": FOCUS, "kestrel": OURS, "belady": PLAIN}


class Film(LRU):
    """LRU, which draws the engine's cache whenever the engine tells it of an eviction."""

    def __init__(self, names: str) -> None:
        super().__init__()
        self.names, self.frames = names, list[tuple[Picture, str]]()
        self.places: dict[bytes, tuple[str, int]] = {}  # each block's document, and depth in it
        self.ranks: dict[bytes, float] = {}

    def arrives(self, name: str, request: Request, cache: PrefixCache) -> None:
        self.cache, self.name, chain = cache, name, cache.reusable(request)
        self.request = request
        self.places |= {fingerprint: (name, depth) for depth, fingerprint in enumerate(chain)}
        hits = [entry.fingerprint for entry in cache.lookup(request)]
        self.missed = chain[len(hits) :]
        found = f"{len(hits)} of its {len(chain)} blocks are cached"
        fate = f"{found}, and are pinned while it runs." if hits else f"{found}."
        self._add(f"A question about {name} arrives. {fate}", dict.fromkeys(hits, HIT))

    def rank(self, fingerprint: bytes) -> float:
        self.ranks[fingerprint] = super().rank(fingerprint)
        return self.ranks[fingerprint]

    def evicted(self, fingerprint: bytes) -> None:
        name, depth = self.places[fingerprint]
        age = self.clock - self.ranks[fingerprint]
        needs = self.cache.pool.blocks_for(len(self.request.tokens))
        self._add(
            f"{self.name} needs {needs} blocks and has {len(self.request.block_table)}. None is "
            f"free. The oldest leaf is {name}{depth + 1}, unused for {age:g} accesses, and goes.",
            {fingerprint: MISS},
        )

    def ended(self) -> None:
        used = {f: HIT for f, (name, _) in self.places.items() if name == self.name}
        self._add(
            f"The request ends, having computed {len(self.missed)} of {self.name}'s blocks. "
            f"All {len(used)} are ranked, tail first, and every other block ages by as much.",
            used | dict.fromkeys(self.missed, FOCUS),
        )

    def _add(self, caption: str, marked: Mapping[bytes, str]) -> None:
        d = Drawing(262, f"The cache after {self.clock} accesses", caption)
        for column, name in enumerate(self.names):
            d.text(110 + 150 * column, 8, f"document {name}", bold=name == self.name, size=13)
        for fingerprint, (name, depth) in self.places.items():
            x, y = 50 + 150 * self.names.index(name), 24 + 48 * depth
            if fingerprint in self.cache.tree.entries or fingerprint in marked:
                label = f"{name}{depth + 1}: age {self.clock - self.ranks[fingerprint]:g}"
                colour = marked.get(fingerprint, OURS)
                d.box(x, y, 120, 34, label, colour, dashed=colour == MISS, heavy=colour != OURS)
                if depth:
                    d.arrow((x + 60, y - 13), (x + 60, y - 2))
            elif name == self.name:
                d.box(x, y, 120, 34, f"{name}{depth + 1}: wanted", fill=0, dashed=True)
        self._draw_pool(d, marked)
        meanings = {"cached": OURS, "hit": HIT, "computed": FOCUS, "evicted": MISS}
        d.legend(50, 248, meanings | {"taken, not yet filled": PLAIN})
        self.frames.append((d, caption))

    def _draw_pool(self, d: Drawing, marked: Mapping[bytes, str]) -> None:
        pool = self.cache.pool
        owners = {entry.block: f for f, entry in self.cache.tree.entries.items()}
        victim = next((f for f, colour in marked.items() if colour == MISS), None)
        d.text(50, 176, f"the pool: {pool.free} of {pool.num_blocks} free", anchor="start", size=13)
        width = 574 / pool.num_blocks
        for block, holders in enumerate(pool.ref_count):
            box = 50 + width * block, 190, width - 4, 34
            if not holders:
                d.box(*box, "free", fill=0, dashed=True, size=13)
            elif block in self.request.block_table and block not in owners:
                d.box(*box, f"for {self.name}", PLAIN, size=13)
            elif fingerprint := owners.get(block, victim):
                name, depth = self.places[fingerprint]
                d.box(*box, f"{name}{depth + 1}", marked.get(fingerprint, OURS), size=13)


def candidates() -> Picture:
    """The worked example of the heap."""
    alt = (
        "P has children Q and R. S stands alone, and is in use. The heap has items for S, Q and "
        "R. The item of S is stale, because S no longer has its sequence number."
    )
    d = Drawing(196, "Lazy deletion: a heap item is valid only while its entry has its number", alt)
    d.text(2, 10, "tree.entries", anchor="start", mono=True, size=13)
    d.box(2, 52, 150, 44, "P: rank 5\n2 children", OURS, size=13)
    d.box(2, 122, 150, 44, "S: 1 user\nticket None", HIT, size=13)
    for y, label in [(24, "Q: rank 2\nticket 1"), (82, "R: rank 4\nticket 2")]:
        d.arrow((154, 74), (174, 74), (174, y + 22), (196, y + 22))
        d.box(198, y, 130, 44, label, FOCUS, size=13)
    d.text(390, 10, "tree.leaves: (rank, ticket, entry)", anchor="start", mono=True, size=13)
    for row, label in enumerate(["(1, 0, S): stale", "(2, 1, Q)", "(4, 2, R)"]):
        d.box(390, 24 + 48 * row, 200, 40, label, FOCUS if row else PLAIN, dashed=not row)
    d.legend(2, 186, {"a candidate": FOCUS, "has children": OURS, "pinned": HIT})
    return d


def contest(ratios: Mapping[str, float], capacity: int) -> Picture:
    gap = ratios["belady"] / ratios["lru"]
    title = f"In {capacity:,} blocks, knowing the future would give {gap:.1f} times LRU's hits"
    alt = "Hit ratios as bars. The three simple policies are close together, far below the bound."
    with Plot(title, x="hit ratio (simulated)", y="", alt=alt, height=2.1) as plot:
        bars(plot.axes, ratios, [COLOURS[name] for name in ratios], "{:.1%}")
        plot.axes.xaxis.set_major_formatter(lambda value, _: f"{value:.0%}")
    return plot


def stack() -> Picture:
    alt = "Blocks in order of last use. A block at depth 6 is in a cache of 7, but not one of 4."
    d = Drawing(150, "An LRU cache of any size holds the front of one and the same list", alt)
    names = ["C1", "C2", "B1", "B2", "A1", "A2", "A3", "D1", "D2"]
    d.row(2, 46, 70, 34, names, [FOCUS if name == "A2" else OURS for name in names], gap=5)
    for place in range(len(names)):
        d.text(37 + 75 * place, 34, place + 1, size=12)
    d.text(2, 10, "used last", size=13, anchor="start")
    d.text(412, 10, "A2's reuse distance is 6", size=13, bold=True)
    d.text(672, 10, "used longest ago", size=13, anchor="end")
    d.bracket(2, 297, 84, "a cache of 4: A2 misses", MISS)
    d.bracket(2, 522, 118, "a cache of 7: A2 hits", HIT)
    return d


def comebacks(shares: Mapping[str, float]) -> Picture:
    first, *_, last = shares.values()
    title = f"Of blocks used once, {first:.0%} come back. Of the most used, {last:.0%} do"
    alt = "Bars of the chance that a block is used again, by the number of uses so far."
    x = "share that is used again (counted)"
    with Plot(title, x=x, y="uses so far", alt=alt, height=2.3) as plot:
        bars(plot.axes, shares, OURS, "{:.0%}")
        plot.axes.xaxis.set_major_formatter(lambda value, _: f"{value:.0%}")
    return plot


def curves(lines: Mapping[str, Mapping[int, float]], ceiling: float, title: str) -> Picture:
    alt = "Hit ratio against capacity. It climbs in an S, and levels off at a ceiling."
    with Plot(title, x="capacity, blocks", y="hit ratio (simulated)", alt=alt, height=3.2) as plot:
        for name, line in lines.items():
            style = "-" if name == "lru" else "s--" if name == "belady" else "o-"
            plot.axes.plot(list(line), list(line.values()), style, color=COLOURS[name], label=name)
        plot.axes.axhline(ceiling, color=PLAIN, linestyle=":", linewidth=1)
        label, left = f" an endless cache: {ceiling:.1%}", min(lines["lru"])
        plot.axes.text(left, ceiling, label, va="bottom")
        log_scale(plot.axes.xaxis)
        plot.axes.yaxis.set_major_formatter(lambda value, _: f"{value:.0%}")
        plot.axes.set_ylim(0, 1.12 * ceiling)
        plot.axes.legend(loc="lower right")
    return plot


def learning(bonuses: Sequence[float], phases: Sequence[str]) -> Picture:
    title = "The bonus climbs during chat, and is cut back, slowly, as the traffic changes"
    alt = "The policy's bonus over time: high for chat and documents, lower for agents and news."
    length = len(bonuses) / len(phases)
    with Plot(title, x="request", y="bonus, accesses (simulated)", alt=alt, height=2.5) as plot:
        plot.axes.plot(bonuses, color=OURS, linewidth=1.5)
        for index, phase in enumerate(phases):
            plot.axes.axvline(index * length, color=PLAIN, linestyle="--", linewidth=1)
            plot.axes.text((index + 0.5) * length, 1.12 * max(bonuses), phase, ha="center")
        plot.axes.set(xlim=(0, len(bonuses)), ylim=(-0.03 * max(bonuses), 1.27 * max(bonuses)))
    return plot
