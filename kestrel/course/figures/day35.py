"""When not every token has KV."""

from collections.abc import Mapping, Sequence

import numpy as np

from kestrel.course.display.drawing import Drawing
from kestrel.course.display.palette import FOCUS, HIT, MISS, OURS, PLAIN, SECOND, YOURS
from kestrel.course.display.picture import Picture
from kestrel.course.display.plots import Plot, bars, log_scale
from kestrel.lessons.traffic.snapshots import Bill


def three_kinds(tokens: int, window: int) -> Picture:
    """What each kind of layer holds for the next token, after this many."""
    alt = (
        f"After {tokens} tokens, full attention holds the KV of all, a sliding window that of the "
        f"last {min(tokens, window - 1)}, and a recurrent layer one state."
    )
    d = Drawing(188, f"What the next token needs, after {tokens}: only one kind keeps growing", alt)
    rows = {"full attention": 0, f"a window of {window}": max(tokens - window + 1, 0)}
    for row, (name, first) in enumerate(rows.items()):
        d.text(2, 44 + 46 * row, name, anchor="start")
        for token in range(tokens):
            x, y = 130 + 45 * token, 28 + 46 * row
            if token >= first:
                d.box(x, y, 41, 32, "KV", SECOND if row else OURS, size=13)
            else:
                d.box(x, y, 41, 32, fill=0, dashed=True)
    d.text(2, 136, "recurrent", anchor="start")
    d.text(2, 12, "token", anchor="start", size=13)
    for token in range(tokens):
        x = 130 + 45 * token
        d.text(x + 20, 12, token + 1, size=13)
        if token < tokens - 1:
            d.arrow((x + 6, 136), (x + 41, 136), colour=PLAIN)
    d.box(85 + 45 * tokens, 120, 41, 32, "state", FOCUS, size=13)
    d.text(130, 176, "A dashed box has been freed. Each arrow overwrites the state.", size=13,
           anchor="start")  # fmt: skip
    return d


def undoing(errors: Sequence[float]) -> Picture:
    """`errors[i]` is the relative error after i + 1 tokens are undone."""
    lost = 1 + int(np.argmax(np.array(errors) > 1))
    title = f"After {lost} tokens are undone, the error is larger than the state (calculated)"
    alt = "On a logarithmic scale, the error climbs steadily from the size of one rounding."
    with Plot(title, x="tokens undone", y="error, over the state's size", alt=alt, height=2.8) as p:
        p.axes.plot(range(1, len(errors) + 1), errors, color=MISS)
        p.axes.axhline(1, color=PLAIN, linestyle="--", linewidth=1)
        log_scale(p.axes.yaxis, 100)
    return p


def memory(tokens: np.ndarray, models: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Picture:
    """For each model, a request's bytes as it is, and if every layer had full attention."""
    shares = [held[-1] / full[-1] for held, full in models.values()]
    title = (
        f"At {tokens[-1]:,} tokens, a request holds {min(shares):.0%} to {max(shares):.0%} "
        "of what full attention would (calculated)"
    )
    alt = "For each of three models, memory grows more slowly than with full attention throughout."
    top = 1.05 * max(full[-1] for _, full in models.values()) / 1e6
    with Plot(title, x="tokens", y="MB", alt=alt, panels=len(models), height=3) as plot:
        for axes, (name, (held, full)) in zip(plot.panels, models.items(), strict=True):
            axes.plot(tokens, full / 1e6, "--", color=PLAIN, label="if every layer kept all its KV")
            axes.plot(tokens, held / 1e6, color=OURS, label="as it is")
            axes.set(title=name, ylim=(0, top))
        plot.figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return plot


def hit_rule() -> Picture:
    alt = (
        "Of 8 blocks, the first 7 have KV, and blocks 1, 2, 4 and 7 have state. With a reach of 1, "
        "5 blocks are skipped. With a reach of 2, 3 are."
    )
    d = Drawing(218, "Seven blocks have KV, but a hit must end where the state was kept too", alt)
    rows = {"has_kv": (range(7), OURS), "has_state": ((1, 2, 4, 7), FOCUS)}
    d.text(2, 10, "block", anchor="start", size=13)
    for block in range(8):
        d.text(141 + 70 * block, 10, block, size=13)
    for row, (name, (cached, colour)) in enumerate(rows.items()):
        d.text(2, 40 + 40 * row, name, anchor="start", mono=True)
        for block in range(8):
            box = 110 + 70 * block, 24 + 40 * row, 62, 32
            if block in cached:
                d.box(*box, "True", colour, size=13)
            else:
                d.box(*box, "False", fill=0, dashed=True, size=13)
    for y, reach, blocks, needs in [(118, 1, 5, "4 has state"), (168, 2, 3, "1 and 2 have state")]:
        d.text(2, y + 16, f"reach = {reach}", anchor="start", mono=True)
        d.box(110, y, 70 * blocks - 8, 32, f"skip {blocks}: {needs}", HIT, size=13)
        d.box(110 + 70 * blocks, y, 70 * (8 - blocks) - 8, 32, "compute", MISS, size=13)
    return d


def policies(bills: Mapping[str, Bill], block_bytes: int, snapshot_bytes: int) -> Picture:
    """The last two policies are the reader's and Kestrel's."""
    again = {name: 100 * bill.again / bill.reusable for name, bill in bills.items()}
    held = {name: bill.snapshots * snapshot_bytes / 1e9 for name, bill in bills.items()}
    *_, ours = bills
    title = (
        f"Kestrel's rule keeps {held[ours] / max(held.values()):.0%} of the snapshots, and loses "
        f"{again[ours]:.1f}% of the hits (simulated)"
    )
    alt = "Two bars for each policy: the tokens computed again, and the memory of its snapshots."
    colours = [PLAIN] * (len(bills) - 2) + [YOURS, OURS]
    with Plot(title, x="", y="", alt=alt, panels=2, height=3.2) as plot:
        left, right = plot.panels
        bars(left, again, colours, "{:.1f}")
        bars(right, held, colours)
        kv = bills[ours].blocks * block_bytes / 1e9
        left.set_xlabel("% of reusable tokens computed again")
        right.set(xlabel=f"GB of snapshots, beside {kv:,.0f} GB of KV", yticks=[])
        right.margins(x=0.22)
    return plot
