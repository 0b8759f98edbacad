"""Ask the system for small or huge pages, and find out what it gave (day 5)."""

import mmap
import re
import sys
from pathlib import Path

import numpy as np

from kestrel.base.mapping import fresh_memory
from kestrel.base.rounding import round_up

HUGE_PAGE = 2 << 20
SETTING = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def why_no_huge_pages(setting: Path = SETTING) -> str:
    """What this machine lacks, or nothing."""
    if sys.platform != "linux" or not setting.exists():
        return "This system does not offer Linux's transparent huge pages."
    return f'Huge pages are off: {setting} says "never".' * (
        "[never]" in setting.read_text("utf-8")
    )


def fresh_pages(size: int, huge: bool = False) -> np.ndarray:
    """`size` bytes that nothing has touched yet. `huge` is a request, which Linux may refuse."""
    if size < 1:
        raise ValueError(f"size must be 1 byte or more, not {size}.")
    memory = fresh_memory(size + HUGE_PAGE)
    if sys.platform == "linux" and SETTING.exists():  # ask either way: some give them unasked
        memory.madvise(getattr(mmap, "MADV_HUGEPAGE" if huge else "MADV_NOHUGEPAGE"))
    whole = np.frombuffer(memory, np.uint8)
    return whole[-whole.ctypes.data % HUGE_PAGE :][:size]  # a huge page starts at a multiple


def spaced_trail(lines: int, spacing: int, huge: bool = False) -> np.ndarray:
    """Day 1's shuffled chain, with `lines` links that lie `spacing` bytes apart."""
    trail = fresh_pages(round_up(lines * spacing, HUGE_PAGE), huge).view(np.int64)
    stops = spacing // 8 * np.random.default_rng(0).permutation(lines)
    trail[stops] = np.roll(stops, -1)
    return trail


def huge_bytes(array: np.ndarray) -> int:
    """The bytes on huge pages in the mapping that holds `array`, by Linux's own account."""
    if sys.platform != "linux" or not SETTING.exists():
        return 0
    report = Path("/proc/self/smaps").read_text("utf-8")
    mapping = r"^([0-9a-f]+)-([0-9a-f]+) .*?^AnonHugePages: +(\d+) kB"
    for low, high, kib in re.findall(mapping, report, re.MULTILINE | re.DOTALL):
        if int(low, 16) <= array.ctypes.data < int(high, 16):
            return int(kib) << 10
    return 0


def page_faults() -> int:
    """How often, so far, the system has had to find memory for a page of this process."""
    if sys.platform == "win32":
        import psutil  # it counts faults only there

        return psutil.Process().memory_info().num_page_faults
    import resource  # a browser has none, and imports this module for `spaced_trail`

    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
