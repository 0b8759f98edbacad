"""The program that kernels come from. On Linux it imports once, and forks for each notebook.

It starts afresh, so that no kernel holds anything that the grader has read.
"""

import importlib
import os
import pickle
import socket
import sys
from typing import NoReturn

from kestrel.base.children import line_to_parent
from kestrel.course.grading.joining import join
from kestrel.course.grading.judge import Line, serve
from kestrel.course.manifest import modules


def fork_for_each(requests: socket.socket) -> None:
    """A request is a socket to the grader, and the pid of a sandbox to join, or 0."""
    for name in "matplotlib.pyplot", "torch", "typer", "rich.console":
        importlib.import_module(name)
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
    modules()
    children: list[int] = []
    while (request := socket.recv_fds(requests, 32, 1))[0]:
        sandbox, [grader], *_ = request
        if not (child := os.fork()):
            try:
                requests.close()
                _start_kernel(Line(socket.socket(fileno=grader)), int(sandbox))
            finally:
                os._exit(0)
        os.close(grader)
        children = [each for each in [*children, child] if not os.waitpid(each, os.WNOHANG)[0]]


def _start_kernel(line: Line, sandbox: int) -> None:
    try:
        if sandbox:
            join(sandbox)
    except OSError as error:
        line.send("no sandbox", "", str(error))
        return
    if not (kernel := os.fork()):
        os.setsid()  # so that whatever the student's code starts can be stopped with it
        _serve(line)
    line.send("pid", "", str(kernel))
    line.close()
    os.waitpid(kernel, 0)


def _serve(line: Line) -> NoReturn:
    serve(pickle.load(line.incoming), line)
    os._exit(0)


if __name__ == "__main__":
    job, connection = sys.argv[1], line_to_parent()
    connection.set_inheritable(False)
    if job == "fork":
        fork_for_each(connection)
        os._exit(0)
    (line := Line(connection)).send("pid", "", str(os.getpid()))
    _serve(line)
