"""Make each kernel's first call, and say so if that means waiting for the compiler (day 21)."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from numba.core import event

from kestrel.base.bars import Bar, is_watched
from kestrel.kernels.cpu.turns import TURN

COMPILING = "Compiling kernels for this CPU (once)"


def call_all(calls: Sequence[Callable[[], object]]) -> None:
    """numba raises its event only when its cache lacks the kernel."""
    bars: list[Bar] = []
    done = 0

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            if not bars:
                bars.append(Bar(None, COMPILING, len(calls), leave=False, initial=done))
                if not is_watched():
                    print(f"{COMPILING}...", file=sys.stderr, flush=True)

        def on_end(self, _: Any) -> None:
            pass

    with TURN, event.install_listener("numba:compile", Listener()):
        for call in calls:
            call()
            done += 1
            for bar in bars:
                bar.update()
    for bar in bars:
        bar.close()
