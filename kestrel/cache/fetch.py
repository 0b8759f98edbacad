"""Read one request's blocks from the store on a thread, while the engine goes on (day 27)."""

import queue
import threading
from collections.abc import Iterator, Sequence

import numpy as np

Blocks = Iterator[tuple[str, np.ndarray]]  # those that are wanted, in order, and who gave each


class Fetch:
    """The thread only reads. The engine takes what has arrived, and puts it in the pool."""

    def __init__(
        self,
        blocks: Blocks,
        wanted: Sequence[bytes],
        ahead: int,  # the most blocks that may wait to be taken
        news: threading.Event,  # set whenever something arrives
    ) -> None:
        self.wanted = wanted
        self.blocks: dict[bytes, int] = {}  # those in the pool by now, in order
        self.sources: dict[bytes, str] = {}
        self.missing: bytes | None = None  # the first that the store lacks, once that is known
        self.done = False
        self.arrived: queue.SimpleQueue[tuple[bytes, np.ndarray | None]] = queue.SimpleQueue()
        self._room = threading.Semaphore(ahead)
        threading.Thread(None, self._read, "kestrel-fetch", (blocks, news), daemon=True).start()

    def take(self) -> tuple[bytes, np.ndarray | None]:
        fingerprint, data = self.arrived.get()
        self.missing = fingerprint if data is None else None
        self.done = data is None or fingerprint == self.wanted[-1]
        self._room.release()
        return fingerprint, data

    def stop(self) -> None:
        self.done = True
        self._room.release()

    def _read(self, blocks: Blocks, news: threading.Event) -> None:
        for fingerprint in self.wanted:
            self._room.acquire()
            if self.done:
                return
            data = None
            try:
                self.sources[fingerprint], data = next(blocks, ("", None))
            finally:  # even if a store raises: the request must not wait for ever
                self.arrived.put((fingerprint, data))
                news.set()
            if data is None:
                return
