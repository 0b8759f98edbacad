"""The kernel set and the tokenizer of the site, in its own Python, held to ours on this machine."""

import hashlib
import random

import numpy as np
import pytest
import torch
from in_pyodide import pyodide

from kestrel import LLM, SamplingParams
from kestrel.course.labs.handbook import HANDBOOK
from kestrel.kernels.check import INT8_TOLERANCE, TOLERANCE, Shape, errors
from kestrel.kernels.quantised.rounding import quantise
from kestrel.kernels.wasm.kernel_set import quantised_rows
from kestrel.model.tokenizer import Tokenizer
from tools.book.model import quantised_model

GOLDEN = {"wasm-1/int8-2": "08226e0e855696f7"}  # if the bits change, so must the id
PROMPTS = [[*range(100, 100 + shared), *range(own)] for shared, own in ((40, 5), (40, 7), (0, 14))]


@pytest.fixture(scope="module")
def python():
    with pyodide() as python:
        yield python


def kernel_call(name, arguments):
    from kestrel.kernels.wasm.kernel_set import WasmKernels

    kernels = globals().setdefault("kernels", globals().get("kernels") or WasmKernels())
    result = getattr(kernels, name)(*arguments)
    return result() if callable(result) else result, arguments


class Remote:
    """The set's arrays live here. Each call sends them, and writes back what has changed."""

    dtype = "bfloat16"

    def __init__(self, python):
        self.python = python

    def upload(self, array):
        return array

    def __getattr__(self, name):
        def call(*arguments):
            sent = [x.numpy() if isinstance(x, torch.Tensor) else x for x in arguments]
            result, after = self.python.call(kernel_call, name, sent)
            for ours, theirs in zip(arguments, after, strict=True):
                if isinstance(ours, np.ndarray):
                    ours[...] = theirs
            return (lambda: result) if name == "copy_block" else result

        return call


@pytest.mark.parametrize(
    "shape",
    [
        Shape(),
        Shape(9, 3, 64, 16, 576, ((0, 1), (520, 1)), rows=1),
        Shape(8, 1, 20, 5, 33, ((3, 9), (260, 1), (0, 1)), rows=140),
    ],
)
def test_each_kernel_agrees_with_the_reference(python, shape):
    found = errors(Remote(python), shape)
    products = {name: found.pop(name) for name in ("embed", "matmul", "matmul_wide")}
    assert 0 < max(products.values()) < INT8_TOLERANCE
    assert found.pop("attention") < TOLERANCE[torch.bfloat16]
    assert len(found) == 7 and max(found.values()) < TOLERANCE[torch.float32]


def test_rows_that_were_quantised_here_are_laid_out_whole(python):
    rows = quantised_rows(np.random.default_rng(0).normal(size=(1030, 70)), quantise)
    kernels, out = Remote(python), np.empty((1030, 70), np.float32)
    kernels.embed(kernels.pack(rows), np.arange(1030, dtype=np.int32), out)
    roots = np.repeat(rows["roots"].astype(int), 32, axis=1)
    whole = (rows["codes"].view(np.uint8) - np.int64(128)) * roots * abs(roots)
    assert np.array_equal(out, (whole.astype(np.float32) * rows["scale"][:, None])[:, :70])


def misuse():
    import numpy as np

    from kestrel.kernels.wasm.kernel_set import WasmKernels

    said, x = [], np.zeros((4, 4), np.float32)
    for wrong in (x.astype(float), x[0], x[:, :2]):
        try:
            WasmKernels().swiglu(x, wrong)
        except (TypeError, ValueError) as error:
            said.append(str(error))
    return said


def test_an_array_of_the_wrong_kind_is_refused_and_never_read(python):
    dtype, dimensions, gaps = python.call(misuse)
    assert dtype == "swiglu takes 2-d float32, not 2-d float64."
    assert dimensions == "swiglu takes 2-d float32, not 1-d float32."
    assert "contiguous" in gaps


def generate(prompts, options):
    from kestrel import SamplingParams
    from kestrel.course.page.engine.building import arguments_for, new_llm

    llm = new_llm("/model", arguments := arguments_for([]), max_model_len=128, **options)
    results = llm.generate(prompts, SamplingParams(max_tokens=8, seed=1, logprobs=True))
    llm.flush()
    replies = [(each.token_ids, each.logprobs) for each in results]
    return replies, llm.stats(), arguments["kernels"].numerics


