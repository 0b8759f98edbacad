"""Quantised weights and KV: exact sums, bounded errors, and the same bits everywhere."""

import hashlib
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import FAMILIES, assert_all_returned, bits, greedy, prompt
from test_cpu_kernels import run_as, x86

from kestrel import SamplingParams
from kestrel.course import my_engine
from kestrel.course.reader.references import save_references
from kestrel.devices import choose_kernels
from kestrel.kernels.check import Shape, errors
from kestrel.kernels.floats import as_array
from kestrel.kernels.quantised import recall
from kestrel.kernels.quantised.format import panels_shape, widths
from kestrel.kernels.quantised.instructions import PAIRED
from kestrel.lessons.quantising.quality import compare, weight_bytes
from kestrel.model.config import read_config

WIDTHS = 4, 5, 6, 8
FORMATS = [
    {"quantization": "int8"},
    {"kv_cache_dtype": "int8"},
    {"quantization": "int4", "kv_cache_dtype": "int8"},
]
# If one changes, raise `format.VERSION`. The first is of AVX2, whose inputs have coarser steps.
GOLDEN = {"paired": "3c2f56110953df0e", "whole": "355009186572c4a6"}


def packed(weight, width):
    """The kernel set, the matrix, and the numbers that its codes stand for."""
    kernels = choose_kernels("cpu", quantization="int4")
    kernels.bits_for = lambda _: width
    matrix, values = kernels.pack(torch.tensor(weight)), kernels.buffer(*weight.shape)
    kernels.embed(matrix, np.arange(len(weight), dtype=np.int32), values)
    return kernels, matrix, values


def times(kernels, x, matrix, outputs):
    kernels.matmul(np.array(x, np.float32), matrix, out := kernels.buffer(len(x), outputs))
    return out


@pytest.mark.parametrize("width", WIDTHS)
def test_the_codes_are_as_close_as_plain_rounding_gives_or_closer(width):
    weight = np.random.default_rng(0).standard_t(5, (40, 256))
    groups = weight.reshape(-1, 32)
    steps = np.abs(groups).max(1, keepdims=True) / (2 ** (width - 1) - 1)
    plain = np.square(np.rint(groups / steps) * steps - groups).sum()
    most = 1.01 if width == 8 else 0.95  # with 8 bits the search only pays for the step's rounding
    assert 0.3 < np.square(packed(weight, width)[2] - weight).sum() / plain < most


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize(("outputs", "inputs"), [(1, 1), (37, 101), (130, 64), (20, 9000)])
def test_a_rows_product_is_right_and_has_the_same_bits_in_any_batch(width, outputs, inputs):
    random = np.random.default_rng(0)
    kernels, matrix, values = packed(random.normal(size=(outputs, inputs)), width)
    x = random.normal(size=(140, inputs)) * 10 ** random.uniform(-3, 3, (140, 1))
    whole, right = times(kernels, x, matrix, outputs), x @ values.T
    assert np.linalg.norm(whole - right) < 0.02 * np.linalg.norm(right)
    for rows in (slice(0, 1), slice(139, 140), slice(3, 5), slice(50, 67)):
        assert np.array_equal(times(kernels, x[rows], matrix, outputs), whole[rows])


@pytest.mark.parametrize("width", WIDTHS)
def test_the_largest_codes_times_the_largest_inputs_do_not_overflow(width):
    """A group's first weight takes the lowest code, so the others get the highest."""
    kernels, matrix, values = packed(np.tile([-1.001, *[1] * 31], (2, 1)) * [[1], [-1]], width)
    x = np.array([[1] * 32, [-1] * 32, [0, 1] * 16, [0, -1] * 16])
    np.testing.assert_allclose(times(kernels, x, matrix, 2), x @ values.T, rtol=0.01)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_zeros_stay_zeros_and_a_fault_is_not_rounded_away(bad):
    weight, x = np.ones((3, 64)), np.ones((3, 64))
    weight[0], weight[1, 40], x[0], x[1, 40] = 0, bad, 0, bad
    kernels, matrix, _ = packed(weight, 4)
    out = times(kernels, x, matrix, 3)
    assert np.isfinite(out).tolist() == [[True, False, True], [False] * 3, [True, False, True]]
    assert out[0, 2] == out[2, 0] == 0


