"""What worked with a release keeps working. tests/released/README.md lists what is held."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import greedy

from kestrel import Result, SamplingParams
from kestrel.course import my_engine
from kestrel.course.checking.exercise import exercises_of
from kestrel.course.reader import my_kestrel
from kestrel.kernels.reference import ReferenceKernels

RELEASED = Path(__file__).with_name("released")
PARTS = sorted((RELEASED / "parts").glob("*.py"))


def rows(name):
    return [line.split() for line in (RELEASED / name).read_text().splitlines()]


def test_a_program_that_uses_every_name_flag_and_route(talker, tmp_path):
    command = [sys.executable, RELEASED / "program.py", talker, tmp_path]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert ran.stdout == "All of it works.\n", ran.stderr


def test_all_that_the_chapters_import_is_there():
    """In a new process, so that nothing is found only because another test has imported it."""
    source = (RELEASED / "chapter_imports.txt").read_text()
    ran = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")


def test_every_exercise_is_still_on_its_day():
    for day, *names in rows("exercises.txt"):
        assert set(names) <= exercises_of(int(day)).keys()


@pytest.mark.parametrize("path", PARTS, ids=lambda path: path.stem)
def test_a_saved_part_still_passes(path):
    day, _, name = path.stem.removeprefix("day").partition("_")
    verdict = exercises_of(int(day))[name].judge(my_kestrel.load(path, name))
    assert verdict.state == "passed", verdict.message


def test_the_twelve_saved_parts_run_the_real_model(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MY_KESTREL", str(shutil.copytree(RELEASED / "parts", tmp_path / "parts")))
    question = [{"role": "user", "content": "What is the capital of France? Answer in a sentence."}]
    results = []
    for _ in range(2):
        with my_engine(num_blocks=8, cache_dir=tmp_path) as llm:
            results.append(llm.chat(question, SamplingParams(max_tokens=12, temperature=0)))
    assert [result.text for result in results] == ["The capital of France is Paris."] * 2
    assert [result.cached_tokens for result in results] == [0, 32]
    said = capsys.readouterr().out
    yours = said.split(".")[0].removeprefix("Your parts: ").split(", ")
    assert sorted([*yours, "BlockStore"]) == sorted(path.stem.partition("_")[2] for path in PARTS)
    assert len(PARTS) == 12 and "BlockStore does not run" in said  # its SafeStore is built on ours


def on_the_scaled_model(make, scratch, cache_dir):
    model = shutil.copytree(RELEASED.with_name("store_v1") / "model", scratch, dirs_exist_ok=True)
    shutil.copy(RELEASED / "scaled/config.json", model)
    kernels = ReferenceKernels(torch.bfloat16, "cpu")
    kernels.numerics = "pinned"  # the real ids name the machine; the golden test holds those
    with make(model, kernels=kernels, cache_dir=cache_dir) as llm:
        return llm.generate([[token % 16 for token in range(0, 99, 3)]], greedy(2))[0]


def test_a_cache_folder_still_hits(make, tmp_path):
    folder = shutil.copytree(RELEASED / "scaled/cache", tmp_path / "cache")
    cold, warm = (on_the_scaled_model(make, tmp_path / "model", each) for each in (None, folder))
    assert (cold.cached_tokens, warm.cached_tokens, warm.token_ids) == (0, 32, cold.token_ids)
    np.testing.assert_allclose(warm.logprobs, cold.logprobs, atol=0.02)


def test_a_result_can_be_written_as_json(make):
    """Day 27 sends one from process to process in this way."""
    [result] = make().generate([[5, 6, 7]], greedy(2))
    assert Result(**json.loads(json.dumps(vars(result)))) == result
