"""Prompts that hit."""

from collections.abc import Mapping, Sequence

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, YOURS
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, bars
from kestrel.lessons.traffic.reuse import Overlap


def strips(title: str, prompts: Mapping[str, Overlap]) -> Picture:
    alt = "Each prompt as a bar of tokens, coloured as reused, ragged, lost or new."
    d = Drawing(38 * len(prompts) + 30, title, alt)
    unit = 470 / max(reuse.tokens for reuse in prompts.values())
    for row, (name, reuse) in enumerate(prompts.items()):
        y, stretches, at = 4 + 38 * row, [(0, reuse.reused, HIT)], reuse.shared
        stretches.append((reuse.reused, at, FOCUS))
        for repeat in reuse.repeats:
            stretches += [(at, repeat.start, PLAIN), (repeat.start, repeat.stop, MISS)]
            at = repeat.stop
        for start, stop, colour in [*stretches, (at, reuse.tokens, PLAIN)]:
            if width := (stop - start) * unit:
                label = stop - start if width > 24 else ""
                d.box(100 + start * unit, y, width, 28, label, colour, size=13, fill=0.35)
        d.text(2, y + 14, name, anchor="start", size=13)
        d.text(678, y + 14, f"{reuse.tokens - reuse.reused} computed", anchor="end", size=13)
    meanings = {"reused": HIT, "ragged": FOCUS, "lost: sent before": MISS, "new": PLAIN}
    d.legend(100, 38 * len(prompts) + 16, meanings)
    return d


def layers() -> Picture:
    alt = "A tree of prompts: one set of rules, a branch for each customer, a twig for each turn."
    d = Drawing(232, "Put what changes least first, and the tree branches as late as it can", alt)
    d.box(2, 80, 124, 44, "rules", HIT)
    for row in range(2):
        y = 22 + 104 * row
        d.arrow((128, 102), (144, 102), (144, y + 18), (162, y + 18))
        d.box(164, y, 112, 36, f"account {row + 1}", HIT)
        for turn in range(3):
            x = 300 + 124 * turn
            d.arrow((x - 22, y + 18), (x - 2, y + 18))
            d.box(x, y, 100, 36, f"turn {turn + 1}", HIT)
            d.arrow((x + 50, y + 38), (x + 50, y + 52))
            d.box(x + 18, y + 54, 64, 24, "time", PLAIN, size=13)
    for x, words in [(64, "never changes"), (220, "one per customer"), (474, "only grows")]:
        d.text(x, 6, words, size=13, bold=True)
    d.legend(2, 222, {"shared with later requests": HIT, "used once": PLAIN})
    return d


def per_turn(costs: Mapping[str, Sequence[int]]) -> Picture:
    title = "Only a history that comes first, and stays put, is cheap at every turn"
    alt = "Tokens computed at each turn. One line climbs, one jumps to a plateau, one stays low."
    with Plot(title, x="turn", y="tokens computed (counted)", alt=alt, height=3.1) as plot:
        for (name, cost), colour in zip(costs.items(), (MISS, HIT, OURS, YOURS), strict=False):
            label = f"{name}: {sum(cost):,} in all"
            marker = "o" if colour == HIT else "."
            plot.axes.plot(range(1, len(cost) + 1), cost, marker=marker, color=colour, label=label)
        plot.axes.legend()
        plot.axes.set(ylim=(0, None), xticks=range(0, len(cost) + 1, 2))
    return plot


def alignment(shared: int, size: int, length: int = 128) -> Picture:
    whole, unit = shared // size * size, 676 / length
    alt = "A prompt in blocks. The block in which the shared text ends is computed whole."
    d = Drawing(
        130, f"{shared} // {size} = {shared // size} blocks, or {whole} tokens, reused", alt
    )
    d.box(2, 4, shared * unit, 28, f"{shared} shared" if shared > 16 else "", OURS)
    d.box(2 + shared * unit, 4, (length - shared) * unit, 28, "different", PLAIN)
    for left in range(0, length, size):
        colour = HIT if left < whole else FOCUS if left < shared else PLAIN
        d.box(2 + left * unit, 46, size * unit, 32, colour=colour, fill=0.35)
        if left % max(size, 16) == 0:
            d.text(3 + left * unit, 90, left, size=12, anchor="start")
    d.line((2 + shared * unit, 0), (2 + shared * unit, 82), dashed=True)
    d.legend(2, 118, {"reused": HIT, f"computed, with {shared - whole} shared tokens in it": FOCUS})
    return d


def retokenised(spoken: Sequence[str], resent: Sequence[str], common: int) -> Picture:
    alt = "The same text as two rows of tokens: as the model made it, and as it is encoded again."
    d = Drawing(132, f"Encoded again, the same text has other tokens from number {common} on", alt)
    first = max(0, common - 3)
    for row, (name, pieces) in enumerate({"in the cache": spoken, "sent back": resent}.items()):
        x, y = 96.0, 6 + 48 * row
        d.text(2, y + 17, name, anchor="start", size=13)
        for index, piece in enumerate(pieces[first:], first):
            label = piece.replace(" ", "·").replace("\n", "↵")
            if x + (width := 12 + 8 * len(label)) > 678:
                break
            d.box(x, y, width, 34, label, HIT if index < common else MISS, size=13, mono=True)
            x += width + 3
    d.legend(96, 116, {"the same prefix": HIT, "after the first difference": MISS})
    return d


def guesses(runs: Mapping[str, Mapping[str, tuple[int, float]]]) -> Picture:
    """For each setting, each guess's tokens reused and its seconds to the first token."""
    title = "In a shared cache the right guess is a hit. With salts, no guess is"
    alt = "First-token times for five guesses. One is a hit in a shared cache, and none with salts."
    longest = max(seconds for run in runs.values() for _, seconds in run.values())
    with Plot(
        title, x="ms to the first token (measured)", y="", alt=alt, panels=2, height=2.5
    ) as p:
        for axes, (name, run) in zip(p.panels, runs.items(), strict=True):
            colours = [HIT if reused else MISS for reused, _ in run.values()]
            bars(axes, {guess: 1000 * seconds for guess, (_, seconds) in run.items()}, colours)
            axes.set(title=name, xlim=(0, 1200 * longest))
    return p
