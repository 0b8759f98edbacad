"""What the operating system says about this machine's CPU and its caches (day 1)."""

import ctypes
import mmap
import platform
import re
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from kestrel.base.limits import read, usable_cpus


@dataclass(frozen=True)
class CacheLevel:
    """One level of this machine's caches."""

    name: str  # "L1", "L2" or "L3"
    size: int  # bytes of data, as one core sees it; other cores may share them
    ways: int | None  # None where the system does not say


TYPICAL = (CacheLevel("L1", 32 << 10, 8), CacheLevel("L2", 1 << 20, 16))
WINDOWS_RECORD = struct.Struct("<QI4xBBHII4x")  # SYSTEM_LOGICAL_PROCESSOR_INFORMATION, of a cache
A_CACHE, WITH_DATA = 2, (0, 2)  # RelationCache; CacheUnified and CacheData


@dataclass(frozen=True)
class Machine:
    """A CPU, and the sizes of its caches, lines and pages."""

    name: str
    cpus: int  # that this process may use
    line_bytes: int
    page_bytes: int
    caches: tuple[CacheLevel, ...]  # nearest first
    detected: bool  # False: the system did not report its caches, and these are typical ones

    def __str__(self) -> str:
        caches = ", ".join(f"{cache.name} {in_bytes(cache.size)}" for cache in self.caches)
        guess = "" if self.detected else " (typical sizes: this system does not report its own)"
        cpus = f"{self.cpus} CPU{'s' * (self.cpus > 1)}"
        return f"{self.name}, {cpus}; {caches}; lines of {self.line_bytes} B{guess}"


def in_bytes(size: float) -> str:
    """32768 as '32 KiB'."""
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"


def this_machine() -> Machine:
    """The machine that this code is running on."""
    if sys.platform == "win32":
        name, line, caches = from_windows(*_ask_windows())
    else:
        name, line, caches = from_sysctl(_sysctl()) if sys.platform == "darwin" else from_linux()
    return Machine(
        name=name or platform.machine(),
        cpus=usable_cpus(),
        line_bytes=line or 64,
        page_bytes=mmap.PAGESIZE,
        caches=tuple(caches) or TYPICAL,
        detected=bool(caches),
    )


def from_linux(root: Path = Path("/")) -> tuple[str, int, list[CacheLevel]]:
    """The CPU's name, line size and data caches. Containers may hide any of them."""
    name = re.search(r"model name\s*: (.*)", read(root / "proc/cpuinfo"))
    line, caches = 0, []
    for folder in sorted(root.glob("sys/devices/system/cpu/cpu0/cache/index*")):
        if read(folder / "type") != "Instruction" and (size := read(folder / "size")):
            ways = int(read(folder / "ways_of_associativity") or 0) or None
            caches.append(CacheLevel(f"L{read(folder / 'level')}", int(size[:-1]) << 10, ways))
            line = int(read(folder / "coherency_line_size") or 0)
    return name[1] if name else "", line, caches


def from_sysctl(report: str) -> tuple[str, int, list[CacheLevel]]:
    """The same from macOS. On Apple silicon, `perflevel0` is the performance cores."""
    values = dict(re.findall(r"^([\w.]+): (.*)$", report, re.MULTILINE))
    caches = []
    for name, key in (("L1", "l1dcachesize"), ("L2", "l2cachesize"), ("L3", "l3cachesize")):
        if size := int(values.get(f"hw.perflevel0.{key}") or values.get(f"hw.{key}") or 0):
            caches.append(CacheLevel(name, size, None))
    line = int(values.get("hw.cachelinesize", 0))
    return values.get("machdep.cpu.brand_string", ""), line, caches


def arm_extensions() -> list[str]:
    """Which of `dotprod` and `i8mm` an ARM processor has. Linux calls the first `asimddp`."""
    if sys.platform == "darwin":
        names, report = {"dotprod": "DotProd", "i8mm": "I8MM"}, _sysctl().splitlines()
        return [name for name in names if f"hw.optional.arm.FEAT_{names[name]}: 1" in report]
    if sys.platform == "linux":
        bits = {"dotprod": (16, 20), "i8mm": (26, 13)}  # of AT_HWCAP and AT_HWCAP2
        ask = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
        return [name for name, (word, bit) in bits.items() if ask(word) >> bit & 1]
    return []


def from_windows(name: str, records: bytes) -> tuple[str, int, list[CacheLevel]]:
    """The same from the records of `GetLogicalProcessorInformation`, for the first CPU."""
    line, caches = 0, {}
    for cpus, about, level, ways, line_bytes, size, holds in WINDOWS_RECORD.iter_unpack(records):
        if about == A_CACHE and cpus & 1 and holds in WITH_DATA and size:
            caches[level] = CacheLevel(f"L{level}", size, ways if 0 < ways < 255 else None)
            line = line_bytes
    return name.strip(), line, [caches[level] for level in sorted(caches)]


def _sysctl() -> str:
    return subprocess.check_output(["/usr/sbin/sysctl", "hw", "machdep.cpu"], encoding="utf-8")


if sys.platform == "win32":
    import winreg

    def _ask_windows() -> tuple[str, bytes]:
        place = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as key:
            name = winreg.QueryValueEx(key, "ProcessorNameString")[0]
        ask, size = ctypes.windll.kernel32.GetLogicalProcessorInformation, ctypes.c_uint32()
        ask(None, ctypes.byref(size))  # how much room it needs
        ask(records := ctypes.create_string_buffer(size.value), ctypes.byref(size))
        return name, records.raw
