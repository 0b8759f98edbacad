from pathlib import Path
import numpy as np
from collections.abc import Sequence
import time
import os


class BlockStore:
    """One file for each block. A file's modification time is its place in the queue."""

    def __init__(self, folder: Path, quota: int) -> None:
        self.home, self.quota = folder / "my-blocks", quota
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)

    def path(self, fingerprint: bytes) -> Path:
        return self.home / fingerprint.hex()

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        try:
            return np.frombuffer(self.path(fingerprint).read_bytes(), np.uint8)
        except FileNotFoundError:
            return None

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        self.path(fingerprint).write_bytes(kv.tobytes())
        return True

    def touch(self, chain: Sequence[bytes]) -> int:
        now = time.time_ns()
        for depth, fingerprint in enumerate(chain):
            try:
                os.utime(self.path(fingerprint), ns=(now, now - 1000 * depth))
            except FileNotFoundError:
                return depth
        return len(chain)

    def tidy(self) -> None:
        kept = 0
        for path in sorted(self.home.iterdir(), key=lambda p: p.stat().st_mtime_ns, reverse=True):
            kept += path.stat().st_size
            if kept > self.quota:
                path.unlink()
