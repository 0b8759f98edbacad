import hashlib
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from support import bits, greedy, prompt

from kestrel import LLM
from kestrel.devices import choose_kernels
from kestrel.kernels.check import Shape, errors
from kestrel.kernels.cpu import dot, sets
from kestrel.kernels.cpu.dot import HAS_DOT, DotKernels
from kestrel.kernels.cpu.fused import exp
from kestrel.kernels.cpu.kernel_set import CpuKernels, usable_cpus
from kestrel.kernels.cpu.memory import load, put, store
from kestrel.kernels.cpu.neon import NeonKernels
from kestrel.kernels.cpu.target import PATH

# If a digest changes, stored blocks no longer hold what the kernels would compute. Do not edit
# the digest: raise the number in `CpuKernels.numerics`, and add a line for the new id.
GOLDEN = {"cpu-1": "d6559edf17ca209d", "cpu-2": "9c627d23dc636e91", "cpu-dot-1": "6b0943893b22c9b9"}


def digest(folder, kernels="cpu"):
    """Of the KV and logits themselves. The sampler's arithmetic is NumPy's, and is not stored."""
    with LLM(folder, kernels=kernels, num_blocks=24) as llm:
        llm.generate([prompt(300)], greedy(4))
        runner = llm.engine.runner
        found = hashlib.sha256(runner.kv.tobytes() + runner.model.logits[0].tobytes())
        return f"{runner.kernels.numerics} {found.hexdigest()[:16]}"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(
    "shape", [Shape(), Shape(3, 3, 20, 5, 101), Shape(16, 1, 128, 256, 64), Shape(2, 1, 2, 1, 3)]
)
def test_each_kernel_matches_the_reference(dtype, shape):
    found = errors(CpuKernels(dtype), shape)
    assert len(found) == 11
    assert {name: error for name, error in found.items() if not error < 1e-6} == {}


def test_the_check_notices_a_wrong_kernel():
    class Wrong(CpuKernels):
        def rope(self, heads, count, positions, angles):
            super().rope(heads, count - 1, positions, angles)

    assert [name for name, error in errors(Wrong()).items() if error > 1e-6] == ["rope"]


def test_exp_is_right_to_the_last_bit_or_two():
    @numba.njit
    def apply(x):
        out = np.empty_like(x)
        for i in range(0, len(x), 16):
            store(out, i, 0, exp(load(x, i, 16)))
        return out

    x = np.linspace(-87, 88, 1 << 16, dtype=np.float32)
    np.testing.assert_allclose(apply(x), np.exp(x.astype(np.float64)), rtol=1.5e-7)
    edges = np.array([0, -np.inf, -100, np.nan] * 4, np.float32)
    np.testing.assert_array_equal(apply(edges)[:4], [1, 0, 0, np.nan])


def test_rounding_to_bfloat16_is_pytorchs():
    @numba.njit
    def narrow(x, out):
        for i in range(len(x)):
            put(out, i, x[i])

    ties = np.float32(1) + np.arange(64, dtype=np.float32) / 256
    x = np.concatenate([np.random.default_rng(0).normal(size=999), ties, [np.inf]], dtype="f4")
    narrow(x, out := np.empty(len(x), np.uint16))
    assert out.tolist() == torch.tensor(x).bfloat16().view(torch.uint16).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"max_num_batched_tokens": 1},
        {"max_num_batched_tokens": 7},
        {"max_num_batched_tokens": 257},
        {"num_threads": 1},
        {"block_size": 5, "num_blocks": 300},
        {"block_size": 384},
    ],
    ids=str,
)
def test_chunks_threads_and_block_sizes_change_no_bit(make, alone, options):
    prompts = [prompt(n, seed=n) for n in (600, 3, 254)]
    found = make(**options).generate(prompts, greedy())
    assert [bits(result) for result in found] == [alone(ids, greedy()) for ids in prompts]


@pytest.mark.parametrize(
    ("quota", "cpus"), [(None, 8), ("max", 8), ("250000", 2), ("50000", 1), ("6400000", 8)]
)
def test_threads_follow_affinity_and_a_containers_quota(tmp_path, monkeypatch, quota, cpus):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 8)
    if quota:
        (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    assert usable_cpus(tmp_path / "cpu.max") == cpus


def test_bits_change_only_with_the_numerics_id(families):
    numerics, found = digest(families["qwen3"]).split()
    version, path = numerics.split("/")
    assert (found, path) == (GOLDEN[version], PATH)


def run_as(cpu, features, script, cache=None, **settings):
    """In a process whose numba compiles for another x86 CPU."""
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    environment = (
        os.environ | target | settings | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    )
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=environment, cwd=Path(__file__).parent, text=True)


x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it compiles for other x86 CPUs")


