"""Start a program with a socket to its parent, and end one with all that it started (day 28)."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil


def start_with(line: socket.socket, command: Sequence[str], **options: Any) -> subprocess.Popen:
    """Its last argument is the socket's number. A Ctrl-C for the parent does not reach it."""
    if sys.platform == "win32":
        line.set_inheritable(True)
        handles = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [line.fileno()]})
        options |= {"startupinfo": handles, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    else:
        options |= {"pass_fds": [line.fileno()], "start_new_session": True}
    return subprocess.Popen([*command, str(line.fileno())], stdin=subprocess.DEVNULL, **options)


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
