"""Tiny checkpoints saved by transformers, and the checks that several test files share."""

import json
import shutil
import string

import numpy as np
import tokenizers
import torch
import transformers

from kestrel import SamplingParams
from kestrel.course.checking.exercise import Verdict
from kestrel.course.labs.reciting import free_guesses
from kestrel.course.reader import saved

VOCAB = 331
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
FAMILIES = {
    "llama": ("llama", {"tie_word_embeddings": True}),
    "llama3": ("llama", {"rope_parameters": LLAMA3_ROPE, "num_key_value_heads": 6}),
    "qwen3": ("qwen3", {"head_dim": 32, "num_attention_heads": 4, "hidden_size": 72}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "mistral": ("mistral", {"head_dim": 32}),
    "smollm3": ("smollm3", {"no_rope_layers": [0, 1], "pad_token_id": 0, "bos_token_id": 1}),
}


def save_model(folder, family="llama", shard="1GB", **changes):
    kind, extra = FAMILIES.get(family, (family, {}))
    settings = {
        "vocab_size": VOCAB,
        "hidden_size": 120,
        "intermediate_size": 150,
        "num_hidden_layers": 2,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "max_position_embeddings": 1024,
        "eos_token_id": 2,
    }
    config = transformers.AutoConfig.for_model(kind, **settings | extra | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    random = np.random.default_rng(0)
    # Large enough that attention is sharp and every weight matters; exact in bf16 and float16.
    for name, weight in sorted(model.named_parameters()):
        values = torch.tensor(random.integers(-100, 101, weight.shape), dtype=torch.float32)
        weight.data = 1 + (values / 4).round() / 64 if "norm" in name else values / 512
    model.save_pretrained(folder, max_shard_size=shard)
    return folder


def prompt(length, seed=0, vocab=VOCAB):
    return np.random.default_rng(seed).integers(3, vocab, length).tolist()


def greedy(max_tokens=6):
    return SamplingParams(max_tokens=max_tokens, temperature=0, logprobs=True, ignore_eos=True)


def bits(result):
    return result.token_ids, result.logprobs


def oracle(model, dtype=torch.float32, device="cpu"):
    return transformers.AutoModelForCausalLM.from_pretrained(model, dtype=dtype).to(device)


@torch.inference_mode()
def oracle_logprobs(model, prompt_ids, reply_ids):
    """[reply tokens, vocabulary]: what transformers expects at each step of this reply."""
    ids = torch.tensor([prompt_ids + reply_ids[:-1]], device=model.device)
    return model(ids, logits_to_keep=len(reply_ids)).logits[0].float().log_softmax(-1).cpu()


def assert_matches_oracle(model, prompts, results, tolerance=1e-4):
    for ids, result in zip(prompts, results, strict=True):
        expected = oracle_logprobs(model, ids, result.token_ids).max(-1)
        assert result.token_ids == expected.indices.tolist()
        np.testing.assert_allclose(result.logprobs, expected.values, atol=tolerance)


def mean_errors(exact, rounded, prompts, results):
    """Kestrel's and transformers' mean error against float32, on the tokens that Kestrel chose."""
    ours, theirs = [], []
    for ids, result in zip(prompts, results, strict=True):
        chosen = range(len(result.token_ids)), result.token_ids
        truth = oracle_logprobs(exact, ids, result.token_ids)[chosen]
        ours.append(torch.tensor(result.logprobs) - truth)
        theirs.append(oracle_logprobs(rounded, ids, result.token_ids)[chosen] - truth)
    return torch.cat(ours).abs().mean().item(), torch.cat(theirs).abs().mean().item()


def assert_all_returned(llm):
    stats = llm.stats()
    assert (stats["running"], stats["waiting"], stats["used_blocks"]) == (0, 0, 0)
    held = sum(llm.engine.scheduler.pool.ref_count)
    assert held == stats["cached_blocks"] == stats["total_blocks"] - stats["free_blocks"]


def guessing_with(llm, proposer=None):
    """Take the clock out of a drafting engine's choices: it guesses whenever it can."""
    runner, old = llm.engine.runner, llm.engine.runner.chooser
    proposers = [proposer] if proposer else old.proposers
    runner.chooser = free_guesses(proposers, old.max_len, old.vocab_size)
    return llm


def fickle(alone, dice):
    """A proposer that knows the reply, guesses any number of tokens, and spoils some of them."""

    def propose(request, count):
        reply, _ = alone(request.tokens[: request.prompt_tokens], request.params)
        coming = reply[len(request.tokens) - request.prompt_tokens :][: dice.randint(0, count)]
        return [token if dice.random() < 0.8 else dice.randrange(VOCAB) for token in coming]

    return propose


def as_if_it_passed(path, source):
    """Save a part that its check would refuse, to see that the engine runs what is in the file."""
    path.write_text(source)
    saved.record_check(path, Verdict("passed", ""))


def with_template(model, scratch, template):
    folder = shutil.copytree(model, scratch / "model")
    (folder / "chat_template.jinja").write_text(template)
    return folder


def with_generation(model, scratch, **settings):
    folder = shutil.copytree(model, scratch / "model")
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return folder


def with_markers(folder, markers, special):
    """They take the place of added tokens that the real tokenizer has, and no test needs."""
    settings = json.loads((folder / "tokenizer.json").read_text())
    for token, marker in zip(settings["added_tokens"][3:], markers, strict=False):
        settings["model"]["vocab"][marker] = settings["model"]["vocab"].pop(token["content"])
        token.update(content=marker, special=special)
    (folder / "tokenizer.json").write_text(json.dumps(settings))
    (folder / "tokenizer_config.json").write_text("{}")


def sentencepiece(folder, markers=()):
    """A tiny model with a tokenizer of Llama 2's kind: "▁" for a space, and bytes for the rest."""
    merges = [("▁", "s"), ("▁s", "k"), ("▁sk", "y"), ("▁", "b"), ("▁b", "l"), ("u", "e")]
    merges.append(("▁bl", "ue"))
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁"]
    pieces += [*string.ascii_lowercase, *'{}[]":,', *map("".join, merges)]
    vocab = {piece: index for index, piece in enumerate(pieces)}
    t, normal, undo = tokenizers, tokenizers.normalizers, tokenizers.decoders
    made = t.Tokenizer(t.models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True))
    made.normalizer = normal.Sequence([normal.Prepend("▁"), normal.Replace(" ", "▁")])
    steps = [undo.Replace("▁", " "), undo.ByteFallback(), undo.Fuse(), undo.Strip(" ", 1, 0)]
    made.decoder = undo.Sequence(steps)
    made.post_processor = t.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    made.add_special_tokens([t.AddedToken(m, normalized=False) for m in (*pieces[:3], *markers)])
    made.save(str(save_model(folder) / "tokenizer.json"))
    template = "{% for m in messages %}{{ bos_token + m.content + eos_token }}{% endfor %}"
    settings = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    settings |= {"tokenizer_class": "LlamaTokenizer", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
