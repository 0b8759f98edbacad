"""Imitate a limit on a file's size, in a new process, for a system that has none (day 27).

Python reports each file that it opens, and each call. After the call that takes a file past the
limit, the file is cut back. Then the process is really killed, or that call raises OSError.
"""

import errno
import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

import cloudpickle
import psutil


def run_limited(action: Callable[[], object], after: int, kill: bool) -> None:
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    job = cloudpickle.dumps((action, after, kill))  # it can send a function from a notebook
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__], input=job, env=env, capture_output=True
    )
    if b"started" not in done.stdout:
        raise ChildProcessError(done.stderr.decode(errors="replace")[-2000:])


class Limit:
    def __init__(self, after: int, kill: bool) -> None:
        self.after, self.kill, self.process = after, kill, psutil.Process()
        self.most: dict[str, int] = {}  # bytes, for each file that was opened for writing

    def note_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path, flags = os.path.abspath(arguments[0]), arguments[2]
            if flags & (os.O_WRONLY | os.O_RDWR):
                self.most[path] = max(self.after, 0 if flags & os.O_TRUNC else _size(path))

    def look(self, frame: FrameType, event: str, called: Any) -> None:
        file = getattr(called, "__self__", None) if event == "c_return" else None
        if isinstance(file, io.IOBase) and not file.closed:
            file.flush()
        for path, most in list(self.most.items()):
            if _size(path) > most:
                os.truncate(path, most)
                if self.kill:
                    self.process.kill()
                raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))


def _size(path: str) -> int:
    with suppress(OSError):
        return os.path.getsize(path)
    return 0


def _main() -> None:
    action, after, kill = pickle.load(sys.stdin.buffer)
    print("started", flush=True)
    sys.dont_write_bytecode = True  # or an import could leave half of its file
    sys.addaudithook((limit := Limit(after, kill)).note_file)
    sys.setprofile(limit.look)
    try:
        action()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _main()
