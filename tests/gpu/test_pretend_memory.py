"""Whether the book's models fit Colab's T4 and its host, by the engine's own allocations.

The stand-in for the card counts every tensor at its real size, and computes nothing.
"""

import gc
import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

pytest.importorskip("triton", reason="Triton has no wheel for this system")

from pretend_card import CONTEXT, MIB, T4_BYTES

from benchmarks import gpu_kernels
from benchmarks.gpu_engine import QWEN3_06B
from kestrel import LLM, Parts, SamplingParams
from kestrel.base.collector import gc_paused
from kestrel.cache.tiered import IN_FLIGHT_BYTES
from kestrel.devices import choose_kernels
from kestrel.engine.request import Request
from kestrel.kernels.triton.sampler import sample_on_device
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.config import read_config

GIB = 1 << 30
HOST, PROGRAMS = 12.7e9, 4e9  # Colab's, and an allowance for Jupyter, PyTorch, CUDA and numba
DEAREST = SamplingParams(max_tokens=2, top_p=0.9, logprobs=True, ignore_eos=True)


def smollm2(hidden, mlp, layers, heads, kv_heads):
    return {
        "model_type": "llama", "vocab_size": 49152, "max_position_embeddings": 8192,
        "hidden_size": hidden, "intermediate_size": mlp, "num_hidden_layers": layers,
        "num_attention_heads": heads, "num_key_value_heads": kv_heads, "tie_word_embeddings": True,
    }  # fmt: skip


MODELS = {
    "135M": smollm2(576, 1536, 30, 9, 3),
    "1.7B": smollm2(2048, 8192, 24, 32, 32),
    "Qwen3-0.6B": QWEN3_06B | {"model_type": "qwen3"},
}


class Zeros(Checkpoint):
    """A model's tensors at their real sizes, from its config alone."""

    def __init__(self, model, revision=None):
        self.folder, self.config = Path(model), read_config(Path(model))
        self.unread = {"model.embed_tokens.weight"}

    def read(self, name, *shape):
        self.unread.discard(name)
        return np.zeros(shape, np.uint16)


@pytest.fixture
def t4(pretend):
    return pretend(computes=False)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr("kestrel.drafts.Checkpoint", Zeros)  # a draft's
    for name, config in MODELS.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(config))

    def load(name, draft=None, **options):
        draft = draft and tmp_path / draft
        return LLM(tmp_path / name, draft=draft, parts=Parts(checkpoint=Zeros), **options)

    return load


@pytest.mark.parametrize(
    ("name", "options", "beside", "tokens"),
    [
        ("135M", {}, 0, 500_000),
        ("1.7B", {"draft": "135M"}, 0, 40_000),
        # `gpu_engine` keeps transformers' copy of the weights on the card.
        (
            "Qwen3-0.6B",
            {"max_num_seqs": 256, "max_num_batched_tokens": 8192},
            1_192_000_000,
            80_000,
        ),
    ],
)
def test_a_full_step_fits_beside_the_default_pool(t4, load, name, options, beside, tokens):
    _peer = torch.empty(beside, dtype=torch.uint8, device="cuda")
    with load(name, **options) as llm:
        rows, pool = llm.options.max_num_seqs, 16 * llm.stats()["total_blocks"]
        llm.generate([[n, n + 1] for n in range(rows)], DEAREST)
        assert (llm.stats()["steps"], t4.replays > 0) == (2, True)
    assert tokens < pool < 1.1 * tokens
    assert t4.peak + IN_FLIGHT_BYTES < T4_BYTES - GIB


def test_the_samplers_memory_does_not_grow_with_the_batch(t4):
    logits = torch.empty(256, QWEN3_06B["vocab_size"], device="cuda")
    before = t4.used
    sample_on_device(logits, [Request([0], DEAREST) for _ in logits])
    assert logits.nbytes < t4.peak - before < 256 * MIB


def test_an_engine_that_crowds_out_another_is_named_and_one_that_was_dropped_is_not_in_the_way(
    t4, load
):
    with gc_paused():
        cycle = [load("135M", max_num_seqs=1)]
        cycle.append(cycle)
        load("135M", max_num_seqs=1).close()
        with pytest.raises(ValueError, match=r"not enough memory for this model.*another engine"):
            load("1.7B", max_num_seqs=1)
        del cycle
        tracemalloc.start()
        with load("1.7B", max_num_seqs=1, dtype="float32") as llm:  # the cure for an overflow
            host = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert 16 * llm.stats()["total_blocks"] > 8192
    assert 200e6 < host < 300e6  # the table of tokens: weights pass through one tensor at a time


def test_the_kernel_benchmarks_largest_tensors_fit(t4, monkeypatch):
    monkeypatch.setattr(gpu_kernels, "gpu_seconds", lambda work, calls=1: [work(), 1.0][1])
    decode = gpu_kernels.decode_attention(choose_kernels("triton", "cuda"), 1.0)
    assert len([*decode, *gpu_kernels.strides(), *gpu_kernels.softmaxes()]) == 19
    assert 4 * GIB < t4.peak < T4_BYTES / 2


def test_the_host_could_hold_all_of_a_chapters_engines_at_once(t4, load):
    """A CPU's engine has the same 16-bit weights, and its pool takes memory only as it fills."""
    chapters = Path(__file__).parents[2].glob("notebooks/*.ipynb")
    codes = [
        "".join("".join(c["source"]) for c in cells if c["cell_type"] == "code")
        for cells in (json.loads(path.read_bytes())["cells"] for path in chapters)
    ]
    most = max(len(re.findall(r"\b(LLM|my_engine)\(", code)) for code in codes)
    gc.collect()
    with load("135M", max_num_seqs=1, num_blocks=8192 // 16):
        each = t4.used - CONTEXT
    assert most > 5 and PROGRAMS + most * each < HOST
