"""Record CUDA graphs, each recorder on a stream that no other is using (day 12).

PyTorch keeps one cuBLAS workspace for each stream, and frees it with any graph recorded there. So
graphs that share a stream must never run together, and must all be freed together.
This has run on a stand-in for a card, and never on a real one.
"""

import threading
from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

import torch

from kestrel.base.collector import gc_paused

Step = Callable[[], object]
RECORDING = threading.RLock()  # a process may record only one graph at a time
POOL = 32  # PyTorch hands out this many streams of each priority, and then the same ones again
# Each stream's user. A weak reference to the stream itself would outlive it in PyTorch 2.10 and
# 2.11, and then read freed memory: https://github.com/pytorch/pytorch/pull/183403
_users: WeakValueDictionary[int, object] = WeakValueDictionary()


def unused_stream(user: object) -> torch.cuda.Stream:
    """It is `user`'s for as long as that lives."""
    with RECORDING:
        for _ in range(POOL):
            stream = torch.cuda.Stream(priority=-1)  # PyTorch's own capture stream has priority 0
            if _users.setdefault(stream.cuda_stream, user) is user:
                return stream
    raise ValueError(f"At most {POOL} engines can use one card from one process. Close one.")


class CudaGraphs:
    """Records steps. They never run at the same time, so they share their scratch memory."""

    def __init__(self) -> None:
        self.memory, self.stream = torch.cuda.graph_pool_handle(), unused_stream(self)
        self.graphs: list[torch.cuda.CUDAGraph] = []  # freeing one frees cuBLAS's workspace for all

    def __call__(self, step: Step) -> Step:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            step()  # a first call compiles kernels and allocates this stream's workspace
        self.graphs.append(graph := torch.cuda.CUDAGraph())
        # "thread_local": another engine's disk writer may be copying from the card meanwhile.
        with (
            RECORDING,
            gc_paused(),
            torch.cuda.graph(graph, self.memory, self.stream, "thread_local"),  # waits for the card
        ):
            step()
        return partial(self.replay, graph)  # so that it keeps the stream and the other graphs

    def replay(self, graph: torch.cuda.CUDAGraph) -> None:
        graph.replay()
