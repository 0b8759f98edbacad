"""Days 10 and 11: what the engine puts around a reader's kernels changes no bit of theirs."""

import runpy
from pathlib import Path

import numba
import numpy as np
import pytest

from kestrel.course.checking.exercise import exercises_of
from kestrel.course.checking.extract import standalone
from kestrel.course.reader.compiled import fingerprint
from kestrel.kernels.cpu import fused
from kestrel.kernels.cpu.matmul import PANEL, ROWS, matmul
from kestrel.lessons.loops.arrays import aligned, noise
from kestrel.lessons.loops.bf16 import to_bf16
from kestrel.lessons.loops.packing import pack_weights

RELEASED = Path(__file__).parent / "released/550f6ea/my_kestrel"
FILL = """import numba
{top}

@numba.njit({options})
def value():
    return VALUE

@numba.njit
def fused_swiglu(gate_up, out):
    out[:] = value()
"""


@pytest.fixture(params=[1, numba.config.NUMBA_NUM_THREADS])
def threads(request):
    before = numba.get_num_threads()
    numba.set_num_threads(request.param)
    yield
    numba.set_num_threads(before)


def fitted(day, name, path):
    answer = runpy.run_path(str(path))[name]
    [kernel] = exercises_of(day)[name].fit(answer).values()
    return answer, kernel


def released(day, name):
    return fitted(day, name, RELEASED / f"day{day}_{name}.py")


def reference(day, name, folder):
    (path := folder / f"{name}.py").write_text(standalone(exercises_of(day)[name].solution, name))
    return fitted(day, name, path)[1]


def test_a_norm_keeps_its_bits(threads, tmp_path):
    pairs = (
        released(10, "fused_rms_norm"),
        (fused.rms_norm, reference(10, "vector_normalise", tmp_path)),
    )
    for pair in pairs:
        for rows, adding in [(1, True), (5, False), (43, True), (43, False)]:
            results = []
            for norm in pair:
                x, out = noise(rows, 37), aligned(rows, 37)
                norm(x, noise(rows, 37, seed=1) if adding else None, noise(37), 1e-5, out)
                results.append((x, out))
            assert np.array_equal(*results) and out.all()


def test_a_swiglu_keeps_its_bits(threads, tmp_path):
    for pair in (
        released(10, "fused_swiglu"),
        (fused.swiglu, reference(10, "vector_swiglu", tmp_path)),
    ):
        for rows in (1, 43):
            results = aligned(2, rows, 37)
            for swiglu, out in zip(pair, results, strict=True):
                swiglu(noise(rows, 74), out)
            assert np.array_equal(*results) and results.all()


def test_a_product_has_the_engines_bits(threads, tmp_path):
    products = released(11, "packed_matmul")[1], reference(11, "multiply_tile", tmp_path)
    for rows, inputs, outputs in [
        (1, 7, 3),
        (1, 8, 9 * PANEL + 3),
        (ROWS + 2, 7, 200),
        (131, 4099, 70),
    ]:
        x, panels = noise(rows, inputs), pack_weights(to_bf16(noise(outputs, inputs)))
        matmul(x, panels, right := aligned(rows, outputs))
        for product in products:
            product(x, panels, out := aligned(rows, outputs))
            assert np.array_equal(out, right)


def test_compiled_code_is_kept_but_never_outlives_an_edit(tmp_path):
    path, out = tmp_path / "part.py", aligned(1, 2)
    for value in (1, 2, 1):
        path.write_text(FILL.format(top=f"VALUE = {value}", options=""))
        _, kernel = fitted(10, "fused_swiglu", path)
        kernel(noise(1, 4), out)
        assert (out == value).all()
    assert sum(kernel.stats.cache_hits.values()) == 1


@pytest.mark.parametrize(
    ("top", "options"),
    [
        ("VALUE = 1", "fastmath=True"),
        ("VALUE = 1", "parallel=True"),
        ("VALUE = 1", "'float32()'"),
        ("import numpy\nVALUE = numpy.ones(2)", ""),
    ],
)
def test_what_a_copy_might_change_runs_as_it_is(top, options, tmp_path):
    (path := tmp_path / "part.py").write_text(FILL.format(top=top, options=options))
    answer, kernel = fitted(10, "fused_swiglu", path)
    assert fingerprint(answer) is None and kernel is answer
