"""The engine's own capture and replay, on a stand-in for a card that refuses what CUDA would."""

import gc

import numpy as np
import pytest
import torch
from support import assert_matches_oracle, bits, greedy, guessing_with, oracle, prompt, save_model

pytest.importorskip("triton", reason="Triton has no wheel for this system")

from pretend_card import CONTEXT, CardError

from kestrel import LLM, Parts, SamplingParams
from kestrel.engine.runner import Runner
from kestrel.kernels.triton.graphs import CudaGraphs
from kestrel.kernels.triton.kernel_set import TritonKernels

SMALL = {"num_blocks": 12, "block_size": 4, "max_num_seqs": 4, "max_model_len": 64}
SHAPE = {"hidden_size": 32, "intermediate_size": 32, "vocab_size": 64, "head_dim": 16}
SHAPE |= {"num_attention_heads": 2, "num_key_value_heads": 1}


@pytest.fixture
def small(tmp_path):
    """The interpreter's time goes by the number of programs, so the model has few."""
    return lambda family, layers=1: save_model(tmp_path, family, **SHAPE, num_hidden_layers=layers)


@pytest.fixture
def t4(pretend):
    return pretend(multiprocessors=1)


def recorded(step):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    return graph


def test_a_replay_reads_new_values_at_old_addresses_with_old_scalars(t4):
    kernels, calls = TritonKernels("float32"), []
    x, scale, out = (torch.ones(shape, device="cuda") for shape in [(1, 16), 16, (1, 16)])
    now = {"x": x, "eps": 3.0, "factor": 10}

    def step():
        calls.append(kernels.rms_norm(now["x"], None, scale, now["eps"], out))
        out.mul_(now["factor"])

    replay = CudaGraphs()(step)
    assert out[0, 0].item() == pytest.approx(5)  # the warm-up ran, and the capture did not
    now |= {"x": x + 1, "eps": 0.0, "factor": 1}
    x.fill_(-1)
    replay()
    assert (out[0, 0].item(), len(calls)) == (pytest.approx(-5), 2)


@pytest.mark.parametrize(
    ("fault", "step"),
    [
        ("an allocation", lambda x: x + 1),
        ("an allocation", lambda x: torch.empty(1, device="cuda")),
        ("an allocation", lambda x: torch.mm(x, x, out=x)),  # cuBLAS's workspace
        ("a synchronisation", lambda x: x[0, 0].item()),
        ("a synchronisation", lambda x: x.tolist()),
        ("a synchronisation", lambda x: x.nonzero()),
        ("a synchronisation", lambda x: torch.cuda.synchronize()),
        ("to or from the host", lambda x: x.cpu()),
        ("to or from the host", lambda x: x.copy_(torch.ones(2, 2))),
        ("to or from the host", lambda x: TritonKernels("float32").upload(np.ones(1))),
        ("a compilation", lambda x: TritonKernels("float32").swiglu(x, x[:1])),
        ("both the card and the host", lambda x: x.add_(torch.ones(2))),
        ("a tensor of the host", lambda x: TritonKernels("float32").swiglu(x, torch.ones(2, 1))),
    ],
)
def test_the_stand_in_refuses_in_a_capture(t4, fault, step):
    x = torch.ones(2, 2, device="cuda")
    with pytest.raises(CardError, match=fault):
        recorded(lambda: step(x))


@pytest.mark.parametrize(
    ("fault", "spoil"),
    [
        ("freed", lambda held: held.clear()),
        ("address has changed", lambda held: held[0].set_(held[0].clone())),
        ("address has changed", lambda held: held[0].resize_(1 << 16)),
    ],
)
def test_the_stand_in_refuses_at_a_replay(t4, fault, spoil):
    held = [torch.zeros(4, device="cuda")]
    graph = recorded(lambda: held[0].add_(1))
    graph.replay()
    assert held[0].tolist() == [1] * 4
    spoil(held)
    with pytest.raises(CardError, match=fault):
        graph.replay()


