"""Tracing and compile reports. Each runs in a worker, whatever this process is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytest.importorskip("triton", reason="Triton has no wheel for this system")
pytest.importorskip("kestrel.course", reason="the bench needs the course's packages")

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.checking.extract import standalone
from kestrel.course.grading.notebook import Cell, answers_in
from kestrel.course.labs.gpu_lab import KernelError, report, tl, trace, triton
from kestrel.lessons.gpu.cards import T4
from kestrel.lessons.gpu.strided import strided_kernel
from kestrel.lessons.gpu.worker import Worker

IMPORTS = "from kestrel.course.labs.gpu_lab import tl, triton"
ANSWER = (
    """
@triton.jit
def my_columns(TILE: tl.constexpr):
    return tl.program_id(0) * TILE + tl.arange(0, TILE)
""",
    """
@triton.jit
def column_sums(x, out, rows, columns, TILE: tl.constexpr):
    column, sums = my_columns(TILE), tl.zeros([TILE], tl.float32)
    for row in range(rows):
        sums += tl.load(x + row * columns + column, column < columns, 0.0)
    tl.store(out + column, sums, column < columns)

today.check("column_sums", column_sums)
""",
)


@triton.jit
def double(x, out, count, TILE: tl.constexpr):
    index = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(out + index, 2 * tl.load(x + index, index < count), index < count)


@triton.jit
def endless(x):
    while tl.load(x) == 0:
        pass


@pytest.mark.parametrize(("stride", "count"), [(1, 4), (2, 8), (8, 32), (64, 32)])
def test_sectors_of_32_floats(stride, count):
    x, out = torch.arange(2048.0), torch.zeros(32)
    accesses = trace(strided_kernel, (1,), x, out, 32, stride, TILE=32)
    assert (accesses.loads.sectors, accesses.stores.sectors) == (count, 4)
    assert torch.equal(out, x[::stride][:32])


def test_a_trace_leaves_out_what_is_masked_and_works_in_place():
    x = torch.arange(5.0)
    accesses = trace(double, (2,), x, x, 5, TILE=4)
    found = [(a.program, a.kind, a.indices.tolist()) for a in accesses]
    assert found[2:] == [((1,), "load", [4]), ((1,), "store", [4])]
    assert x.tolist() == [0, 2, 4, 6, 8]


def test_a_stray_store_is_refused_by_line_and_changes_nothing():
    x, out = torch.ones(8), torch.zeros(5)
    with pytest.raises(KernelError, match=r"(?s)Program 1 stores element 5 of out.*tl\.store"):
        trace(double, (2,), x, out, 8, TILE=4)
    assert not out.any()


@pytest.mark.parametrize(
    ("grid", "x", "cause"),
    [
        (4, torch.ones(4), "a tuple"),
        ((10**6,), torch.ones(4), "at most 4096 programs"),
        ((1,), torch.ones(8)[::2], "contiguous"),
        ((1,), torch.ones(4, dtype=torch.bfloat16), "bfloat16"),
        ((1,), torch.empty(5 << 20), "16 MiB"),
    ],
)
def test_what_cannot_be_traced_is_refused(grid, x, cause):
    with pytest.raises(ValueError, match=cause):
        trace(double, grid, x, x, 4, TILE=4)


def test_an_endless_kernel_is_stopped_and_the_next_one_runs():
    worker, job = Worker(interpret=True, timeout=1), "kestrel.lessons.gpu.tracing:interpret"
    x = torch.zeros(1).numpy()
    try:
        with pytest.raises(KernelError, match="ran for 1 s"):
            worker.call(job, standalone(endless, "kernel"), (1,), x)
        worker.timeout = 60
        accesses, _ = worker.call(job, standalone(endless, "kernel"), (1,), x + 1)
        assert len(accesses) == 1
    finally:
        worker.stop()


def test_a_report_knows_what_a_launch_would_know():
    x = torch.empty(1025)
    wide = [
        len(report(double, T4, data, x, count, TILE=512).lines("ld.global.v4"))
        for data, count in [(x, 1024), (x, 1001), (x[1:], 1024)]
    ]
    assert wide == [1, 0, 0]


def test_a_compile_error_names_its_line():
    with pytest.raises(KernelError, match=r"(?s)power of 2.*at the line: index ="):
        report(double, T4, torch.ones(3), torch.ones(3), 3, TILE=3)


def test_a_kernel_typed_in_cells_is_graded():
    [(name, answer)] = answers_in([Cell("code", source) for source in (IMPORTS, *ANSWER)])
    verdict = exercises_of(12)[name].judge(answer)
    assert verdict.state == "passed", verdict.message


def test_without_triton_the_other_exercises_pass_and_the_rest_skip():
    hide = "import sys, pytest; sys.modules['triton'] = None; sys.exit(pytest.main(sys.argv[1:]))"
    tests = Path(__file__).with_name("test_gpu_exercises.py")
    command = [sys.executable, "-c", hide, "-q", "--noconftest", "-p", "no:cacheprovider", tests]
    settings = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=settings)
    assert "10 passed, 20 skipped" in result.stdout and "Colab" in result.stdout, result.stdout
