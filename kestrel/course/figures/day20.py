"""Pages."""

from collections.abc import Mapping, Sequence

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, YOURS
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, log_scale
from kestrel.course.figures.day17 import visible
from kestrel.engine.pool import BlockPool
from kestrel.lessons.decoding.fragmentation import Usage
from kestrel.lessons.decoding.paged import BlockTable
from kestrel.model.tokenizer import Tokenizer

OWNERS = {"A": OURS, "B": YOURS, "C": FOCUS}


def two_kinds_of_waste() -> Picture:
    alt = "A row of slots. Three requests hold partly empty stretches, with gaps between them."
    d = Drawing(
        196, "Ten slots are free and twelve are empty, yet a request for six must wait", alt
    )
    unit, x = 21, 2
    stretches = [("A", 3, 6), ("", 0, 5), ("B", 5, 2), ("", 0, 5), ("C", 2, 4)]
    for name, tokens, spare in stretches:
        d.row(x, 32, unit, 32, [""] * tokens, HIT, fill=0.5)
        d.row(x + tokens * unit, 32, unit, 32, [""] * spare, MISS if name else PLAIN)
        if name:
            d.bracket(x + 1, x + (tokens + spare) * unit - 1, 28, f"request {name}", above=True)
        x += (tokens + spare) * unit
    d.bracket(2 + 3 * unit, 2 + 9 * unit, 68, "internal")
    d.bracket(2 + 21 * unit, 2 + 26 * unit, 68, "external")
    d.row(2 + 8.5 * unit, 120, unit, 32, [""] * 6, FOCUS)
    d.arrow((2 + 11.5 * unit, 116), (2 + 11.5 * unit, 70), dashed=True)
    d.text(12 + 14.5 * unit, 136, "needs six in a row, and the gaps are of five", anchor="start")
    d.legend(2, 182, {"holds a token": HIT, "held, but empty": MISS, "free": PLAIN})
    return d


