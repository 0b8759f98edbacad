"""Qwen3-MoE: right, the same bits, and only the experts in use are read."""

import json
import shutil
from collections import Counter
from random import Random

import numpy as np
import pytest
import torch
from safetensors import safe_open
from support import (
    assert_all_returned,
    assert_matches_oracle,
    bits,
    fickle,
    greedy,
    guessing_with,
    mean_errors,
    oracle,
    oracle_logprobs,
    prompt,
    save_model,
)

from kestrel import Parts
from kestrel.engine.graphs import GraphRunner
from kestrel.hybrid.experts import routing_for
from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.reference import ReferenceKernels
from kestrel.model.config import Experts, read_config
from kestrel.model.llama import Llama

PROMPTS = [prompt(n, seed=n) for n in (1, 17, 150)]
SIZES = {"num_experts": 11, "num_experts_per_tok": 3, "moe_intermediate_size": 40, "head_dim": 32}
MIXED = {"num_hidden_layers": 6, "decoder_sparse_step": 2, "mlp_only_layers": [3]}


@pytest.fixture(scope="module")
def moe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moe")
    return save_model(folder, "qwen3_moe", "500KB", **SIZES, norm_topk_prob=True)


def edited(folder, scratch, **changes):
    path = shutil.copytree(folder, scratch / "edited") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path.parent


def tensor_names(folder):
    files = (safe_open(path, "np") for path in folder.glob("*.safetensors"))
    return {name for file in files for name in file.keys()}  # noqa: SIM118


@pytest.mark.parametrize("kernels", ["cpu", "reference"])
def test_float32_equals_transformers(make, moe, tmp_path, kernels):
    mixed = save_model(tmp_path, "qwen3_moe", **SIZES, **MIXED)  # its weights are not normalised
    assert read_config(mixed).experts == Experts(11, 3, 40, False, (1, 5))
    for folder in (moe, mixed):
        results = make(folder, dtype="float32", kernels=kernels).generate(PROMPTS, greedy(12))
        assert_matches_oracle(oracle(folder), PROMPTS, results)


def test_bfloat16_is_no_worse_than_transformers(make, moe):
    results = make(moe).generate(PROMPTS, greedy(40))
    ours, theirs = mean_errors(oracle(moe), oracle(moe, torch.bfloat16), PROMPTS, results)
    assert 0 < ours <= 1.25 * theirs


def test_both_layouts_and_the_published_options_give_the_same_bits(make, moe, tmp_path):
    oracle(moe, torch.bfloat16).save_pretrained(fused := tmp_path / "a", save_original_format=False)
    assert "model.layers.1.mlp.experts.10.up_proj.weight" in tensor_names(moe)
    assert "model.layers.1.mlp.experts.gate_up_proj" in tensor_names(fused)
    published = edited(
        moe, tmp_path, num_local_experts=None, num_experts=11, rope_parameters=None,
        rope_theta=10_000.0, rope_scaling=None, max_window_layers=2, sliding_window=None,
        router_aux_loss_coef=0.001, output_router_logits=False, torch_dtype="bfloat16",
    )  # fmt: skip
    found = [list(map(bits, make(f).generate(PROMPTS, greedy()))) for f in (moe, fused, published)]
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("length", [1, 3])
def test_a_step_reads_only_the_experts_that_transformers_chooses(make, moe, length):
    class Counting(CpuKernels):
        def matmul(self, x, weight, out):
            read.append((id(weight), len(x)))
            super().matmul(x, weight, out)

    read, ids = [], prompt(length)
    llm = make(moe, kernels=Counting("float32"))
    read.clear()
    llm.generate([ids], greedy(1))
    scores = oracle(moe)(torch.tensor([ids]), output_router_logits=True).router_logits
    for layer, rows in zip(
        llm.engine.runner.model.weights.layers, (scores[0], scores[1][-1:]), strict=True
    ):  # only the last token goes through the last layer's experts
        expected = Counter(rows.topk(3).indices.flatten().tolist())
        assert len(expected) < 11
        for matrices in (layer.gate_up, layer.down):
            expert_of = {id(matrix): expert for expert, matrix in enumerate(matrices)}
            found = [(expert_of[matrix], count) for matrix, count in read if matrix in expert_of]
            assert found == sorted(expected.items())


@pytest.mark.parametrize("quantization", [None, "int8", "int4"])
def test_the_same_bits_however_a_request_is_run(make, moe, tmp_path, quantization):
    def new(**options):
        return make(moe, quantization=quantization, **options)

    def run(llm):
        results = llm.generate(prompts, greedy(20))
        assert list(map(bits, results)) == list(expected.values())
        assert_all_returned(llm)
        return [result.cached_tokens for result in results]

    prompts, alone = (
        [prompt(n, seed=n) for n in (30, 47, 63, 150)],
        new(enable_prefix_caching=False),
    )
    expected = {tuple(ids): bits(alone.generate([ids], greedy(20))[0]) for ids in prompts}
    run(new(max_num_batched_tokens=7))
    run(cramped := new(num_blocks=11, enable_prefix_caching=False))
    assert cramped.stats()["preemptions"]
    guesser = fickle(lambda ids, _: expected[tuple(ids)], Random(0))
    run(guessing := guessing_with(new(draft="ngram"), guesser))
    assert guessing.stats()["accepted_tokens"]
    with new(cache_dir=tmp_path) as llm:
        assert (run(llm), run(llm)) == ([0] * 4, [16, 32, 48, 144])
    with new(cache_dir=tmp_path) as llm:
        assert run(llm) == [16, 32, 48, 144]


