from collections.abc import Callable, Sequence
import struct
import hashlib


def fingerprints(token_ids: Sequence[int], block_size: int, parent: bytes) -> list[bytes]:
    """Return 32 bytes for each full block: a hash of its tokens and of the hash before it.

    `parent` stands for all that comes before `token_ids`: a root, or an earlier fingerprint.
    """
    chain = []
    for end in range(block_size, len(token_ids) + 1, block_size):
        packed = struct.pack(f"<{block_size}I", *token_ids[end - block_size : end])
        parent = hashlib.sha256(parent + packed).digest()
        chain.append(parent)
    return chain
