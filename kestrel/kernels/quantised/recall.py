"""Keep the steps that were chosen for a matrix, so that a second start is quick (appendix 32).

Choosing is the slow part of quantising, and its result is small: a byte for 32 weights. A file is
named by a hash of its matrix, and holds a checksum and then those bytes. One that is missing,
damaged or cannot be written only costs the time that it would have saved.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from huggingface_hub import constants
from xxhash import xxh3_128, xxh3_128_digest

from kestrel.base.rounding import cdiv
from kestrel.kernels.floats import dtype_name
from kestrel.kernels.quantised.format import GROUP, VERSION

WORTH_A_FILE = 1 << 21  # weights
SEAL = 16  # bytes


@contextmanager
def recalled_roots(weight: np.ndarray, bits: int) -> Iterator[np.ndarray]:
    """A step's byte for each group. If they are not known they are 0, for the caller to fill."""
    roots = np.zeros((len(weight), cdiv(weight.shape[1], GROUP)), np.int8)
    if weight.size < WORTH_A_FILE:
        yield roots
        return
    name = xxh3_128(f"{weight.shape} torch.{dtype_name(weight.dtype)} {bits}".encode())
    name.update(np.ascontiguousarray(weight).view(np.uint8).data)
    path = Path(constants.HF_ASSETS_CACHE, f"kestrel/steps-v{VERSION}", name.hexdigest())
    with suppress(OSError):
        content = path.read_bytes()
        if content[:SEAL] == xxh3_128_digest(name.digest() + content[SEAL:]):
            roots.ravel()[:] = np.frombuffer(content, np.int8, offset=SEAL)
    known = roots.all()
    yield roots
    if not known:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(xxh3_128_digest(name.digest() + roots.tobytes()) + roots.tobytes())
