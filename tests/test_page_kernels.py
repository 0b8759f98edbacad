"""A browser checks a kernel's values on a NumPy model of the vector type, and nothing more."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from kestrel.course.checking.exercise import VALUES_ONLY, exercises_of
from kestrel.course.page.stand_ins.cpu import memory as model_memory
from kestrel.course.page.stand_ins.cpu import target as model_target
from kestrel.course.page.stand_ins.cpu import tile as model_tile
from kestrel.course.reader import saved
from kestrel.course.reader.parts import saved_parts
from kestrel.kernels.cpu import memory, target, tile
from kestrel.lessons.loops.bf16 import to_bf16
from tools.book.python import kestrel_files

DAYS = 9, 10, 11, 18, 21


def every_operation(t, m):
    def run(x, halves, codes, out, narrow):
        a, b = m.load(x, 3, 16), m.load(x, -5, 16)  # the second starts in the larger array
        even, odd = m.load_pairs(x, 7, 16)
        low, high = m.load_pairs(halves, 2, 16)
        c = a
        c += b
        c *= 0.1
        vectors = (
            *(a + b, a - b, a * b, a / b, c, 0.1 + a, 1 - a, x[20] * a, 3 / a, a / 3),
            *(t.fma(a, b, even), t.fma(a, 0.1, 1 / 3), t.as_exponent(a), even, odd, low, high),
            *(t.maximum(a, b), t.maximum(b, a), t.minimum(a, b), t.minimum(b, a), t.minimum(a, 0)),
            *(m.load(halves, 1, 16), m.load(codes, 1, 16)),
            *(m.load_part(x, 9, 16, 5), m.load_part(x, 9, 16, 0), m.load_part(x, 9, 16, 40)),
        )
        for row, vector in enumerate(vectors):
            m.store(out, 20 * row, 0, vector)
        sums = m.load_like(x, 11, 7, t.zeros(3, 16))
        for row, (stride, rows) in enumerate([(5, 3), (5, 9), (5, 2), (0, 3), (-2, 3), (4, 0)]):
            m.store(out, 600 + 60 * row, 20, m.add_outer(x, 30, stride, rows, odd, sums))
        for row, (rows, lanes) in enumerate([(2, 5), (9, 40), (0, 5), (-1, 5), (3, 0)]):
            m.store_part(out, 1000 + 60 * row, 20, sums, rows, lanes)
        m.store(out, 1320, 20, m.outer(x, 30, 5, 2, odd, sums))
        m.prefetch(x, 1 << 30)
        for i, number in enumerate((t.sum_lanes(odd), t.max_lanes(odd), t.sum_lanes(even))):
            m.put(out, 1300 + i, number)
        out[1310] = t.height(sums)
        for i in range(len(narrow)):
            m.put(narrow, i, x[i])

    return run


def test_the_model_gives_the_bits_of_the_real_vector_type():
    random = np.random.default_rng(0)
    x = random.standard_normal(100, np.float32)[10:]
    x[:5] = 1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, 0.5, np.nan  # ties, and an overflow, in bf16
    given = x, to_bf16(x[5:]), random.integers(-128, 128, 20, np.int8)
    results = []
    for run in numba.njit(every_operation(tile, memory)), every_operation(model_tile, model_memory):
        run(*given, out := np.full(1400, 7, np.float32), narrow := np.zeros(40, np.uint16))
        results.append((out, narrow))
    for real, modelled in zip(*results, strict=True):
        np.testing.assert_array_equal(modelled, real)


def test_the_model_has_every_operation_and_the_test_above_uses_each():
    used = every_operation(tile, memory).__code__.co_names
    for real, model in (tile, model_tile), (memory, model_memory):
        names = {name for name, x in vars(real).items() if isinstance(x, type(tile.zeros))}
        assert names and names <= vars(model).keys() & set(used)
    assert model_target.MANY_ROWS == target.MANY_ROWS


def test_the_model_refuses_what_would_crash_or_would_not_compile():
    x, vector = np.zeros(20, np.float32), model_tile.zeros(1, 16)
    assert np.isnan(model_tile.sum_lanes(model_memory.load(x, 10, 16)))
    for error, slip in [
        (IndexError, lambda: model_memory.load(x, 20, 16)),
        (IndexError, lambda: model_memory.load(x, -1, 16)),
        (IndexError, lambda: model_memory.store(x, 10, 0, vector)),
        (ValueError, lambda: model_memory.load_part(x, 0, 16, -1)),
        (TypeError, lambda: model_memory.load(x[::2], 0, 4)),
        (TypeError, lambda: model_memory.load(x.astype(float), 0, 4)),
        (TypeError, lambda: vector + model_tile.zeros(2, 16)),
        (TypeError, lambda: vector + x[:16]),
        (TypeError, lambda: np.exp(vector)),
        (TypeError, lambda: -vector),
    ]:
        with pytest.raises(error):
            slip()


@pytest.fixture(scope="module")
def as_on_the_page(tmp_path_factory):
    """Run a script on the files of the site's zip, and return the JSON that it prints."""
    home = tmp_path_factory.mktemp("packages")
    for name, content in kestrel_files():
        if name == "numba.py" or name.startswith("kestrel/"):  # the mistakes import PyTorch
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(content)
    settings = {"PYTHONPATH": str(Path(__file__).parent), "MY_KESTREL": str(home / "mine")}

    def run(script, *arguments):
        command = [sys.executable, "-c", script, *arguments]
        return json.loads(subprocess.check_output(command, cwd=home, env=os.environ | settings))

    return run


