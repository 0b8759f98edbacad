"""Time work on a GPU by the GPU's own clock (day 12)."""

import statistics
from collections.abc import Callable

import torch

from kestrel.kernels.triton.graphs import CudaGraphs


def gpu_seconds(work: Callable[[], object], calls: int = 10, rounds: int = 7) -> float:
    """The median time of one call. Calls are replayed from a graph, so Python's share is left out.

    Inputs smaller than the card's L2 stay in it between calls: size them for what you mean.
    """

    def repeat() -> None:
        for _ in range(calls):
            work()

    replay = CudaGraphs()(repeat)
    replay()
    times = []
    for _ in range(rounds):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000 / calls)
    return statistics.median(times)


def copy_bandwidth(size: int = 512 << 20) -> float:
    """Bytes per second of a large copy, counting those read and those written."""
    source = torch.randn(size // 4, device="cuda")
    target = torch.empty_like(source)
    # A graph may hand a plain `copy_` to slower hardware. Changing the sign makes it a kernel.
    return 2 * size / gpu_seconds(lambda: torch.neg(source, out=target))