def address(blocks: Sequence[int], size: int, length: int, position: int, slot: int) -> Picture:
    index, offset = divmod(position, size)
    title = f"Position {position} is in slot {blocks[index]} × {size} + {offset} = {slot}"
    d = Drawing(252, title, "A position leads to an entry of the block table, and that to a slot.")
    unit, gap = 26, 9
    pitch = size * unit + gap
    d.text(2, 8, "positions", bold=True, size=13, anchor="start")
    d.text(2, 168, "slots", bold=True, size=13, anchor="start")
    for p in range(length):
        x, colour = 2 + p // size * pitch + p % size * unit, FOCUS if p == position else OURS
        d.box(x, 20, unit, 28, p, colour, size=12, heavy=p == position)
    for i, block in enumerate(blocks):
        colour = FOCUS if i == index else PLAIN
        d.box(2 + i * pitch, 84, size * unit, 30, f"table[{i}] = {block}", colour, heavy=i == index)
        middle = 2 + size * unit / 2
        d.arrow((middle + i * pitch, 50), (middle + i * pitch, 80), colour=colour)
        d.arrow((middle + i * pitch, 116), (middle + block * pitch, 176), colour=colour)
    sums = f"entry:  {position} // {size} = {index}\noffset: {position} % {size} = {offset}"
    d.text(20 + len(blocks) * pitch, 99, sums, mono=True, anchor="start")
    filled = {blocks[p // size] * size + p % size for p in range(length)}
    for s in range(680 // pitch * size):
        x = 2 + s // size * pitch + s % size * unit
        colour = FOCUS if s == slot else OURS if s in filled else PLAIN
        d.box(x, 180, unit, 28, s, colour, size=12, fill=0.22 * (s in filled), heavy=s == slot)
        if s % size == 0:
            d.bracket(x, x + size * unit, 212, f"block {s // size}")
    return d


def boundaries(size: int, lengths: Sequence[int]) -> Picture:
    alt = "Texts of several lengths in blocks, with the blocks that each needs and has filled."
    d = Drawing(34 * len(lengths) + 70, "Blocks needed round up; full blocks round down", alt)
    d.text(2, 26, "n", mono=True, anchor="start", size=13)
    for x, name, formula in [
        (522, "needed", f"(n + {size - 1}) // {size}"),
        (640, "full", f"n // {size}"),
    ]:
        d.text(x, 8, name, bold=True, size=13)
        d.text(x, 26, formula, mono=True, size=13)
    for row, n in enumerate(lengths):
        y, needed = 44 + 34 * row, (n + size - 1) // size
        d.text(2, y + 13, n, anchor="start")
        for block in range(needed):
            colours = [HIT if block * size + i < n else MISS for i in range(size)]
            d.row(34 + 138 * block, y, 128 / size, 26, [""] * size, colours, fill=0.35)
        d.text(522, y + 13, needed)
        d.text(640, y + 13, n // size)
    d.legend(34, 34 * len(lengths) + 58, {"holds a token": HIT, "held, but empty": MISS})
    return d


class Film:
    """Frames of a real pool of eight blocks, from the tables and tokens of texts A, B and C."""

    def __init__(
        self, pool: BlockPool, tables: Mapping[str, BlockTable], tokens: Mapping[str, list[int]],
        tokenizer: Tokenizer,
    ) -> None:  # fmt: skip
        self.pool, self.tables, self.tokens, self.tokenizer = pool, tables, tokens, tokenizer
        self.frames: list[tuple[Picture, str]] = []
        self.stored: dict[str, int] = {}  # how many of each text's tokens have their KV in blocks
        self.before: dict[str, list[int]] = {}  # each table, as the last frame had it

    def stepped(self, name: str) -> None:
        start, end = self.stored.get(name, 0), len(self.tokens[name]) - 1
        self.stored[name], table = end, self.tables[name]
        new = table.blocks[len(self.before.get(name, [])) :]
        span = f"position {start}" if end - start == 1 else f"positions {start} to {end - 1}"
        room = f"It takes {_named(new)} from the pool." if new else "Its last block has room."
        self._add(f"{name} computes {span}. {room}", {table.slot(p) for p in range(start, end)})

    def forked(self, name: str) -> None:
        blocks = self.tables[name].blocks
        self.stored[name] = len(blocks) * self.pool.block_size
        self._add(f"{name} starts by sharing {_named(blocks)}. Nothing is copied.", set())

    def ended(self, name: str) -> None:
        self.stored[name] = 0
        freed = [block for block in self.before[name] if not self.pool.ref_count[block]]
        kept = [block for block in self.before[name] if self.pool.ref_count[block]]
        stays = f" Another text still holds {_named(kept)}." if kept else ""
        self._add(f"{name} ends, which frees {_named(freed)}.{stays}", set())

    def _add(self, caption: str, written: set[int]) -> None:
        pool, size = self.pool, self.pool.block_size
        d = Drawing(232, f"Block tables, and a pool with {pool.free} free", caption)
        contents: dict[int, tuple[str, str]] = {}
        for column, (name, table) in enumerate(self.tables.items()):
            d.text(2 + 228 * column, 20, f"{name}:", bold=True, anchor="start")
            d.row(26 + 228 * column, 5, 38, 30, [*table.blocks], OWNERS[name], gap=2, size=14)
            for p, piece in enumerate(
                self.tokenizer.pieces(self.tokens[name][: self.stored[name]])
            ):
                shared = pool.ref_count[table.blocks[p // size]] > 1
                contents[table.slot(p)] = (
                    visible(piece.lstrip(" ")),
                    HIT if shared else OWNERS[name],
                )
        for block, holders in enumerate(pool.ref_count):
            x, y, unit = 2 + 171 * (block % 4), 74 + 74 * (block // 4), 163 / size
            state = f"{holders} holder{'s' * (holders > 1)}" if holders else "free"
            d.text(x, y - 12, f"block {block}: {state}", size=13, anchor="start", bold=holders > 1)
            for i, slot in enumerate(range(block * size, (block + 1) * size)):
                label, colour = contents.get(slot, ("", PLAIN))
                letters = min(12, 74 / max(1, len(label)))  # long words shrink to fit
                d.box(x + i * unit, y, unit, 34, label, colour, size=letters, heavy=slot in written,
                      fill=0.22 * bool(holders), dashed=not holders)  # fmt: skip
        d.legend(2, 214, {**OWNERS, "shared": HIT, "held, but empty": PLAIN})
        self.before = {name: list(table.blocks) for name, table in self.tables.items()}
        self.frames.append((d, caption))


def _named(blocks: Sequence[int]) -> str:
    *others, last = map(str, blocks)
    return f"blocks {', '.join(others)} and {last}" if others else f"block {last}"


def usage(results: Mapping[str, Mapping[str, Usage]]) -> Picture:
    """`results` has a panel's name, and then each scheme's usage."""
    title = (
        "Small blocks fill the memory with tokens; one stretch each cannot, even told the future"
    )
    alt = "Stacked bars of useful, empty and free memory. Blocks of 16 are almost all useful."
    kinds = [
        ("useful", "holds a token", HIT),
        ("empty", "held, but empty", MISS),
        ("free", "free", PLAIN),
    ]
    x = "% of the slots (simulated)"
    with Plot(title, x=x, y="", alt=alt, panels=len(results), height=3.3) as plot:
        for axes, (name, schemes) in zip(plot.panels, results.items(), strict=True):
            left = [0.0] * len(schemes)
            for kind, label, colour in kinds:
                shares = [100 * getattr(found, kind) for found in schemes.values()]
                drawn = axes.barh(
                    list(schemes), shares, 0.7, left, color=colour, alpha=0.55, label=label
                )
                axes.bar_label(drawn, [f"{s:.0f}" * (s > 7) for s in shares], label_type="center")
                left = [a + b for a, b in zip(left, shares, strict=True)]
            axes.set(title=name, xlim=(0, 100), ylim=(len(schemes) - 0.5, -0.5))
            axes.tick_params(axis="y", length=0, labelleft=axes is plot.axes)
            axes.grid(False)
        handles = plot.axes.get_legend_handles_labels()
        plot.figure.legend(*handles, loc="outside lower center", ncols=3)
    return plot


def block_sizes(results: Mapping[str, Mapping[int, tuple[float, float]]]) -> Picture:
    """For each workload and block size: the share of held slots that is empty, and blocks held."""
    title = "Large blocks waste slots, and small blocks make long tables"
    alt = "Against block size, the empty share rises, and the length of a block table falls."
    with Plot(title, x="tokens in a block", y="", alt=alt, panels=2, height=2.9) as plot:
        for (name, sizes), colour in zip(results.items(), [OURS, FOCUS], strict=False):
            empty, blocks = zip(*sizes.values(), strict=True)
            plot.panels[0].plot(
                list(sizes), [100 * e for e in empty], "o-", color=colour, label=name
            )
            plot.panels[1].plot(list(sizes), blocks, "o-", color=colour)
        names = ["% of held slots empty (counted)", "entries in a table (counted)"]
        for axes, name in zip(plot.panels, names, strict=True):
            log_scale(axes.xaxis, 4)
            axes.axvline(16, color=PLAIN, linestyle="--", linewidth=1)
            axes.set_ylabel(name)
        plot.figure.legend(loc="outside lower center", ncols=2)
    return plot