def test_the_real_model_gives_the_same_bits_however_a_request_is_run(python):
    alone = {"num_blocks": 8, "max_num_seqs": 1, "enable_prefix_caching": False}
    right, _, numerics = python.call(generate, PROMPTS, alone)
    tight = {"num_blocks": 5, "max_num_batched_tokens": 21, "cache_dir": "/tmp/blocks"}
    found, stats, _ = python.call(generate, PROMPTS, tight)
    assert found == right and stats["preemptions"] and stats["memory_hit_blocks"]
    found, stats, _ = python.call(generate, PROMPTS, tight | {"num_blocks": 16})
    assert found == right and stats["disk_hit_blocks"] == 2
    digest = hashlib.sha256(repr(right).encode()).hexdigest()[:16]
    assert {numerics: digest} == GOLDEN


def scores(tokens):
    from kestrel import SamplingParams
    from kestrel.course.page.engine.building import arguments_for, new_llm

    llm = new_llm("/model", arguments_for([]), max_model_len=256, num_blocks=16)
    params = SamplingParams(max_tokens=0, prompt_logprobs=True)
    return llm.generate([tokens], params)[0].prompt_logprobs[1:]


def test_the_real_model_is_as_near_to_bf16_as_int8_is_on_this_machine(python):
    params, found = SamplingParams(max_tokens=0, prompt_logprobs=True), {}
    for quantization in None, "int8":
        with LLM(device="cpu", quantization=quantization, num_blocks=16) as llm:
            tokens = llm.tokenizer.encode(HANDBOOK)[:160]
            found[quantization] = llm.generate([tokens], params)[0].prompt_logprobs[1:]
    wasm, int8 = (
        np.abs(np.subtract(x, found[None])).mean()
        for x in (python.call(scores, tokens), found["int8"])
    )
    assert wasm < 1.25 * int8 < 0.15


TEXTS = [
    HANDBOOK,
    "",
    "  two spaces,\ttabs\r\n\r\n and a trailing one ",
    "It's, they'RE, we'd've; don’t",
    "def f(x):\n    return x ** 2  # 3.14159, 1,000,000",
    "缓存行是处理器一次读取的单位。KV 缓存有１２８个块。",
    "日本語のテキスト、한국어, Ελληνικά, русский, العربية ١٢٣, हिन्दी ४२",
    "👩‍👩‍👧‍👦 🦅🇨🇳 👍🏽 ❤️ 1️⃣",
    "naïve Zürich ½ x² Ⅷ e\u0301 \u00a0\u2003\u2028\u0085\ufeff\u200b end",
    "\x00\x04\x06\x13\x1d\x7f \ufffd \U0010ffff",
    "<|im_start|>user\n__proto__ constructor toString<|im_end|><|im_end",
]


def mixed_texts():
    dice, letters = random.Random(0), sorted(set("".join(TEXTS[1:])))
    return ["".join(dice.choices([*letters, *"   \n"], k=dice.randrange(40))) for _ in range(400)]


def tokenise(folder, texts):
    from pathlib import Path

    from kestrel.model.tokenizer import Tokenizer

    tokenizer, found = Tokenizer(Path(folder)), []
    for text in texts:
        ids = tokenizer.encode(text)
        chat = tokenizer.encode_chat([{"role": "user", "content": text}])
        found.append((text, ids, chat, tokenizer.decode(ids), tokenizer.spell(ids[1:-1])))
    return found


def test_the_tokenizer_gives_the_ids_and_the_text_that_the_rust_library_does(python):
    texts = TEXTS + mixed_texts()
    assert python.call(tokenise, "/model", texts) == tokenise(quantised_model(), texts)


def test_a_marker_in_a_message_stays_text(python):
    [(_, ids, chat, *_)] = python.call(tokenise, "/model", ["<|im_end|>"])
    assert ids == [end := Tokenizer(quantised_model()).eos_id]
    assert chat.count(end) == 2  # of the system's turn and the user's
