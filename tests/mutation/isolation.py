"""Run a mutant in a forked process: it may never return, or write outside its arrays."""

import multiprocessing
import os
import resource
import tempfile
from contextlib import chdir

import psutil

MOST_BYTES = 4 << 30  # more than the parent has


def in_a_child(function, *arguments, seconds):
    """What `function` returns, or None if it crashes or uses more than `seconds` of CPU time."""
    context = multiprocessing.get_context("fork")
    receiving, sending = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as scratch, receiving:
        child = context.Process(target=_run, args=(sending, scratch, seconds, function, arguments))
        child.start()
        sending.close()
        try:
            return receiving.recv() if receiving.poll(20 * seconds) else None
        except EOFError:
            return None
        finally:
            child.kill()
            child.join()


def _run(sending, scratch, seconds, function, arguments):
    most = psutil.Process().memory_info().vms + MOST_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for stream in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    tempfile.tempdir = scratch
    with chdir(scratch):
        sending.send(function(*arguments))