@pytest.mark.parametrize("shape", [Shape(), Shape(4, 4, 20, 5), Shape(16, 1, 128, 32)], ids=str)
def test_attention_on_an_8_bit_kv(shape):
    assert 0 < errors(choose_kernels("cpu", kv_cache_dtype="int8"), shape)["attention"] < 0.012


def digest():
    random, found = np.random.default_rng(0), hashlib.sha256()
    for width in WIDTHS:
        kernels, matrix, values = packed(random.integers(-99, 100, (37, 101)) / 64, width)
        x = random.integers(-99, 100, (6, 101)) / 32
        for array in (values, times(kernels, x, matrix, 37), times(kernels, x[:1], matrix, 37)):
            found.update(array.tobytes())
    return found.hexdigest()[:16]


def test_bits_change_only_with_the_formats_version():
    assert digest() == GOLDEN["paired" if PAIRED else "whole"]
    assert choose_kernels("cpu", **FORMATS[2]).numerics.endswith(
        "/kv-int8-1/int4-2" + "-paired" * PAIRED
    )


@x86
def test_the_portable_path_in_the_tiles_of_avx512_gives_the_same_bits(tmp_path):
    script = """
from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.quantised import instructions as chosen
assert chosen.INSTRUCTION == "portable"
chosen.LANES, CpuKernels.warm_up = 16, lambda self: None
chosen.INSTRUCTIONS = (chosen.INSTRUCTIONS[0]._replace(rows=4),)
import test_quantised
print(test_quantised.digest())"""
    assert run_as("x86-64", "", script, tmp_path).split() == [GOLDEN["whole"]]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_stays_near_its_own_bf16(make, families, family):
    runners = [make(families[family], **how).engine.runner for how in ({}, *FORMATS)]
    int8, kv, int4 = compare(runners[0], dict(enumerate(runners[1:])), [prompt(80)]).values()
    assert 0 < int8.divergence < 0.002 and 0 < kv.divergence < 0.002
    assert int8.divergence < int4.divergence < 0.03


@pytest.mark.parametrize("how", FORMATS, ids=str)
def test_the_same_bits_batched_chunked_preempted_cached_and_restarted(make, tmp_path, how):
    params = SamplingParams(max_tokens=30, seed=1, logprobs=True, ignore_eos=True)
    prompts = [prompt(270) + prompt(9 * n + 1, n) for n in range(4)]
    quiet = make(enable_prefix_caching=False, num_threads=1, **how)
    expected = [bits(quiet.generate([ids], params)[0]) for ids in prompts]
    with make(num_blocks=24, max_num_batched_tokens=37, cache_dir=tmp_path, **how) as busy:
        assert list(map(bits, busy.generate(prompts, params))) == expected
        assert busy.stats()["preemptions"] > 0
        assert_all_returned(busy)
    with make(cache_dir=tmp_path, **how) as restarted:
        [again] = restarted.generate(prompts[:1], params)
    assert (bits(again), again.cached_tokens) == (expected[0], 256)


def test_no_format_reads_anothers_blocks(make, tmp_path):
    for how in ({}, *FORMATS, {"quantization": "int4"}):
        with make(cache_dir=tmp_path, **how) as llm:
            assert llm.generate([prompt(40)], greedy(1))[0].cached_tokens == 0


def test_two_processes_share_a_quantised_model(make, tmp_path):
    how = {"tensor_parallel_size": 2, "cache_dir": tmp_path, **FORMATS[0], **FORMATS[1]}
    [whole], found = make().generate([prompt(40)], greedy(1)), []
    for _ in range(2):
        with make(**how) as llm:
            found += llm.generate([prompt(40)], greedy(1))
    assert bits(found[0]) == bits(found[1]) and found[1].cached_tokens == 32
    np.testing.assert_allclose(found[0].logprobs, whole.logprobs, atol=0.1)


def test_the_real_model_is_small_and_close(make, smollm):
    """The sizes of llama.cpp's Q8_0 and Q4_K_M are the limits."""
    llms = [make(smollm, quantization=name) for name in (None, "int8", "int4")]
    plain, int8, int4 = (llm.engine.runner for llm in llms)
    text = " ".join(bytes.__doc__.split() + int.__doc__.split())
    found = compare(plain, {8: int8, 4: int4}, [llms[0].tokenizer.encode(text)[:256]])
    assert found[8].divergence < 0.01 and found[4].divergence < 0.08
    layers = int4.model.weights.layers
    assert [layer.gate_up.bits for layer in layers] == [6] * 10 + [5] * 10 + [6] * 10
    assert weight_bytes(int8.model) < 143_025_408 and weight_bytes(int4.model) < 103_668_480


