"""Find the machine's memory nodes, and run on one of them (day 5)."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def memory_nodes(root: Path = Path("/sys/devices/system/node")) -> dict[int, set[int]]:
    """For each node, those of its CPUs that this process may use. Only Linux reports nodes."""
    if sys.platform != "linux":
        return {}
    nodes = {}
    for node in sorted(root.glob("node[0-9]*")):
        cpus = {int(cpu.name[3:]) for cpu in node.glob("cpu[0-9]*")} & os.sched_getaffinity(0)
        if cpus:
            nodes[int(node.name[4:])] = cpus
    return nodes


@contextmanager
def running_on(cpus: set[int]) -> Iterator[None]:
    """Keep the calling thread on these CPUs for the length of a `with`."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