def test_the_stand_in_refuses_a_race_between_streams(t4):
    x = torch.zeros(4, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()), pytest.raises(CardError, match="did not wait"):
        x.add_(1)


def test_a_graph_that_is_freed_takes_its_streams_workspace(t4):
    x, out, record = torch.eye(2, device="cuda"), torch.empty(2, 2, device="cuda"), CudaGraphs()
    replay = record(lambda: torch.mm(x, x, out=out))
    record(list)
    replay()
    record.graphs.pop()
    with pytest.raises(CardError, match="freed"):
        replay()


def test_padded_replays_match_transformers(pretend, small):
    folder, prompts = small("qwen3", layers=2), [prompt(n, n, 64) for n in (2, 3, 7)]
    card = pretend(multiprocessors=1)
    with LLM(folder, dtype="float32", **SMALL) as llm:
        llm.engine.runner.kv[:, :, :, :-1].fill_(torch.nan)
        results = llm.generate(prompts, [greedy(2), greedy(3), greedy(4)])
    assert card.replays == 3  # of three rows padded to four, of two, and of one
    assert_matches_oracle(oracle(folder), prompts, results)


@pytest.mark.parametrize(
    ("family", "quantization"), [("qwen2", None), ("smollm3", "int8"), ("llama", "int4")]
)
def test_a_replay_gives_the_bits_of_the_launches_in_float16(pretend, small, family, quantization):
    folder, found, card = small(family), [], pretend(multiprocessors=1)
    params = SamplingParams(max_tokens=3, seed=1, top_p=0.9, logprobs=True, ignore_eos=True)
    for parts in (Parts(runner=Runner), Parts()):
        with LLM(
            folder, quantization=quantization, parts=parts, **SMALL | {"max_num_seqs": 1}
        ) as llm:
            assert llm.engine.runner.kv.dtype == torch.float16
            found.append(bits(llm.generate([prompt(3, vocab=64)], params)[0]))
    assert found[0] == found[1] and card.replays == 2


def test_guesses_penalties_and_scores_go_through_graphs(pretend, small):
    folder, ids = small("llama"), prompt(3, vocab=64)
    how = {"temperature": 0, "ignore_eos": True, "presence_penalty": 1, "prompt_logprobs": True}
    params = SamplingParams(max_tokens=4, **how)
    with LLM(folder, device="cpu", kernels="reference", dtype="float32", **SMALL) as llm:
        [right] = llm.generate([ids], params)
    pretend(multiprocessors=1)
    with LLM(folder, dtype="float32", draft=folder, **SMALL | {"max_num_batched_tokens": 3}) as llm:
        [found] = guessing_with(llm).generate([ids], params)
        assert llm.stats()["proposed_tokens"] > 0
    assert found.token_ids == right.token_ids
    np.testing.assert_allclose(found.prompt_logprobs[1:], right.prompt_logprobs[1:], atol=1e-4)


def test_an_engines_graphs_outlive_anothers_and_both_give_their_memory_back(pretend, small):
    folder, ids, how = small("llama"), prompt(2, vocab=64), SMALL | {"max_num_seqs": 1}
    card = pretend(multiprocessors=1)
    with LLM(folder, **how) as first:
        [before] = first.generate([ids], greedy(2))
        LLM(folder, kernels=first.engine.runner.kernels, **how).close()
        assert bits(first.generate([ids], greedy(2))[0]) == bits(before)
    gc.collect()
    assert card.used == CONTEXT + card.workspaces[0].nbytes


def test_an_engine_that_replaces_a_recorded_buffer_is_caught(pretend, small):
    folder = small("llama")
    pretend(multiprocessors=1)
    with LLM(folder, **SMALL | {"max_num_seqs": 1}) as llm:
        llm.engine.runner.model.angles = llm.engine.runner.model.angles.clone()
        with pytest.raises(CardError, match="freed"):
            llm.generate([prompt(2, vocab=64)], greedy(2))