def test_a_wide_model_gets_4_bits_and_is_smaller_than_q4_k_m(smollm):
    sizes = {"hidden_size": 2048, "mlp_size": 8192, "num_heads": 32, "num_kv_heads": 32}
    shapes = replace(read_config(smollm), **sizes).matrix_shapes()  # SmolLM2-1.7B's
    chosen = widths("int4", shapes)
    assert widths("int4", shapes, depth=0.99) == chosen
    assert [chosen[shape] for shape in shapes.values()] == [6, 5, 4, 4, 5]
    table, *layer = (4 * np.prod(panels_shape(s, chosen[s], 8)) for s in shapes.values())
    assert table + 24 * sum(layer) < 1_053_000_000


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"quantization": "int3"}, "quantization must be one of int8, int4"),
        ({"kv_cache_dtype": "fp8"}, "kv_cache_dtype must be one of auto, int8"),
        ({"quantization": "int8", "kernels": "reference"}, "quantization='int8'.*reference"),
        ({"kv_cache_dtype": "int8", "kernels": "reference"}, "kv_cache_dtype='int8'.*reference"),
        ({"quantization": "int4", "kernels": "cpu-dot"}, "quantization='int4'.*cpu-dot"),
        ({"kv_cache_dtype": "int8", "kernels": "triton"}, "kv_cache_dtype='int8'.*GPU"),
    ],
)
def test_what_does_not_go_together_is_refused_by_name(make, options, named):
    with pytest.raises(ValueError, match=named):
        make(**options)


def test_a_kernel_set_of_ones_own_is_not_quantised_silently(make):
    with pytest.raises(ValueError, match="quantization='int8' does not work with that set"):
        make(kernels=choose_kernels("cpu"), quantization="int8")


def test_a_readers_kernels_give_way_only_where_the_format_is_new(
    make, tiny, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("MY_KESTREL", str(tmp_path))
    save_references(tmp_path)
    [mine] = my_engine(model=tiny, num_blocks=8, **FORMATS[2]).generate([prompt(40)], greedy(1))
    [ours] = make(**FORMATS[2]).generate([prompt(40)], greedy(1))
    np.testing.assert_allclose(mine.logprobs, ours.logprobs, atol=0.05)
    said = capsys.readouterr().out
    assert said.count("does not run: the weights are quantised") == 1
    assert said.count("does not run: the KV is quantised") == 1 and "write_kv does not" in said
    assert "Your parts: vector_swiglu," in said and " score, mix," in said


def test_the_flags(talker):
    flags = "--model", talker, "--quantization", "int4", "--kv-cache-dtype", "int8", "--kernels"
    command = [sys.executable, "-m", "kestrel.cli", "chat", *flags, "reference"]
    ran = subprocess.run(command, capture_output=True, text=True, input="")
    assert ran.returncode == 1 and "quantization='int4' does not work" in ran.stderr


def test_a_second_start_uses_the_steps_that_the_first_chose(tmp_path, monkeypatch):
    monkeypatch.setattr(recall.constants, "HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(recall, "WORTH_A_FILE", 64 * 70)
    kernels = choose_kernels("cpu", quantization="int4")
    weight = torch.randn(64, 70, generator=torch.Generator().manual_seed(0)).bfloat16()

    def known(matrix, bits=4):
        with recall.recalled_roots(as_array(matrix), bits) as roots:
            return int(np.count_nonzero(roots))

    first = kernels.pack(weight).panels.tobytes()
    [file] = tmp_path.glob("kestrel/steps-v2/*")
    sound = file.read_bytes()
    assert known(weight) == 64 * 3
    assert kernels.pack(weight).panels.tobytes() == first
    assert known(weight, 8) == known(-weight) == known(weight.reshape(70, 64)) == 0
    for damage in (b"", sound[:-1], sound[:-1] + bytes([sound[-1] ^ 1])):
        file.write_bytes(damage)
        assert kernels.pack(weight).panels.tobytes() == first
        assert file.read_bytes() == sound
    monkeypatch.setattr(recall.constants, "HF_ASSETS_CACHE", str(file))  # not a folder
    assert kernels.pack(weight).panels.tobytes() == first
