"""Give each recorder of CUDA graphs a stream that no other is using (day 29).

PyTorch keeps one cuBLAS workspace for each stream, and frees it with any graph recorded there. So
graphs that share a stream must never run together, and must all be freed together.
"""

import threading
from weakref import WeakValueDictionary

import torch

RECORDING = threading.RLock()  # a process may record only one graph at a time
POOL = 32  # PyTorch hands out this many streams of each priority, and then the same ones again
_taken: WeakValueDictionary[int, torch.cuda.Stream] = WeakValueDictionary()


def unused_stream() -> torch.cuda.Stream:
    """It is the caller's until the caller drops it."""
    with RECORDING:
        for _ in range(POOL):
            stream = torch.cuda.Stream(priority=-1)  # PyTorch's own capture stream has priority 0
            if _taken.setdefault(stream.cuda_stream, stream) is stream:
                return stream
    raise ValueError(f"At most {POOL} engines can use one card from one process. Close one.")
