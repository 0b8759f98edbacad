"""A product that has never run on real hardware is the default only once it has proved itself."""

import json
import subprocess

import numpy as np
import pytest

from kestrel.course.reader.progress import where_a_product_runs
from kestrel.course.reader.seams import kernel_set
from kestrel.devices import choose_kernels
from kestrel.kernels import verdicts
from kestrel.kernels.cpu import proving, sets, trial
from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.cpu.neon import NeonKernels
from kestrel.kernels.cpu.proving import Verdict, fastest


@pytest.fixture(autouse=True)
def new_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(verdicts.constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(sets, "usual_set", lambda: "cpu")
    monkeypatch.setattr(sets, "unproved_sets", lambda: ["cpu-neon"])  # it compiles for any CPU
    proving.verdict_on.cache_clear()
    yield
    proving.verdict_on.cache_clear()


@pytest.fixture
def trials(monkeypatch):
    """The trials that will be run, by name. Each can be run only once."""
    results = {}

    def run(command, **_):
        if isinstance(result := results.pop(command[-3]), Exception):
            raise result
        return subprocess.CompletedProcess(command, 0, json.dumps(result))

    monkeypatch.setattr(proving.subprocess, "run", run)
    return results


@pytest.mark.parametrize(
    ("result", "chosen"),
    [
        (Verdict("", 1.2, 1.0), NeonKernels),
        (Verdict("", 1.02, 1.0), CpuKernels),
        (Verdict("", 3.0, 0.9), CpuKernels),
        (Verdict("wrong bits", 3.0, 3.0), CpuKernels),
        (subprocess.CalledProcessError(-4, [], b"", b""), CpuKernels),
        (subprocess.TimeoutExpired([], 1), CpuKernels),
    ],
)
def test_the_default_must_be_right_and_faster_and_is_tried_once(trials, result, chosen):
    trials["cpu-neon"] = result
    for _ in range(2):
        assert type(choose_kernels(device="cpu")) is chosen
        proving.verdict_on.cache_clear()
    assert type(choose_kernels("cpu")) is CpuKernels and not trials


def test_a_set_that_is_named_may_be_slower_but_not_wrong(trials):
    trials["cpu-neon"] = Verdict("", 0.5, 0.5)
    assert type(choose_kernels("cpu-neon")) is NeonKernels
    trials["cpu-neon"] = subprocess.CalledProcessError(1, [], b"", b"Traceback\nNameError: x\n")
    proving.run_trial("cpu-neon", "cpu", 16), proving.verdict_on.cache_clear()
    with pytest.raises(ValueError, match=r"failed its check.*status 1\. NameError: x"):
        choose_kernels("cpu-neon")


def test_the_best_of_several_wins_for_each_width(trials):
    trials.update(sdot=Verdict("", 9, 5), i8mm=Verdict("", 8, 5))
    assert fastest("portable", ["sdot", "i8mm"], 8) == "sdot"
    trials.update(sdot=Verdict("", 9, 5), i8mm=Verdict("", 11, 5))
    assert fastest("portable", ["sdot", "i8mm"], 4) == "i8mm"


def test_a_damaged_verdict_is_made_again_and_one_that_cannot_be_kept_is_not(trials, monkeypatch):
    path = proving.record_path("sdot", "portable", 8)
    path.parent.mkdir(parents=True)
    path.write_bytes(b'["", 2')
    trials["sdot"] = Verdict("", 2, 2)
    assert fastest("portable", ["sdot"], 8) == "sdot"
    monkeypatch.setattr(verdicts.constants, "HF_ASSETS_CACHE", str(path))  # not a folder
    assert fastest("portable", ["sdot"], 4) == "portable"


def test_the_check_notices_one_wrong_bit_in_one_size_of_batch():
    right = trial.product_of(CpuKernels())

    def wrong(x, weight):
        out = right(x, weight)
        out.view(np.int32)[-1, -1] ^= out.shape == (17, 130)
        return out

    assert trial.fault_in(wrong, right) == "1 of 17 by 130 sums over 64 inputs have wrong bits"


@pytest.mark.slow
def test_a_real_trial_gives_a_verdict():
    verdict = proving.run_trial("cpu-neon", "cpu", 16)
    assert verdict.fault == "" and verdict.prefill > 0 and verdict.decode > 0
    assert proving.verdict_on("cpu-neon", "cpu", 16) == verdict


def test_a_reader_is_told_of_a_faster_set_and_their_other_kernels_enter_it(trials):
    trials["cpu-neon"] = Verdict("", 2, 2)
    assert "--kernels cpu-neon runs that set's product" in where_a_product_runs()
    swiglu, matmul = CpuKernels.swiglu, CpuKernels().matmul
    yours = kernel_set({"kernels.swiglu": swiglu}, "a", {"device": "cpu"})
    assert isinstance(yours, NeonKernels) and yours.numerics.endswith("/my-a")
    yours = kernel_set({"kernels.matmul": matmul}, "b", {"device": "cpu"})
    assert type(yours).__bases__ == (CpuKernels,)
