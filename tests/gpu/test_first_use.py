"""The check on a card's first use, with kernels that are broken on purpose."""

import json

import pytest
import torch
from huggingface_hub import constants
from support import assert_matches_oracle, greedy, oracle, prompt

from kestrel import LLM, devices
from kestrel.base.private import write_private
from kestrel.devices import checked, choose_kernels
from kestrel.kernels import first_use
from kestrel.kernels.check import Shape
from kestrel.kernels.first_use import RESULTS, faults, record_path


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch, tmp_path, device):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path)
    devices._warn_once.cache_clear()
    if device == "cpu":  # the interpreter is slow
        monkeypatch.setattr(first_use, "SHAPES", [Shape(2, 1, 16, 4, 20, ((5, 1), (1, 3)), 2)])


@pytest.fixture
def kernels(device):
    return choose_kernels("triton", device, "float32")


def pass_all_but(kernels, *names):
    write_private(
        record_path(kernels), json.dumps({n: "" for n in RESULTS if n not in names}).encode()
    )


def raising(error):
    def kernel(*_):
        raise error

    return kernel


def test_a_sound_set_is_checked_once(kernels, device, monkeypatch):
    assert checked(kernels) is kernels
    assert json.loads(record_path(kernels).read_text()) == dict.fromkeys(RESULTS, "")
    kernels.rope = raising(RuntimeError())
    assert faults(kernels) == {}
    record_path(kernels).write_text("[1")
    assert list(faults(kernels)) == ["rope"]
    paths = {record_path(kernels), record_path(choose_kernels("triton", device, "float16"))}
    monkeypatch.setattr(first_use, "driver_version", lambda: "newer")
    assert len(paths | {record_path(kernels)}) == 3


def test_only_the_kernel_that_is_wrong_is_blamed(kernels):
    for name in RESULTS:
        setattr(kernels, name, lambda *_: None)
        assert first_use._fault(kernels, name).startswith("its relative error is")
    del kernels.attention  # it reads what write_kv wrote
    assert first_use._fault(kernels, "attention") == ""


def test_an_engine_is_right_with_broken_kernels(kernels, tiny):
    pass_all_but(kernels, "swiglu", "attention")
    swiglu = kernels.swiglu
    kernels.swiglu = lambda gate_up, out: (swiglu(gate_up, out), out.mul_(1.001))
    kernels.attention = raising(RuntimeError("no such instruction"))
    with pytest.warns(UserWarning, match=r"swiglu \(its .* 1\.0e-03\); attention .*no such instr"):
        fallback = checked(kernels)
    assert fallback.numerics == f"{kernels.numerics}/reference-1-for-attention+swiglu"
    with LLM(tiny, kernels=fallback, num_blocks=8, max_num_seqs=1) as llm:
        [result] = llm.generate([prompt(5)], greedy(1))
    assert_matches_oracle(oracle(tiny), [prompt(5)], [result])


def test_trouble_that_may_pass_is_not_remembered(kernels):
    pass_all_but(kernels, "embed", "rope")
    kernels.embed, kernels.rope = raising(OSError("disk full")), raising(torch.OutOfMemoryError())
    with pytest.raises(torch.OutOfMemoryError):
        faults(kernels)
    del kernels.rope
    assert list(faults(kernels)) == ["embed"]
    del kernels.embed
    assert faults(kernels) == {}


def test_a_kernel_that_spoils_the_card_is_replaced_at_the_next_start(kernels):
    def out_of_bounds(*_):
        kernels.buffer = raising(error := RuntimeError("an illegal memory access"))
        raise error

    pass_all_but(kernels, "rope")
    kernels.rope = out_of_bounds
    with pytest.raises(ValueError, match=r"kernel rope failed.*Start it again"):
        faults(kernels)
    del kernels.buffer
    assert list(faults(kernels)) == ["rope"]


def test_a_quantised_set_is_held_to_its_own_codes_at_every_width(device, monkeypatch):
    kernels = choose_kernels("triton", device, "float16", quantization="int4")
    matmul = type(kernels).matmul

    def wrong_with_5_bits(self, x, weight, out):
        matmul(self, x, weight, out)
        out *= 1.01 if weight.bits == 5 else 1

    pass_all_but(kernels, "embed", "matmul")
    monkeypatch.setattr(type(kernels), "matmul", wrong_with_5_bits)
    with pytest.warns(
        UserWarning, match=r": matmul \(.* 1\.0e-02\).*The weights are not quantised"
    ):
        fallback = checked(kernels)
    assert fallback.numerics.endswith("-for-embed+matmul+pack")
    assert torch.equal(fallback.pack(torch.eye(3)).cpu(), torch.eye(3, dtype=torch.float16))