VERDICTS = f"""
import importlib, json
from kestrel.course.checking.exercise import exercises_of
found = {{}}
for day in {DAYS}:
    mistakes = importlib.import_module(f"mistakes.day{{day:02}}").MISTAKES
    for name, listed in exercises_of(day).data.items():
        if not listed.needs and listed.compiles:
            cases = [(listed.solution, "Passed."), *mistakes[name]]
            found[name] = [(repr(listed.judge(answer)), said) for answer, said in cases]
print(json.dumps(found))
"""


def test_each_mistake_gets_the_notebooks_message_unless_only_a_compiler_can_see_it(as_on_the_page):
    found = as_on_the_page(VERDICTS)
    assert len(found) == 14 and all(each[0][0].endswith(VALUES_ONLY) for each in found.values())
    missed = [(name, said) for name in found for got, said in found[name] if said not in got]
    assert missed == [("best_match", "one core")]


CHECK = """
import sys
from kestrel.course.page.checker import check
print(check(sys.argv[1], lambda text: None))
"""


def ask(as_on_the_page, day, name, code, above=("import numba",)):
    request = {"day": day, "name": name, "code": code, "above": above, "results": {}, "files": {}}
    reply = as_on_the_page(CHECK, json.dumps(request))
    assert reply["verdict"]["counts"], reply["verdict"]
    return reply["files"]


SWIGLU = """import math
@numba.njit
def fused_swiglu(gate_up, out):
    rows, width = out.shape
    for row in range(rows):
        for i in range(width):
            gate = gate_up[row, i]
            out[row, i] = gate / (1 + math.exp(-gate)) * gate_up[row, width + i]
"""


@pytest.mark.parametrize("compiles", [True, False])
def test_a_part_that_passed_on_the_page_is_checked_in_full_before_it_runs(
    as_on_the_page, tmp_path, monkeypatch, compiles
):
    code = SWIGLU if compiles else f"{SWIGLU}    object()\n"
    monkeypatch.setenv("MY_KESTREL", str(tmp_path))
    for name, text in ask(as_on_the_page, 10, "fused_swiglu", code).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    path, note = saved.path_of(10, "fused_swiglu"), tmp_path / "checked/day10_fused_swiglu.json"
    assert json.loads(note.read_bytes())["format"] == 2
    assert saved.has_passed(path, values_will_do=True) and not saved.has_passed(path)
    parts, failing = saved_parts()
    assert (len(parts), len(failing), saved.has_passed(path)) == (compiles, not compiles, compiles)
    assert json.loads(note.read_bytes())["format"] == 1


ONE_TILE = """@numba.njit
def one_tile(a, b, c):
    sums = zeros(ROWS, PANEL)
    for k in range(len(b)):
        sums = add_outer(a, k, len(b), ROWS, load(b, k * PANEL, PANEL), sums)
    store(c, 0, PANEL, sums)
"""


def test_a_saved_kernel_has_the_real_vector_type_and_its_own_machines_sizes(as_on_the_page):
    above = [
        "import numba\nfrom kestrel.kernels.cpu.matmul import PANEL, ROWS",
        "from kestrel.kernels.cpu.memory import add_outer, load, store",
        "from kestrel.kernels.cpu.tile import zeros",
    ]
    source = ask(as_on_the_page, 11, "one_tile", ONE_TILE, above)["day11_one_tile.py"]
    assert "from kestrel.kernels.cpu.matmul import PANEL\n" in source
    with saved.on_trial(11, "one_tile", source) as kernel:
        verdict = exercises_of(11)["one_tile"].judge(kernel)
    assert verdict.state == "passed" and VALUES_ONLY not in verdict.message
