"""Take memory straight from the operating system (day 5)."""

import mmap
import sys

# Private to this process. On Windows both kinds are, and a copy would reserve the memory twice.
ACCESS = mmap.ACCESS_WRITE if sys.platform == "win32" else mmap.ACCESS_COPY


def fresh_memory(size: int) -> mmap.mmap:
    """Zeros that start on a page, and take up no memory until they are written."""
    try:
        return mmap.mmap(-1, size, access=ACCESS)
    except OSError as error:
        raise MemoryError(f"The system refused {size:,} bytes: {error.strerror}") from error
