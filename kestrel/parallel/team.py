"""Start the workers, talk to them, and leave none behind (appendix 31)."""

import os
import socket
import subprocess
import sys
import time
import weakref
from multiprocessing.connection import Connection
from typing import Any

from kestrel.base.children import start_with
from kestrel.parallel.group import TIMEOUT

GRACE_SECONDS = 2


class Team:
    """Each worker is a new Python at the end of a pipe, and exits when its pipe closes.

    `multiprocessing` would run the caller's script again in each, or fork a process with threads.
    """

    def __init__(self, workers: int) -> None:
        self.pipes: list[Connection] = []
        self.processes: list[subprocess.Popen[bytes]] = []
        self.stop = weakref.finalize(self, _stop, self.pipes, self.processes)  # at exit, too
        for _ in range(workers):
            ours, theirs = socket.socketpair()
            for end in ours, theirs:
                end.setblocking(True)  # whatever default the program has set
            self.pipes.append(Connection(ours.detach()))
            with theirs:
                self.processes.append(_start(theirs))

    def tell(self, *order: object) -> None:
        for pipe in self.pipes:
            pipe.send(order)

    def replies(self, seconds: float | None = TIMEOUT.total_seconds()) -> list[Any]:
        if not all(pipe.poll(seconds) for pipe in self.pipes):
            raise TimeoutError("A worker did not answer.")
        return [pipe.recv() for pipe in self.pipes]


def _start(pipe: socket.socket) -> subprocess.Popen[bytes]:
    """Ctrl-C is for the leader alone, which finishes its step first."""
    return start_with(
        pipe,
        [sys.executable, "-P", "-m", "kestrel.parallel.worker"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # the leader's own Kestrel
    )


def _stop(pipes: list[Connection], processes: list[subprocess.Popen[bytes]]) -> list[str]:
    """Return what went wrong, for each worker that did not simply leave when asked."""
    for pipe in pipes:
        pipe.close()
    deadline, faults = time.monotonic() + GRACE_SECONDS, []
    for rank, process in enumerate(processes, 1):
        try:
            if status := process.wait(max(0, deadline - time.monotonic())):
                how = f"was killed by signal {-status}" if status < 0 else "failed (see stderr)"
                faults.append(f"worker {rank} {how}")
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            faults.append(f"worker {rank} did not answer")
    return faults
