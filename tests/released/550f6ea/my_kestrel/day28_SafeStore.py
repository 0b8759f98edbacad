from kestrel.course.exercises.day27 import SIZE, BlockStore, block, check_store, holds
import numpy as np
import hashlib
import secrets


class SafeStore(BlockStore):
    """A file is 32 bytes of checksum, and then the KV. The checksum covers the name too."""

    def load(self, fingerprint: bytes) -> np.ndarray | None:
        try:
            content = self.path(fingerprint).read_bytes()
        except FileNotFoundError:
            return None
        checksum, kv = content[:32], content[32:]
        sound = checksum == hashlib.sha256(fingerprint + kv).digest()
        return np.frombuffer(kv, np.uint8) if sound else None

    def save(self, fingerprint: bytes, parent: bytes | None, kv: np.ndarray) -> bool:
        checksum = hashlib.sha256(fingerprint + kv.tobytes()).digest()
        temporary = self.home / f"{secrets.token_hex(8)}.tmp"
        try:
            temporary.write_bytes(checksum + kv.tobytes())
            temporary.replace(self.path(fingerprint))
        finally:
            temporary.unlink(missing_ok=True)
        return True
