"""The CPUs and memory that this process may use: in a container, less than the machine has (day 1).

Linux keeps such limits in control groups. A group is a folder, and its parents' limits hold too.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

MEMORY_FILES = [  # the limit, what is used, and the part of that which is old file cache
    ("memory.max", "memory.current", "inactive_file"),  # version 2 of control groups
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),  # version 1
]


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs that this process may run on, or as many as its quota pays for."""
    affinity = getattr(os, "sched_getaffinity", None)
    return within_quota(len(affinity(0)) if affinity else os.cpu_count() or 1, root=root)


def within_quota(cpus: int, quota_file: Path | None = None, root: Path = Path("/")) -> int:
    """Threads spin between kernels, so more than the quota pays for would spend it on waiting.

    A `quota_file`, in the form of `cpu.max`, is read in place of the process's own.
    """
    for text in [read(quota_file)] if quota_file else map(_cpu_quota, _groups("cpu", root)):
        if found := re.fullmatch(r"(\d+) (\d+)", text):  # "max" or "-1" is no quota
            cpus = min(cpus, max(1, int(found[1]) // int(found[2])))
    return cpus


def usable_memory(on_machine: int, root: Path = Path("/")) -> int:
    """Of the bytes that are available on the machine, how many this process may still take."""
    for group in _groups("memory", root):
        for limit_file, used_file, cached_name in MEMORY_FILES:
            if (limit := read(group / limit_file)).isdecimal():
                cached = re.search(rf"^{cached_name} (\d+)", read(group / "memory.stat"), re.M)
                used = int(read(group / used_file) or 0) - (int(cached[1]) if cached else 0)
                on_machine = min(on_machine, max(0, int(limit) - used))
    return on_machine


def read(path: Path) -> str:
    """One of Linux's small files about the system, or "" where there is none."""
    return path.read_text("utf-8").strip() if path.exists() else ""


def _cpu_quota(group: Path) -> str:
    version_1 = f"{read(group / 'cpu.cfs_quota_us')} {read(group / 'cpu.cfs_period_us')}"
    return read(group / "cpu.max") or version_1


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's group and of all above it."""
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            top, group = root / "sys/fs/cgroup" / (controllers and controller), Path(path[1:])
            yield from (top / folder for folder in (group, *group.parents))