@x86
@pytest.mark.parametrize("path", [path for path in ("avx512", "avx2", "portable") if path != PATH])
@pytest.mark.slow
def test_every_instruction_path_gives_the_same_bits(families, path, tmp_path):
    """AVX-512's tiles are run on AVX2, over which LLVM splits them. `portable` gets no FMA."""
    if path != "portable" and PATH == "portable":
        pytest.skip("this CPU has no AVX2")
    script = f"""
import kestrel.kernels.cpu.target as target
target.row_kernel = target.kernel  # these are alike on every path, and compile faster unthreaded
import test_cpu_kernels
print(test_cpu_kernels.digest({str(families["qwen3"])!r}))"""
    cpu = ("x86-64", "") if path == "portable" else ("haswell", "+avx2,+fma")
    version = CpuKernels.numerics.split("/")[0]
    found = run_as(*cpu, script, tmp_path, KESTREL_TARGET=path)
    assert found.split() == [f"{version}/{path}", GOLDEN[version]]


@pytest.mark.parametrize(("outputs", "inputs"), [(1, 1), (37, 101), (130, 64), (48, 20_000)])
@pytest.mark.parametrize("kernel_set", [CpuKernels, DotKernels, NeonKernels])
def test_a_rows_product_has_the_same_bits_in_any_batch(kernel_set, outputs, inputs):
    """One row has its own kernel, 16 take short tiles, and the long rows need several bands."""
    kernels, random = kernel_set(), np.random.default_rng(0)
    matrix = kernels.pack(torch.tensor(random.normal(size=(outputs, inputs))))
    x = random.normal(size=(67, inputs)).astype(np.float32)
    kernels.matmul(x, matrix, whole := np.full((67, outputs), np.nan, np.float32))
    for rows in (1, 2, 5, 6, 7, 12, 16, 21):
        kernels.matmul(x[-rows:], matrix, out := np.full((rows, outputs), np.nan, np.float32))
        assert out.tolist() == whole[-rows:].tolist()


def test_arms_tiles_give_the_cpu_sets_bits(families):
    assert digest(families["qwen3"], NeonKernels()) == f"cpu-2/{PATH} {GOLDEN['cpu-2']}"


@pytest.mark.parametrize("shape", [Shape(), Shape(3, 3, 20, 5, 101)])
def test_the_dot_product_set_matches_the_reference(shape):
    """With the instruction where the CPU has it, and with its model elsewhere."""
    assert max(errors(DotKernels(), shape).values()) < 1e-6


def test_the_dot_product_set_keeps_its_own_bits(make, families):
    prompts = [prompt(n, seed=n) for n in (70, 3)]
    together = make(kernels=DotKernels()).generate(prompts, greedy())
    singly = make(kernels=DotKernels(), max_num_batched_tokens=1).generate(prompts, greedy())
    assert [bits(result) for result in together] == [bits(result) for result in singly]
    path = PATH if HAS_DOT else "model"  # the instruction and its model give one digest
    assert digest(families["qwen3"], DotKernels()) == f"cpu-dot-1/{path} {GOLDEN['cpu-dot-1']}"


def test_the_dot_product_set_is_the_default_only_where_it_pays(monkeypatch):
    DotKernels()  # compiled for this CPU, before it is given other features
    monkeypatch.setattr(sets, "unproved_sets", list)
    monkeypatch.setattr(dot, "HAS_DOT", True)
    monkeypatch.setattr(dot, "DOT_PAYS", True)
    assert type(choose_kernels(device="cpu")) is DotKernels
    assert type(choose_kernels(device="cpu", dtype="float32")) is CpuKernels
    assert type(choose_kernels("cpu")) is CpuKernels
    monkeypatch.setattr(dot, "DOT_PAYS", False)
    assert type(choose_kernels(device="cpu")) is CpuKernels
    assert type(choose_kernels("cpu-dot")) is DotKernels
    monkeypatch.setattr(dot, "HAS_DOT", False)
    with pytest.raises(ValueError, match="needs a CPU with AVX512-BF16"):
        choose_kernels("cpu-dot")


@x86
@pytest.mark.slow
def test_the_dot_product_assembles_for_a_cpu_that_has_it():
    script = """
from kestrel.kernels.cpu.dot import dot_band
dot_band.compile("(f4[:, ::1], i8, i8, f4[:, :, :, ::1], i8, f4[:, ::1])")
print(dot_band.inspect_asm(dot_band.signatures[0]))"""
    features = "+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512bf16"
    found = re.findall(
        r"vdpbf16ps\s+%zmm\d+, %zmm\d+, (%zmm\d+)", run_as("cooperlake", features, script)
    )
    assert len(set(found)) >= 16  # four rows by four registers, each with a sum of its own