@pytest.mark.parametrize(
    ("quantization", "widths", "error"), [("int8", (8, 8), 0.05), ("int4", (5, 6), 0.2)]
)
def test_experts_are_quantised_and_the_router_is_not(make, moe, quantization, widths, error):
    llm = make(moe, quantization=quantization)
    layer, plain = (x.engine.runner.model.weights.layers[0] for x in (llm, make(moe)))
    assert {(a.bits, b.bits) for a, b in zip(layer.gate_up, layer.down, strict=True)} == {widths}
    assert layer.router.dtype == np.float32 and np.array_equal(layer.router, plain.router)
    [result] = llm.generate([PROMPTS[1]], greedy(40))
    exact = oracle_logprobs(oracle(moe), PROMPTS[1], result.token_ids)[range(40), result.token_ids]
    assert 0 < np.abs(result.logprobs - exact.numpy()).mean() < error


@pytest.mark.parametrize("change", [{"num_experts_per_tok": 2}, {"norm_topk_prob": False}])
def test_the_same_weights_with_other_routing_share_no_blocks(make, moe, tmp_path, change):
    for folder, hits in (moe, 0), (edited(moe, tmp_path, **change), 0), (moe, 16):
        with make(folder, cache_dir=tmp_path / "kv") as llm:
            assert llm.generate([PROMPTS[1]], greedy(1))[0].cached_tokens == hits


def test_ties_and_nans_choose_real_and_distinct_experts():
    routing = routing_for(CpuKernels("float32"), Experts(5, 2, 1, True, (0,)), 3)
    router = routing.pack(np.array([[1], [2], [2], [2], [0]], np.float32))
    routes = routing.route(np.array([[1], [np.nan], [0]], np.float32), router)
    assert [(e, rows.tolist()) for e, rows, _ in routes] == [(0, [1, 2]), (1, [0, 1, 2]), (2, [0])]
    np.testing.assert_array_equal(routes[1][2], [0.5, np.nan, 0.5])


def test_the_routings_bits_do_not_change():
    """Stored blocks depend on them. If they must change, so must the CPU sets' `numerics` ids."""
    random, experts = np.random.default_rng(0), Experts(20, 4, 1, False, (0,))
    x, router = (random.integers(-99, 99, (n, 33)).astype(np.float32) / 97 for n in (40, 20))
    found = []
    for kernels in CpuKernels("float32"), ReferenceKernels("float32"):
        routing, out = routing_for(kernels, experts, 40), np.zeros_like(x)
        for expert, rows, weights in routing.route(kernels.upload(x), routing.pack(router)):
            values = kernels.upload(x + expert)[rows]
            routing.add(values, rows, weights, kernels.upload(out))
        found.append(out)
    np.testing.assert_allclose(*found, atol=1e-4)
    assert int(found[0].view(np.uint32).sum(dtype=np.uint64)) == 1435031164149


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"num_experts_per_tok": 12}, "num_experts_per_tok"),
        ({"num_local_experts": 10}, r"mlp\.gate\.weight"),
        ({"num_experts": 12}, "num_experts"),
        ({"moe_intermediate_size": 8}, r"experts\.0\.gate_proj"),
        ({"decoder_sparse_step": 0}, "decoder_sparse_step"),
        ({"mlp_only_layers": 1}, "mlp_only_layers"),
        ({"mlp_only_layers": [0]}, r"layers\.0\.mlp\.gate_proj"),
        ({"norm_topk_prob": "yes"}, "norm_topk_prob"),
        ({"shared_expert_intermediate_size": 64}, "shared_expert_intermediate_size"),
    ],
)
def test_an_option_that_does_not_fit_is_refused_by_name(make, moe, tmp_path, changes, named):
    with pytest.raises(ValueError, match=named):
        make(edited(moe, tmp_path, **changes))


class MyLlama(Llama):
    pass


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"tensor_parallel_size": 2}, "tensor_parallel_size"),
        ({"parts": Parts(model=MyLlama)}, "model"),
        ({"parts": Parts(runner=GraphRunner)}, "CUDA graph"),
    ],
)
def test_a_feature_that_lacks_experts_is_refused_by_name(make, moe, options, named):
    with pytest.raises(ValueError, match=f"(?s)(?=.*experts).*{named}"):
        make(moe, **options)


def test_a_draft_may_have_experts(make, moe):
    llm = guessing_with(make(moe, draft=str(moe)))
    [guessed], [plain] = (x.generate([PROMPTS[1]], greedy(20)) for x in (llm, make(moe)))
    assert bits(guessed) == bits(plain)
    assert llm.stats()["accepted_tokens"]
