"""Start a real block server, and real replicas, on free ports of this machine."""

import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

MISSING = (
    "There is no valkey-server or redis-server. Install either, such as Debian's redis-server. "
    "On Windows, they need WSL."
)
PATIENCE = 180  # seconds to start in. A replica may have its kernels to compile


@dataclass(frozen=True)
class Running:
    """A program that is listening."""

    url: str
    process: subprocess.Popen[bytes]
    log: Path  # all that it has printed


def program() -> str | None:
    """The block server that is installed, if one is."""
    return shutil.which("valkey-server") or shutil.which("redis-server")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def started(command: Sequence[object]) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """A program that runs in an empty folder, and is killed at the end of the `with`."""
    # On Windows, the real Python behind a virtual environment's may hold the log a moment longer.
    scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with scratch as folder, (log := Path(folder, "log")).open("wb") as file:
        words = list(map(str, command))
        with subprocess.Popen(words, stdout=file, stderr=file, cwd=folder) as process:
            try:
                yield process, log
            finally:
                process.kill()


def _wait_for(pattern: str, process: subprocess.Popen[bytes], log: Path) -> re.Match[str]:
    deadline = time.monotonic() + PATIENCE
    while not (found := re.search(pattern, said := log.read_text("utf-8", "replace"))):
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"It did not start:\n{said[-2000:]}")
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
    return found


@contextmanager
def block_server(*settings: object, port: int | None = None) -> Iterator[Running]:
    """Valkey or Redis, with nothing in it. It writes no file."""
    if not program():
        raise ValueError(MISSING)
    port = port or free_port()
    command = [program(), "--bind", "127.0.0.1", "--port", port, "--save", "", *settings]
    with started(command) as (process, log):
        _wait_for("Ready to accept connections", process, log)
        yield Running(f"redis://127.0.0.1:{port}", process, log)


@contextmanager
def replicas(count: int, *flags: object) -> Iterator[list[Running]]:
    """Processes of `kestrel serve`, each with these flags."""
    command = [sys.executable, "-m", "kestrel", "serve", "--port", 0, *flags]
    with ExitStack() as stack:
        each = [stack.enter_context(started(command)) for _ in range(count)]
        yield [Running(_wait_for(r" at (http://\S+)/v1\n", *one)[1], *one) for one in each]
