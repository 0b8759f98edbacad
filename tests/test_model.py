"""Promise 1 on tiny checkpoints, and what the loader refuses."""

import json
import shutil
from itertools import product

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import (
    FAMILIES,
    LLAMA3_ROPE,
    assert_matches_oracle,
    bits,
    greedy,
    mean_errors,
    oracle,
    prompt,
    save_model,
)

from kestrel import SamplingParams
from kestrel.model.config import read_config, read_eos_ids

PROMPTS = [prompt(n, seed=n) for n in (1, 17, 100, 300)]


@pytest.fixture
def copy(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, changes):
    tensors = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()} | changes
    save_file({k: v for k, v in tensors.items() if v is not None}, folder / "model.safetensors")


@pytest.mark.parametrize("kernels", ["cpu", "reference"])
@pytest.mark.parametrize("family", FAMILIES)
def test_float32_equals_transformers(make, families, family, kernels):
    results = make(families[family], dtype="float32", kernels=kernels).generate(PROMPTS, greedy(20))
    assert_matches_oracle(oracle(families[family]), PROMPTS, results)


@pytest.mark.parametrize("family", FAMILIES)
def test_bfloat16_is_no_worse_than_transformers(make, families, family):
    folder = families[family]
    results = make(folder).generate(PROMPTS, greedy(40))
    ours, theirs = mean_errors(oracle(folder), oracle(folder, torch.bfloat16), PROMPTS, results)
    assert 0 < ours <= 1.25 * theirs


def test_the_families_cover_shards_and_both_kinds_of_head(families):
    tied = [name for name, folder in families.items() if read_config(folder).tied]
    assert tied == ["llama", "qwen2", "smollm3"]
    assert len(list(families["qwen3"].glob("*.safetensors"))) > 1


def test_rope_options_as_transformers_4_wrote_them(families, tmp_path):
    old = shutil.copytree(families["llama3"], tmp_path / "old")
    scaling = {k: v for k, v in LLAMA3_ROPE.items() if k != "rope_theta"}
    edit_config(old, rope_parameters=None, rope_theta=5000, rope_scaling=scaling)
    assert read_config(old) == read_config(families["llama3"])


def test_a_config_saved_on_windows(copy, tiny):
    path = copy / "config.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read_config(copy) == read_config(tiny)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "gemma2"}, "gemma2"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"attention_bias": True}, "attention_bias"),
        ({"mlp_bias": True}, "mlp_bias"),
        ({"hidden_act": "gelu"}, "gelu"),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, "linear"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "yarn"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"rope_scaling": "llama3"}, "rope_scaling"),
        ({"sliding_window": 128}, "sliding_window"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "sliding_attention"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ({"hidden_size": "120"}, "hidden_size"),
        ({"num_key_value_heads": 4}, "num_key_value_heads"),
        ({"intermediate_size": 64}, "gate_proj"),
        ({"num_hidden_layers": 1}, "layers.1"),
        ({"tie_word_embeddings": False}, "lm_head"),
    ],
)
def test_an_option_that_we_lack_is_refused_by_name(make, copy, changes, named):
    edit_config(copy, **changes)
    with pytest.raises(ValueError, match=named):
        make(copy)


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("model.layers.0.self_attn.q_proj.bias", torch.ones(120)),
        ("model.norm.weight", None),
        ("model.norm.weight", torch.ones(120, dtype=torch.int8)),
        ("lm_head.weight", torch.ones(330, 120)),
    ],
)
def test_a_tensor_that_does_not_fit_is_refused_by_name(make, copy, name, tensor):
    edit_weights(copy, {name: tensor})
    with pytest.raises(ValueError, match=name):
        make(copy)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_broken_download_is_named(make, copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-20])
    with pytest.raises(ValueError, match=name):
        make(copy)


def test_a_merged_fine_tune_that_says_tied_uses_its_own_head(make, copy, alone):
    head = torch.tensor(np.random.default_rng(1).integers(-100, 101, (331, 120))) / 512
    edit_weights(copy, {"lm_head.weight": head})
    results = make(copy, dtype="float32").generate(PROMPTS, greedy())
    assert_matches_oracle(oracle(copy), PROMPTS, results)
    assert results[1].token_ids != alone(PROMPTS[1], greedy())[0]


@pytest.mark.parametrize("family", ["qwen2", "mistral", "smollm3"])
def test_an_option_left_out_has_its_familys_default(families, tmp_path, family):
    sizes = {"vocab_size": 9, "hidden_size": 64, "intermediate_size": 8, "num_hidden_layers": 8}
    written = sizes | {"model_type": family, "num_attention_heads": 32}
    (tmp_path / "config.json").write_text(json.dumps(written | {"max_position_embeddings": 99}))
    ours, theirs = read_config(tmp_path), transformers.AutoConfig.from_pretrained(tmp_path)
    assert (ours.num_kv_heads, ours.tied, ours.norm_eps, ours.rope_theta) == (
        *(theirs.num_key_value_heads, theirs.tie_word_embeddings, theirs.rms_norm_eps),
        theirs.rope_parameters["rope_theta"],
    )
    turns = getattr(theirs, "no_rope_layers", [])
    assert list(ours.unrotated) == [index for index, turn in enumerate(turns) if not turn]


@pytest.mark.parametrize("index", [{}, {"weight_map": []}, {"weight_map": {"a": 1}}, []])
def test_a_shard_index_that_names_no_files(make, families, tmp_path, index):
    folder = shutil.copytree(families["qwen3"], tmp_path / "model")
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(ValueError, match=r"index\.json"):
        make(folder)


@pytest.mark.parametrize("family", FAMILIES)
def test_any_value_in_a_config_is_read_or_is_a_value_error(families, tmp_path, family):
    written, refused = json.loads((families[family] / "config.json").read_text()), 0
    odd = [None, True, -1, 0, 1.5, 10**400, "x", [], [[]], [{}], {}, {"rope_type": []}]
    for name, value in product(written, odd):
        (tmp_path / "config.json").write_text(json.dumps(written | {name: value}))
        try:
            read_config(tmp_path), read_eos_ids(tmp_path)
        except ValueError:
            refused += 1
    assert refused > 100


def test_a_missing_folder(make, tmp_path):
    with pytest.raises(ValueError, match="not a folder"):
        make(tmp_path / "nowhere")


def test_weights_with_a_nan_give_an_error_not_a_token(make, copy):
    edit_weights(copy, {"model.norm.weight": torch.full([120], torch.nan)})
    with pytest.raises(FloatingPointError, match="not finite"):
        make(copy).generate([prompt(3)], greedy())


def test_any_of_the_generation_configs_end_tokens_stops_a_reply(make, copy, alone):
    tokens, _ = alone(prompt(9), greedy())
    (copy / "generation_config.json").write_text(json.dumps({"eos_token_id": [1, tokens[2]]}))
    stopped, ignored = make(copy).generate(
        [prompt(9)] * 2, [SamplingParams(temperature=0), greedy()]
    )
    assert (stopped.token_ids, stopped.finish_reason) == (tokens[:3], "stop")
    assert (bits(ignored), ignored.finish_reason) == (alone(prompt(9), greedy()), "length")


def test_an_odd_width_and_one_big_group_of_heads(make, tmp_path):
    shape = {"intermediate_size": 51, "num_attention_heads": 20, "num_key_value_heads": 1}
    folder = save_model(tmp_path, **shape)
    results = make(folder, dtype="float32").generate(PROMPTS, greedy())
    assert_matches_oracle(oracle(folder), PROMPTS, results)
