"""Start a program with a socket to its parent, and end one with all that it started (day 28)."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any

import psutil

ASKING = b"Send the socket to process "


def start_with(line: socket.socket, command: Sequence[str], **options: Any) -> subprocess.Popen:
    """It gets the socket from `line_to_parent`. A Ctrl-C for the parent does not reach it."""
    if sys.platform != "win32":
        options |= {"stdin": DEVNULL, "pass_fds": [line.fileno()], "start_new_session": True}
        return subprocess.Popen([*command, str(line.fileno())], **options)
    # Windows copies a socket for one process id. The child must say its own, because in a virtual
    # environment `python` only starts the real Python. A child that dies first gets no socket.
    options |= {"stdin": PIPE, "stdout": PIPE, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    child = subprocess.Popen(command, **options)
    assert child.stdin and child.stdout
    with suppress(OSError), child.stdin, child.stdout:
        if said := next((each for each in child.stdout if ASKING in each), None):
            child.stdin.write(line.share(int(said.partition(ASKING)[2])))
    return child


def line_to_parent() -> socket.socket:
    if sys.platform != "win32":
        return socket.socket(fileno=int(sys.argv[-1]))
    os.write(1, b"%s%d\n" % (ASKING, os.getpid()))
    os.dup2(2, 1)  # the parent reads no more of it
    return socket.fromshare(sys.stdin.buffer.read())


def kill_group(leader: psutil.Process) -> None:
    """Windows cannot kill a group, so there it kills the descendants that it can still trace."""
    if sys.platform == "win32":
        with suppress(psutil.Error):
            for each in [*leader.children(recursive=True), leader]:
                with suppress(psutil.Error):
                    each.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, signal.SIGKILL)
