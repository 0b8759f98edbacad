"""Make each kernel's first call, and say so if that means waiting for the compiler (day 21)."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from numba.core import event

from kestrel.base.bars import Bar, is_watched
from kestrel.kernels.cpu.turns import TURN

COMPILING = "Compiling kernels for this CPU (once)"


class Progress(event.Listener):
    """numba raises its event only when its cache lacks the kernel, so only then is there a bar."""

    def __init__(self, total: int) -> None:
        self.total, self.done = total, 0
        self.bar: Bar | None = None

    def on_start(self, _: Any) -> None:
        if self.bar is None:
            self.bar = Bar(None, COMPILING, self.total, leave=False, initial=self.done)
            if not is_watched():
                print(f"{COMPILING}...", file=sys.stderr, flush=True)

    def on_end(self, _: Any) -> None:
        pass

    def close(self) -> None:
        """After Stop too. A bar that stays open pushes every later one down a line."""
        if self.bar is not None:
            self.bar.close()


def call_all(calls: Sequence[Callable[[], object]]) -> None:
    progress = Progress(len(calls))
    with TURN, closing(progress), event.install_listener("numba:compile", progress):
        for call in calls:
            call()
            progress.done += 1
            if progress.bar is not None:
                progress.bar.update()
