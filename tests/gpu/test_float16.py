"""float16 is a T4's only 16-bit type: how near the real model comes to its limit, and overflow."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import greedy, save_model

pytest.importorskip("triton", reason="Triton has no wheel for this system")

from benchmarks.gpu_float16 import Float16Kernels, measure
from kestrel import LLM
from kestrel.kernels.check import Shape, errors
from kestrel.kernels.triton.kernel_set import TritonKernels

LIMIT, BAD = torch.finfo(torch.float16).max, 9


def test_the_benchmark_rounds_where_the_triton_kernels_do(device):
    shape = Shape(2, 1, 16, width=40, sequences=((0, 16),), rows=4)
    ours, theirs = (errors(k, shape) for k in (Float16Kernels(), TritonKernels("float16", device)))
    assert ours == pytest.approx(theirs, rel=0.05, abs=1e-6)


def test_the_real_model_is_far_from_the_limit(device, smollm):
    if device == "cuda":
        pytest.skip("it uses no card, and needs a download")
    found = measure(smollm, 4, 4)
    peaks = {name: peak for name, peak in found["peaks"].items() if "float32" not in name}
    assert len(peaks) == 6 and max(peaks, key=peaks.get) == "gated"
    assert 2000 < peaks["gated"] < LIMIT / 10
    assert max(row["max_kl"] for row in found["prompts"]) < 0.01


@pytest.fixture
def overflowing(tmp_path):
    """The token BAD alone has a first dimension, which the first MLP makes too large."""
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    folder = save_model(tmp_path, num_key_value_heads=1, num_hidden_layers=3, **shape)
    weights = load_file(folder / "model.safetensors")
    weights["model.embed_tokens.weight"][:, 0] = torch.arange(331) == BAD
    weights["model.layers.0.self_attn.o_proj.weight"][0] = 0
    for name in ("gate", "up"):
        weights[f"model.layers.0.mlp.{name}_proj.weight"][0, 0] = 1000
    save_file({name: x.clone() for name, x in weights.items()}, folder / "model.safetensors")
    return folder


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's NumPy sees the overflow
def test_an_overflow_ends_its_own_request_and_spoils_no_shared_block(pretend, overflowing):
    pretend(multiprocessors=1)
    how, shared = {"num_blocks": 8, "block_size": 2, "max_num_seqs": 2}, [3, 4]
    with LLM(overflowing, **how) as llm:
        bad, good = (llm.engine.add_request(ids, greedy(1)) for ids in ([*shared, BAD, 5], [6, 7]))
        llm.engine.step()
        assert (bad.finish_reason, good.finish_reason) == ("error", "length")
        assert isinstance(bad.error, FloatingPointError) and "dtype='float32'" in str(bad.error)
        [after] = llm.generate([[*shared, 5]], greedy(1))
    with LLM(overflowing, device="cpu", kernels="reference", dtype="float32", **how) as llm:
        right, cured = llm.generate([[*shared, 5], [*shared, BAD, 5]], greedy(1))
    assert after.cached_tokens == 2 and np.isfinite(cured.logprobs).all()
    np.testing.assert_allclose(after.logprobs, right.logprobs, atol=0.01)
