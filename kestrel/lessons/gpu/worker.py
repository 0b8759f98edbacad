"""A second process, because one process cannot both interpret kernels and compile them (day 12).

It is sent a kernel as source. It starts on first use, and ends when its parent does.
"""

import atexit
import io
import linecache
import os
import signal
import subprocess
import sys
import traceback
from contextlib import redirect_stdout
from functools import cache
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any


class KernelError(ValueError):
    """The kernel is at fault. The message says how, and at which line if that is known."""


class Worker:
    def __init__(self, interpret: bool, timeout: int = 60) -> None:
        self.interpret, self.timeout = interpret, timeout  # seconds for one call
        self.process: subprocess.Popen[bytes] | None = None

    def call(self, job: str, source: str, *arguments: Any, **constants: Any) -> tuple[Any, Any]:
        """Run `job`, named as "module:function", on the `kernel` that `source` defines.

        Returns the result, and the arguments as the job left them.
        """
        if self.process is None or self.process.poll() is not None:
            self._start()
        try:
            self.pipe.send((self.timeout, job, source, arguments, constants))
            printed, failure, reply = self.pipe.recv()
        except BaseException as error:  # Ctrl-C too: a late reply must not answer the next call
            slow = self.stop() == -signal.SIGALRM
            if not isinstance(error, EOFError | ConnectionError):
                raise
            too_long = f"It ran for {self.timeout} s. Is a loop endless, or a tile enormous?"
            raise KernelError(too_long if slow else "Triton crashed on this kernel.") from None
        print(printed, end="")
        if failure:
            raise KernelError(failure)
        return reply

    def stop(self) -> int | None:
        """Returns the exit status."""
        if self.process is None:
            return None
        self.pipe.close()
        self.process.kill()
        return self.process.wait()

    def _start(self) -> None:
        self.pipe, theirs = Pipe()
        settings = {
            "TRITON_INTERPRET": str(int(self.interpret)),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "CUDA_VISIBLE_DEVICES": "",
        }
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                env=os.environ | settings,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # so that interrupting some other cell leaves it alone
            )


@cache
def worker(interpret: bool) -> Worker:
    """One of each kind serves a whole notebook, so Triton is imported only once."""
    atexit.register((made := Worker(interpret)).stop)
    return made


@cache
def _load(source: str) -> Any:
    file = f"<kernel {hash(source)}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    namespace: dict[str, Any] = {"__name__": "kernel"}
    exec(compile(source, file, "exec"), namespace)
    return namespace["kernel"]


def explain(error: BaseException) -> str:
    """The innermost cause, and the kernel's line. Triton wraps an error once for each call."""
    line = ""
    while True:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.line for frame in frames if frame.filename.startswith("<kernel")]
        if getattr(error, "src", None) and hasattr(node := getattr(error, "node", 0), "lineno"):
            lines.append(error.src.splitlines()[node.lineno - 1].strip())  # type: ignore[attr-defined]
        line = f"\nat the line: {lines[-1]}" if lines else line
        if error.__cause__ is None:
            message = getattr(error, "error_message", None) or f"{type(error).__name__}: {error}"
            return f"{message[:1500]}{line}"
        error = error.__cause__


def serve(pipe: Connection) -> None:
    while True:
        try:
            timeout, job, source, arguments, constants = pipe.recv()
        except EOFError:
            return
        signal.alarm(timeout)  # ends this process, even if the parent is no longer there to do it
        failure = reply = None
        with redirect_stdout(io.StringIO()) as printed:
            try:
                reply = resolve_name(job)(_load(source), *arguments, **constants), arguments
            except Exception as error:
                failure = explain(error)
        signal.alarm(0)
        pipe.send((printed.getvalue(), failure, reply))


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
