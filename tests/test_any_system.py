"""What differs between systems: locks, open files, paths and processes. Also run under Wine."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import psutil
import pytest

from kestrel import LLM, SamplingParams
from kestrel.base import files, locks, machine
from kestrel.base.children import kill_group, start_with
from kestrel.cache.store import DiskStore
from kestrel.course.grading.outputs import NOT_ON_WINDOWS
from kestrel.lessons.crashes.faults import cut_short, files_in
from kestrel.lessons.crashes.soak import write_tiny_model
from kestrel.lessons.crashes.staged import run_limited
from kestrel.upkeep.notices import Notices, alone_in

HOLD = """
import pathlib, sys
from kestrel.base.children import line_to_parent
from kestrel.base.locks import exclusive
line = line_to_parent()
with exclusive(pathlib.Path(sys.argv[1])):
    line.send(b"!")
    line.recv(1)
"""


def test_a_lock_excludes_another_process_until_that_is_killed(tmp_path):
    (path := tmp_path / "out").write_bytes(b"rows")
    ours, theirs = socket.socketpair()
    with ours, theirs, start_with(theirs, [sys.executable, "-c", HOLD, str(path)]) as holder:
        theirs.close()
        try:
            assert ours.recv(1) == b"!"
            with pytest.raises(BlockingIOError), locks.exclusive(path, wait=False):
                pass
            assert path.read_bytes() == b"rows"
        finally:
            kill_group(psutil.Process(holder.pid))
    with locks.exclusive(path):
        pass
    assert files_in(tmp_path) == [path]


def test_the_locks_are_the_flocks_that_earlier_releases_take(tmp_path):
    fcntl = pytest.importorskip("fcntl")
    (out := tmp_path / "out").touch()
    with out.open("rb") as theirs, locks.exclusive(out), pytest.raises(BlockingIOError):
        fcntl.flock(theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
    folder, engine = os.open(tmp_path, os.O_RDONLY), Notices(tmp_path / "kestrel-kv")
    with pytest.raises(BlockingIOError):
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    engine.leave()
    fcntl.flock(folder, fcntl.LOCK_SH)
    with alone_in(tmp_path) as alone:
        assert not alone
    os.close(folder)
    with alone_in(tmp_path) as alone:
        assert alone


def test_a_refusal_is_tried_again_only_while_there_is_patience(monkeypatch):
    def refuse_twice(tries):
        tries.append(1)
        if len(tries) < 3:
            raise PermissionError
        return len(tries)

    monkeypatch.setattr(files, "PATIENCE", 60)
    assert files.patiently(refuse_twice, []) == 3
    monkeypatch.setattr(files, "PATIENCE", 0)
    with pytest.raises(PermissionError):
        files.patiently(refuse_twice, [])


def test_a_block_that_is_being_read_is_still_replaced_and_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PATIENCE", 60)
    store, name = DiskStore(tmp_path, 10**6), bytes(32)
    store.save(name, None, np.zeros(8, np.uint8))
    threading.Timer(0.1, store.path(name).open("rb").close).start()
    store.save(name, None, np.ones(8, np.uint8))
    assert store.load(name).tolist() == [1] * 8
    threading.Timer(0.1, store.path(name).open("rb").close).start()
    assert len(store.clear()) == 1 and files_in(tmp_path) == []


def test_a_long_folder_holds_blocks_and_a_live_engine_keeps_no_file_open(tmp_path):
    folder, model = tmp_path / ("缓存 kv" * 16) / ("k" * 120), write_tiny_model(tmp_path / "model")
    ask = partial(LLM.generate, prompts=[list(range(40))], params=SamplingParams(max_tokens=1))
    with LLM(model, device="cpu", num_blocks=8, cache_dir=folder) as llm:
        ask(llm)
    with LLM(model, device="cpu", num_blocks=8, cache_dir=folder) as llm:
        assert ask(llm)[0].cached_tokens == 32
        llm.flush()
        shutil.rmtree(files.with_room_below(folder))
        shutil.rmtree(model)


def test_the_command_writes_utf8_and_takes_its_arguments_as_they_are(tmp_path):
    name = "缓存 $PATH %PATH%"
    command = [sys.executable, "-m", "kestrel", "cache", "stats", "--cache-dir", name]
    said = subprocess.run(command, input=b"", capture_output=True).stderr
    assert f"{name} is not a folder".encode() in said


@pytest.mark.parametrize("cut", [cut_short, run_limited])
@pytest.mark.parametrize("kill", [True, False])
def test_an_imitated_limit_leaves_what_a_real_one_does(tmp_path, cut, kill):
    def write():
        (tmp_path / "fits").write_bytes(bytes(100))
        with open(tmp_path / "cut", "wb", 0) as file:
            try:
                file.write(bytes(150))
                file.write(bytes(1))  # a real limit lets the first write stop short
            except OSError:
                (tmp_path / "raised").mkdir()

    cut(write, 100, kill=kill)
    assert {path.name: path.stat().st_size for path in files_in(tmp_path)} == {
        "fits": 100,
        "cut": 100,
    }
    assert (tmp_path / "raised").exists() != kill


def test_windows_records_give_the_first_cpus_data_caches():
    rows = [  # CPUs, what it is about, level, ways, line, size, what it holds
        (0b0011, 0, 1, 0, 0, 0, 0),
        (0b1111, 2, 3, 255, 64, 12 << 20, 0),
        (0b0011, 2, 1, 12, 64, 48 << 10, 2),
        (0b0011, 2, 1, 8, 64, 32 << 10, 1),
        (0b0100, 2, 1, 8, 64, 16 << 10, 2),
    ]
    records = b"".join(machine.WINDOWS_RECORD.pack(*row) for row in rows)
    caches = [machine.CacheLevel("L1", 48 << 10, 12), machine.CacheLevel("L3", 12 << 20, None)]
    assert machine.from_windows("Core  ", records) == ("Core", 64, caches)


def test_the_names_that_windows_forbids():
    forbidden = ["C:/x.py", "a/why?.ipynb", "a./b", "Aux", "a/nul.txt", "..\\x", "b "]
    allowed = ["my_kestrel/day01_x.py", "Connor.py", "张三/a b.ipynb", "a/.b"]
    assert [name for name in forbidden + allowed if NOT_ON_WINDOWS.search(name)] == forbidden
