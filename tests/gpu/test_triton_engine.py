from functools import partial

import pytest
import torch
from support import (
    FAMILIES,
    assert_all_returned,
    assert_matches_oracle,
    bits,
    greedy,
    mean_errors,
    oracle,
    prompt,
    save_model,
)

from kestrel import LLM, Parts, SamplingParams
from kestrel.course.reader.sampling import Sampling
from kestrel.engine.graphs import GraphRunner
from kestrel.engine.runner import Runner
from kestrel.engine.sampler import sample
from kestrel.kernels.triton.graphs import CudaGraphs


@pytest.fixture
def make(device):
    """On a card, decode is replayed from CUDA graphs. In the interpreter, from the same buffers."""
    runner = GraphRunner if device == "cuda" else partial(GraphRunner, record=lambda step: step)
    return partial(
        LLM,
        device=device,
        kernels="triton",
        dtype="float32",
        num_blocks=32,
        max_num_seqs=4,
        parts=Parts(runner=runner),
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_paged_chunked_and_cached_output_matches_transformers(make, families, family):
    shared = prompt(35)
    prompts = [[*shared, 7, 8], [*shared, 9], prompt(3, seed=1)]
    with make(families[family], max_num_batched_tokens=24) as llm:
        llm.engine.runner.kv.fill_(torch.nan)
        results = llm.generate(prompts, greedy(3))
        assert_all_returned(llm)
    assert [result.cached_tokens for result in results] == [0, 32, 0]
    assert_matches_oracle(oracle(families[family]), prompts, results)


def test_experts_run_without_graphs_and_match_transformers(make, tmp_path):
    sizes = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 40}
    folder, prompts = save_model(tmp_path, "qwen3_moe", **sizes), [prompt(9), prompt(3, seed=1)]
    with make(folder, parts=None) as llm:
        assert type(llm.engine.runner) is Runner
        assert_matches_oracle(oracle(folder), prompts, llm.generate(prompts, greedy(2)))


def test_blocks_go_to_disk_and_come_back_as_they_were(make, tiny, dtype, tmp_path):
    with make(tiny, dtype=dtype, cache_dir=tmp_path) as llm:
        llm.generate([prompt(36)], greedy(1))
        [warm] = llm.generate([prompt(36)], greedy(2))
    with make(tiny, dtype=dtype, cache_dir=tmp_path) as llm:
        [restarted] = llm.generate([prompt(36)], greedy(2))
        assert llm.stats()["disk_hit_blocks"] == 2
    assert bits(restarted) == bits(warm)


def test_preemption_changes_no_token(card, make, tiny):
    prompts = [prompt(30 + n, seed=n) for n in range(7)]
    with make(tiny, num_blocks=12, max_num_seqs=7) as llm:
        results = llm.generate(prompts, greedy(60))
        assert llm.stats()["preemptions"] > 0
        assert_all_returned(llm)
    assert_matches_oracle(oracle(tiny), prompts, results)


def test_a_graph_gives_the_bits_of_the_launches_that_it_recorded(card, make, tiny, dtype):
    prompts = [prompt(5 + 40 * n, seed=n) for n in range(4)]
    outputs = []
    for runner in (Runner, GraphRunner):
        with make(tiny, dtype=dtype, parts=Parts(runner=runner)) as llm:
            outputs.append([bits(result) for result in llm.generate(prompts, greedy(20))])
    assert outputs[0] == outputs[1]


def test_a_seed_gives_the_tokens_that_it_gives_on_a_cpu(card, make, tiny):
    settings = [{}, {"top_k": 5}, {"top_p": 0.7, "temperature": 0.6}, {"temperature": 0}]
    params = [SamplingParams(max_tokens=12, seed=3, ignore_eos=True, **s) for s in settings]
    with make(tiny) as gpu, LLM(tiny, device="cpu", kernels="reference", dtype="float32") as cpu:
        found, right = (llm.generate([prompt(9)] * 4, params) for llm in (gpu, cpu))
    assert [r.token_ids for r in found] == [r.token_ids for r in right]


def test_the_defaults_use_the_card(card, tiny):
    with LLM(tiny) as llm:
        assert type(llm.engine.runner.kernels).__name__ == "TritonKernels"
        assert llm.engine.runner.sizes == [1, 2, 4, 8, 16, 32, 48, 64]
        assert len(llm.generate([prompt(600)], greedy(5))[0].token_ids) == 5


def test_rounding_costs_no_more_than_in_transformers(card, dtype, tmp_path, record_property):
    """Promise 1, on layers of Qwen3-0.6B's shape."""
    shape = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 4}
    heads = {"num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128}
    folder = save_model(tmp_path, "qwen3", **shape, **heads)
    prompts = [prompt(20 + 90 * n, seed=n) for n in range(8)]
    with LLM(folder, dtype=dtype, num_blocks=512, max_num_seqs=8) as llm:
        results = llm.generate(prompts, greedy(64))
    exact = oracle(folder, device="cuda")
    if dtype == "float32":
        assert_matches_oracle(exact, prompts, results, tolerance=2e-3)
        return
    rounded = oracle(folder, getattr(torch, dtype), "cuda")
    ours, theirs = mean_errors(exact, rounded, prompts, results)
    record_property("error_ratio", ours / theirs)
    assert ours <= 1.25 * theirs


def test_closing_gives_the_card_its_memory_back(card, tiny):
    before = torch.cuda.memory_reserved()
    llm = LLM(tiny, num_blocks=1 << 17)
    pool = llm.engine.runner.kv.nbytes
    llm.generate([prompt(9)], greedy(3))
    llm.close()
    assert torch.cuda.memory_reserved() - before < pool // 2


@pytest.mark.parametrize("sampler", [sample, Sampling()], ids=["engine", "reader"])
def test_a_numpy_sampler_reads_the_cards_logits(card, make, tiny, sampler):
    params = SamplingParams(max_tokens=8, seed=3, top_k=5, ignore_eos=True)
    with make(tiny, parts=Parts(sampler=sampler)) as ours, make(tiny) as usual:
        [found], [right] = (llm.generate([prompt(9)], params) for llm in (ours, usual))
    assert found.token_ids == right.token_ids


def test_an_engines_graphs_outlive_anothers(card, make, tiny):
    with make(tiny) as first:
        [before] = first.generate([prompt(9)], greedy(20))
        make(tiny).close()
        assert bits(first.generate([prompt(9)], greedy(20))[0]) == bits(before)


def test_a_dead_graph_is_not_collected_while_another_is_recorded(card):
    count, record = torch.zeros(1, device="cuda"), CudaGraphs()
    held = [CudaGraphs()(partial(count.add_, 0))]

    def step():
        count.add_(1)
        if torch.cuda.is_current_stream_capturing():
            cycle = [held.pop()]
            cycle.append(cycle)
            del cycle
            _ = [[] for _ in range(100_000)]  # enough new objects to start a collection

    record(step)()
    assert count.item() == 2  # the first call, and the replay
