"""Gemma 3, Mistral, LFM2 and Qwen3.5: right, with the same bits, or refused by name."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch
import transformers
from hybrids import COMMON, HYBRIDS, LINEAR, assert_slots_add_up, republished, save_hybrid
from support import (
    assert_matches_oracle,
    bits,
    fickle,
    greedy,
    guessing_with,
    mean_errors,
    oracle,
    oracle_logprobs,
    prompt,
)

from kestrel import Parts, SamplingParams
from kestrel.cache.store import DiskStore
from kestrel.engine.scheduler import Scheduler
from kestrel.hybrid.checkpoint import open_checkpoint, read_hybrid_config
from kestrel.hybrid.config import FULL
from kestrel.model.checkpoint import Checkpoint
from kestrel.model.llama import Llama
from kestrel.serve.batch import weights_fingerprint

PROMPTS = [prompt(length, length) for length in (1, 9, 45, 290)]
each_family = pytest.mark.parametrize("family", HYBRIDS)


def written(folder):
    return json.loads((folder / "config.json").read_text())


@each_family
@pytest.mark.parametrize("kernels", ["cpu", "reference"])
def test_float32_follows_transformers(make, hybrids, family, kernels):
    llm = make(hybrids[family], dtype="float32", kernels=kernels, max_num_batched_tokens=100)
    model = oracle(hybrids[family])
    for hits in ([0, 0, 0, 0], [0, 0, 32, 288]):
        results = llm.generate(PROMPTS, greedy(12))
        assert_matches_oracle(model, PROMPTS, results)
        assert [result.cached_tokens for result in results] == hits


@each_family
def test_bf16_errs_no_more_than_transformers_does(make, hybrids, family):
    folder = hybrids[family]
    results = make(folder).generate(PROMPTS, greedy(12))
    ours, theirs = mean_errors(oracle(folder), oracle(folder, torch.bfloat16), PROMPTS, results)
    assert ours <= 1.25 * theirs


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("gemma3", {"sliding_window": 270, "head_dim": 256, "num_key_value_heads": 1}),
        ("gemma3", {"sliding_window": 1}),
        ("gemma3", {"sliding_window_pattern": 1}),  # no layer has a window
        ("lfm2", {"conv_L_cache": 5, "block_auto_adjust_ff_dim": False}),
        ("lfm2", {"full_attn_idxs": [0, 1, 2]}),
    ],
)
def test_unusual_shapes(make, tmp_path, family, changes):
    folder, ids = save_hybrid(tmp_path / "model", family, **changes), [prompt(560)]
    results = []
    for chunk in (512, 7):
        options = {"max_num_batched_tokens": chunk, "cache_dir": tmp_path / "cache"}
        with make(folder, dtype="float32", **options) as llm:
            results += llm.generate(ids, greedy(3))
    assert_matches_oracle(oracle(folder), ids, results[:1], 3e-4)
    assert (bits(results[1]), results[1].cached_tokens) == (bits(results[0]), 544)


GEMMA_4 = COMMON | {  # as version 4 of transformers wrote it
    "model_type": "gemma3_text",
    "attn_logit_softcapping": None,
    "cache_implementation": "hybrid",
    "head_dim": 20,
    "hidden_activation": "gelu_pytorch_tanh",
    "query_pre_attn_scalar": 12,
    "rope_local_base_freq": 10000,
    "rope_scaling": LINEAR,
    "rope_theta": 1000000,
    "sliding_window": 10,
    "sliding_window_pattern": 2,
}
LFM_4 = {key: value for key, value in COMMON.items() if key != "intermediate_size"} | {
    "model_type": "lfm2",
    "architectures": ["Lfm2ForCausalLM"],
    **{"block_auto_adjust_ff_dim": True, "block_dim": 72, "block_ff_dim": 100},
    **{"block_ffn_dim_multiplier": 1.0, "block_mlp_init_scale": 1.0, "block_multiple_of": 8},
    **{"block_norm_eps": 1e-5, "block_out_init_scale": 1.0, "block_use_swiglu": True},
    **{"block_use_xavier_init": True, "conv_L_cache": 3, "conv_bias": False, "conv_dim": 72},
    **{"conv_dim_out": 72, "conv_use_xavier_init": True, "full_attn_idxs": [1], "num_heads": 6},
    **{"norm_eps": 1e-5, "rope_theta": 1e6, "tie_embedding": True, "use_pos_enc": True},
}
GEMMA_WITH_IMAGES = {
    "model_type": "gemma3",
    "architectures": ["Gemma3ForConditionalGeneration"],
    **{"boi_token_index": 300, "eoi_token_index": 301, "image_token_index": 302},
    **{"eos_token_id": [1, 2], "mm_tokens_per_image": 256, "torch_dtype": "bfloat16"},
    "text_config": GEMMA_4,
    "vision_config": {"model_type": "siglip_vision_model"},
}
QWEN_ROPE = {"mrope_interleaved": True, "mrope_section": [2, 1, 1], "partial_rotary_factor": 0.25}
QWEN_WITH_IMAGES = {
    "model_type": "qwen3_5",
    "architectures": ["Qwen3_5ForConditionalGeneration"],
    **{"image_token_id": 300, "vision_start_token_id": 301, "tie_word_embeddings": False},
    "text_config": COMMON
    | HYBRIDS["qwen3_5"][1]
    | {"model_type": "qwen3_5_text", "attn_output_gate": True, "mamba_ssm_dtype": "float32"}
    | {"mlp_only_layers": [], "mtp_num_hidden_layers": 1, "mtp_use_dedicated_embeddings": False}
    | {"rope_parameters": QWEN_ROPE | {"rope_type": "default", "rope_theta": 10000}},
    "vision_config": {"model_type": "qwen3_5"},
}
SEEING = "vision_tower.vision_model.post_layernorm.bias", "multi_modal_projector.norm.weight"


@pytest.mark.parametrize(
    ("family", "config", "prefix", "others"),
    [
        ("gemma3", GEMMA_4, "model.", ()),
        ("gemma3", GEMMA_WITH_IMAGES, "language_model.model.", SEEING),
        ("gemma3", GEMMA_WITH_IMAGES, "model.language_model.", [f"model.{x}" for x in SEEING]),
        ("lfm2", LFM_4, "model.", ()),
        ("qwen3_5", QWEN_WITH_IMAGES, "model.language_model.", ["model.visual.x", "mtp.fc.weight"]),
    ],
)
def test_the_published_layouts(make, hybrids, alone_on, tmp_path, family, config, prefix, others):
    folder = republished(hybrids[family], tmp_path / "model", config, prefix, others)
    llm = make(folder)
    [result] = llm.generate([PROMPTS[2]], greedy())
    assert bits(result) == alone_on(hybrids[family])(PROMPTS[2], greedy())
    assert 2 in llm.engine.eos_ids
    assert weights_fingerprint(open_checkpoint(folder), None).startswith("kestrel-1-")


@pytest.mark.parametrize("family", ["gemma3", "qwen3_5"])
def test_a_multimodal_model_that_transformers_saved(make, hybrids, tmp_path, family):
    vision = {"hidden_size": 8, "intermediate_size": 8}
    vision |= {
        "gemma3": {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32},
        "qwen3_5": {"depth": 1, "num_heads": 1, "out_hidden_size": 72},
    }[family]
    text = oracle(hybrids[family])
    parts = {"text_config": text.config.to_dict(), "vision_config": vision}
    config = transformers.AutoConfig.for_model(family, **parts)
    whole = transformers.AutoModelForImageTextToText.from_config(config).eval()
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.save_pretrained(tmp_path)
    results = make(tmp_path, dtype="float32").generate(PROMPTS[1:3], greedy())
    assert_matches_oracle(whole, PROMPTS[1:3], results)


@pytest.mark.parametrize("name", ["gemma3_text", "lfm2", "qwen3_5_text"])
def test_an_option_left_out_has_transformers_default(tmp_path, name):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": name}))
    sparse = read_hybrid_config(tmp_path)
    transformers.AutoConfig.from_pretrained(tmp_path).save_pretrained(tmp_path)
    assert len(written(tmp_path)) > 15 and read_hybrid_config(tmp_path) == sparse


@pytest.mark.parametrize(
    ("family", "changes", "named"),
    [
        ("gemma3", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3", {"hidden_activation": "relu"}, "relu"),
        ("gemma3", {"rope_scaling": {"rope_type": "yarn"}}, "yarn"),
        ("gemma3", {"layer_types": [FULL]}, "3 entries"),
        ("gemma3", {"model_type": "gemma2"}, "gemma2.*qwen3_5"),
        ("lfm2", {"conv_bias": True}, "conv_bias"),
        ("lfm2", {"layer_types": ["conv", "mamba", "conv"]}, "mamba"),
        ("qwen3_5", {"attn_output_gate": False}, "attn_output_gate"),
        ("qwen3_5", {"linear_num_key_heads": 3}, "linear_num_key_heads"),
        ("qwen3_5", {"quantization_config": {"bits": 4}}, "quantization_config"),
    ],
)
def test_an_option_that_we_lack_is_refused(make, hybrids, tmp_path, family, changes, named):
    (tmp_path / "config.json").write_text(json.dumps(written(hybrids[family]) | changes))
    with pytest.raises(ValueError, match=named):
        make(tmp_path)


class Mine(Scheduler):
    pass


class MyModel(Llama):
    pass


@pytest.mark.parametrize("family", ["gemma3", "qwen3_5"])
def test_other_combinations_are_refused_by_name(make, hybrids, tiny, family):
    for options, named in [
        ({"tensor_parallel_size": 2}, "tensor_parallel_size"),
        ({"kv_cache_dtype": "int8"}, "kv_cache_dtype"),
        ({"parts": Parts(scheduler=Mine)}, "own scheduler"),
        ({"parts": Parts(model=MyModel)}, "own model"),
        ({"parts": Parts(store=lambda *x: DiskStore(*x)), "cache_dir": "unused"}, "own store"),
        ({"parts": Parts(checkpoint=lambda *x: Checkpoint(*x))}, "Gemma3|Qwen3_5"),  # a browser's
    ]:
        with pytest.raises(ValueError, match=named):
            make(hybrids[family], **options)
    with pytest.raises(ValueError, match="A draft model cannot be"):
        make(tiny, draft=hybrids[family])


def test_mistral_still_runs_as_a_llama_and_the_two_share_blocks(make, tmp_path):
    folder, ids = save_hybrid(tmp_path / "model", "mistral", sliding_window=300), prompt(280)
    with make(folder, parts=Parts(model=MyModel, scheduler=Mine), cache_dir=tmp_path / "a") as old:
        [before] = old.generate([ids], greedy(99))
    assert (len(before.token_ids), before.finish_reason) == (20, "length")
    for cache, hit in (("a", 272), ("b", 0)):
        with make(folder, cache_dir=tmp_path / cache) as new:
            [after] = new.generate([ids], greedy(30))
        assert (after.cached_tokens, after.logprobs[:20]) == (hit, before.logprobs)
        assert len(after.token_ids) == 30
    with pytest.raises(ValueError, match=r"own scheduler.*max_model_len within 300"):
        make(folder, parts=Parts(scheduler=Mine), max_model_len=301)


@each_family
@pytest.mark.parametrize(("block_size", "chunk"), [(16, 512), (16, 37), (5, 1), (48, 64)])
def test_batches_chunks_and_blocks_change_no_bit(
    make, hybrids, alone_on, family, block_size, chunk
):
    llm = make(hybrids[family], block_size=block_size, max_num_batched_tokens=chunk, num_blocks=99)
    params = SamplingParams(max_tokens=20, seed=5, logprobs=True, ignore_eos=True)
    for _ in range(2):
        results = llm.generate(PROMPTS, params)
        assert list(map(bits, results)) == [alone_on(hybrids[family])(p, params) for p in PROMPTS]
    assert results[-1].cached_tokens == 289 // block_size * block_size
    assert_slots_add_up(llm)


@each_family
@pytest.mark.parametrize("quantization", ["int8", "int4"])
def test_quantised_weights(make, hybrids, alone_on, family, quantization):
    folder, ids = hybrids[family], PROMPTS[2]
    llm = make(folder, quantization=quantization, max_num_batched_tokens=13)
    result = llm.generate(PROMPTS[:3], greedy(12))[2]
    assert bits(result) == alone_on(folder, quantization=quantization)(ids, greedy(12))
    truth = oracle_logprobs(oracle(folder), ids, result.token_ids)[range(12), result.token_ids]
    error = np.abs(truth.numpy() - result.logprobs).mean()
    assert 0 < error < {"int8": 0.1, "int4": 0.25}[quantization]


@each_family
def test_rejected_guesses_leave_no_trace(make, hybrids, alone_on, family):
    alone, llm = alone_on(hybrids[family]), make(hybrids[family], draft="ngram", block_size=4)
    guessing_with(llm, fickle(alone, Random(0)))
    results = llm.generate(PROMPTS[:3], greedy(40))
    assert list(map(bits, results)) == [alone(ids, greedy(40)) for ids in PROMPTS[:3]]
    assert llm.stats()["proposed_tokens"] > llm.stats()["accepted_tokens"] > 20
    [again] = llm.generate([ids := PROMPTS[2] + results[2].token_ids], greedy())
    assert (bits(again), again.cached_tokens) == (alone(ids, greedy()), 84)
    assert_slots_add_up(llm)


def test_a_llama_can_guess_for_a_hybrid(make, hybrids, alone_on, tiny):
    llm = guessing_with(make(hybrids["lfm2"], draft=tiny))
    [result] = llm.generate([PROMPTS[2]], greedy())
    assert bits(result) == alone_on(hybrids["lfm2"])(PROMPTS[2], greedy())
    assert llm.stats()["proposed_tokens"] > 0


@each_family
@pytest.mark.parametrize("chunk", [1, 16, 21, 512])
def test_a_prompts_log_probabilities(make, hybrids, alone_on, family, chunk):
    ids, params = PROMPTS[2], greedy(30)
    tokens, logprobs = alone_on(hybrids[family])(ids, params)
    llm = make(hybrids[family], max_num_batched_tokens=chunk, max_num_seqs=4)
    scoring = replace(greedy(5), prompt_logprobs=True)
    for result in llm.generate([ids + tokens[:25]] * 2, scoring):
        assert result.prompt_logprobs[len(ids) :] + result.logprobs == logprobs
    assert_slots_add_up(llm)


@each_family
def test_a_step_that_fails_can_be_run_again(make, hybrids, alone_on, monkeypatch, family):
    llm = make(hybrids[family])
    request = llm.engine.add_request(PROMPTS[2], greedy())
    llm.engine.step()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(llm.engine.runner.model, "_narrow", lambda *_: 1 / 0)  # after every mixer
        llm.engine.step()
    while llm.engine.has_unfinished_requests():
        llm.engine.step()
    assert bits(request.result) == alone_on(hybrids[family])(PROMPTS[2], greedy())
