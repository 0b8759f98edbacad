"""Let engines in several threads take turns on numba's `workqueue` layer (day 21).

That layer, which is a Mac's, aborts the process if two threads run parallel kernels at once.
"""

import os
import sys
import threading
import warnings
from contextlib import suppress
from typing import Any

from kestrel.kernels.interface import Kernels

NO_OPENMP = "numba found no OpenMP library, so it is slower. On Debian or Ubuntu, install libgomp1."
TURN = threading.RLock()
if sys.platform != "win32":  # which has no fork
    os.register_at_fork(
        before=TURN.acquire, after_in_parent=TURN.release, after_in_child=TURN.release
    )


class TakingTurns:
    """Wraps a kernel set, and holds the process's one lock during each call."""

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels

    def __getattr__(self, name: str) -> Any:
        if not callable(found := getattr(self.kernels, name)):
            return found

        def in_turn(*arguments: Any, **keywords: Any) -> Any:
            with TURN:
                return found(*arguments, **keywords)

        setattr(self, name, in_turn)  # so that it is made only once
        return in_turn


def safe_in_threads(kernels: Kernels) -> Kernels:
    """The set itself, unless numba's threads are those of `workqueue`."""
    with suppress(KeyError, ValueError):  # numba is not in use, or has started no threads
        if (numba := sys.modules["numba"]).threading_layer() == "workqueue":
            if sys.platform == "linux" and numba.config.THREADING_LAYER == "default":  # not chosen
                warnings.warn(NO_OPENMP, stacklevel=2)
            return TakingTurns(kernels)
    return kernels
