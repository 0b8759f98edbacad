"""Day 21's batch, KV write and tile functions, saved as a reader's and run by the engine."""

import os
import subprocess
import sys

import pytest
from support import as_if_it_passed, bits, greedy, prompt

from kestrel.course import my_engine
from kestrel.course.checking.exercise import exercises_of
from kestrel.course.checking.extract import standalone
from kestrel.course.reader import saved
from kestrel.course.reader.parts import saved_parts
from kestrel.course.reader.seams import kernel_set
from kestrel.kernels.check import errors

PROMPTS = [prompt(length, length) for length in (9, 41, 14)]
NAMES = "paged_attention", "build_batch", "write_kv", "score", "mix"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("my_kestrel")


@pytest.fixture(autouse=True)
def references(folder, monkeypatch):
    monkeypatch.setenv("MY_KESTREL", str(folder))
    for name in NAMES:
        source, path = standalone(exercises_of(21)[name].solution, name), saved.path_of(21, name)
        if not path.exists() or path.read_text() != source:
            as_if_it_passed(path, source)


def test_a_tile_function_takes_the_place_of_paged_attention():
    replaced = {part.name: part.replaced_by for part in saved_parts()[0]}
    assert [name for name, later in replaced.items() if later] == ["paged_attention"]
    assert saved_parts(["paged_attention"])[0][0].replaced_by is None


def test_the_references_give_our_bits_in_mixed_steps(tiny, make):
    mine = my_engine(model=tiny, dtype="bfloat16", block_size=4, max_num_batched_tokens=36)
    ours = make(dtype="bfloat16")
    alone = [bits(ours.generate([ids], greedy(6))[0]) for ids in PROMPTS]
    assert [bits(result) for result in mine.generate(PROMPTS, greedy(6))] == alone


def test_a_second_start_compiles_nothing(tiny):
    start = (
        f"from kestrel.course import my_engine; my_engine(model={str(tiny)!r}, dtype='bfloat16')"
    )
    my_engine(model=tiny, dtype="bfloat16")
    loud = os.environ | {"NUMBA_DEBUG_CACHE": "1"}
    log = subprocess.check_output([sys.executable, "-c", start], env=loud, text=True)
    assert "data loaded" in log and "day21_write_kv" in log and "data saved" not in log


def test_an_edit_to_a_saved_file_is_what_runs():
    def error():
        seams = {
            seam: x for part in saved_parts(["score", "mix"])[0] for seam, x in part.seams.items()
        }
        return errors(kernel_set(seams, "", {"device": "cpu", "dtype": "bfloat16"}))["attention"]

    assert error() < 0.01
    path = saved.path_of(21, "mix")
    as_if_it_passed(path, path.read_text().replace("shape[1], sums)", "shape[1], sums * 2.0)"))
    assert error() == pytest.approx(1, abs=0.01)
