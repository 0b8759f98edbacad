"""Tiny checkpoints with sliding windows or recurrent layers, saved by transformers."""

import json
from collections import Counter

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from support import VOCAB

COMMON = {
    "vocab_size": VOCAB,
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 8192,
    "eos_token_id": 2,
}
LINEAR = {"rope_type": "linear", "factor": 8.0}
HYBRIDS = {
    "gemma3": (
        "gemma3_text",
        {"head_dim": 20, "sliding_window": 10, "sliding_window_pattern": 2}
        | {"query_pre_attn_scalar": 12, "rope_scaling": LINEAR},
    ),
    "mistral": ("mistral", {"head_dim": 32, "sliding_window": 10}),
    "lfm2": ("lfm2", {"full_attn_idxs": [1], "block_multiple_of": 8}),
    "qwen3_5": (
        "qwen3_5_text",
        {"head_dim": 32, "full_attention_interval": 2, "linear_num_key_heads": 2}
        | {"linear_num_value_heads": 4, "linear_key_head_dim": 20, "linear_value_head_dim": 40},
    ),
}


def save_hybrid(folder, family, **changes):
    kind, extra = HYBRIDS[family]
    config = transformers.AutoConfig.for_model(kind, **COMMON | extra | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    random = np.random.default_rng(0)
    for name, weight in sorted(model.named_parameters()):  # exact in bf16
        values = torch.tensor(random.integers(-100, 101, weight.shape), dtype=torch.float32)
        if "norm" in name:
            weight.data = weight.data + (values / 4).round() / 64
        elif "A_log" in name:
            weight.data = (values / 4).round() / 8 - 3  # some heads remember for hundreds of tokens
        else:
            weight.data = values / (128 if weight.ndim == 3 else 512)
    model.save_pretrained(folder)
    return folder


def republished(source, folder, config, prefix="model.", others=()):
    """The same weights with another config.json, other names, and tensors that are not text."""
    folder.mkdir()
    tensors = load_file(source / "model.safetensors")
    tensors = {name.replace("model.", prefix, 1): weight for name, weight in tensors.items()}
    save_file(tensors | {name: torch.zeros(2) for name in others}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def assert_slots_add_up(llm):
    """Every block and every slot has exactly the holders that the pools count."""
    scheduler = llm.engine.scheduler
    pool, cache, slots = scheduler.pool, scheduler.cache, scheduler.slots
    used = Counter(block for request in scheduler.running for block in request.block_table)
    cached = Counter(entry.block for entry in cache.tree.entries.values())
    fetches = cache.prefetcher.fetches if hasattr(cache, "prefetcher") else {}
    cached.update(block for fetch in fetches.values() for block in fetch.blocks.values())
    assert pool.ref_count == [used[b] + cached[b] for b in range(pool.num_blocks)]
    assert pool.free + cache.idle + len(used) == pool.num_blocks
    assert all(entry.users == used[entry.block] for entry in cache.tree.entries.values())

    assert slots.holdings.keys() == {id(request.block_table) for request in scheduler.running}
    held = Counter(slot for each in slots.holdings.values() for slot in each.table.values())
    named = Counter(slots.named.values())
    assert slots.pool.ref_count == [held[s] + named[s] for s in range(slots.pool.num_blocks)]
    assert slots.pool.free + slots.idle + len(held) == slots.pool.num_blocks
    assert slots.spare <= slots.named.keys() and set(named.values()) <= {1}
    for request in scheduler.running:  # what it will write to is its own
        ahead = [s for at, s in slots.of(request).table.items() if at > request.computed]
        assert all(slots.pool.ref_count[slot] == 1 for slot in ahead)
