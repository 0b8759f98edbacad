"""Start the process that becomes a notebook's kernel, in a sandbox of its own."""

import atexit
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

from huggingface_hub import constants

from kestrel.base.children import start_with
from kestrel.course.grading.sandbox import NoSandboxError, View, bubble, clean_environment, seatbelt

CAN_FORK = sys.platform == "linux"  # macOS's libraries do not survive a fork, and Windows has none
STARTING = threading.Lock()


def environment(is_sandboxed: bool) -> dict[str, str]:
    sharing = {"OMP_WAIT_POLICY": "PASSIVE"}  # several kernels share the cores
    given = clean_environment() if is_sandboxed else dict(os.environ)
    plots = "module://matplotlib_inline.backend_inline"
    return sharing | given | {"MPLBACKEND": plots, "HF_HUB_CACHE": constants.HF_HUB_CACHE}


def prepare(is_sandboxed: bool) -> None:
    """Raise NoSandboxError if one is wanted, and none works."""
    if CAN_FORK:
        _forker(is_sandboxed)
    elif is_sandboxed and sys.platform != "darwin":
        raise NoSandboxError("Kestrel has one only for Linux and macOS")
    elif is_sandboxed:
        with tempfile.TemporaryDirectory() as scratch:
            command = [*seatbelt(View(Path(scratch))), sys.executable, "-P", "-c", "import kestrel"]
            tried = subprocess.run(command, env=environment(True), capture_output=True, text=True)
        if tried.returncode:
            raise NoSandboxError(tried.stderr or "Python does not start under sandbox-exec")


@contextmanager
def launched(view: View, is_sandboxed: bool) -> Iterator[socket.socket]:
    """Yield a socket to the new process."""
    with ExitStack() as stack:
        ours, theirs = map(stack.enter_context, socket.socketpair())
        if CAN_FORK:
            sandbox = stack.enter_context(bubble(view)) if is_sandboxed else 0
            with STARTING:
                socket.send_fds(_forker(is_sandboxed), [b"%d" % sandbox], [theirs.fileno()])
        else:
            before = seatbelt(view) if is_sandboxed else []
            env = environment(is_sandboxed) | {"HOME": str(view.scratch / "home")}
            process = stack.enter_context(_python("serve", theirs, before, env=env))
            stack.callback(process.kill)
        theirs.close()
        yield ours


@cache
def _forker(is_sandboxed: bool) -> socket.socket:
    atexit.register((stack := ExitStack()).close)
    program = os.path.realpath(sys.executable)
    if is_sandboxed:
        # A process can reach its program through /proc/self/exe, so that must be read-only too.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        program = f"/proc/{stack.enter_context(bubble(View(scratch)))}/root{program}"
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = _python("fork", theirs, [], executable=program, env=environment(is_sandboxed))
    stack.enter_context(process)
    stack.callback(process.kill)
    return stack.enter_context(ours)


def _python(job: str, line: socket.socket, before: list[str], **options: Any) -> subprocess.Popen:
    command = [sys.executable, "-m", "kestrel.course.grading.warm", job]
    return start_with(line, [*before, *command], stdout=DEVNULL, stderr=DEVNULL, cwd="/", **options)
