"""Days 9 to 11: chains, assembly, fusion, bf16, packing, and a reader's kernels in the engine."""

import numba
import numpy as np
import pytest
import torch
from support import as_if_it_passed, greedy

from kestrel import LLM
from kestrel.course import my_engine
from kestrel.course.checking.exercise import exercises_of
from kestrel.course.reader import saved
from kestrel.kernels.cpu.matmul import PANEL, ROWS
from kestrel.kernels.cpu.memory import load
from kestrel.kernels.cpu.tile import sum_lanes, zeros
from kestrel.lessons.loops import fusion
from kestrel.lessons.loops.arrays import aligned, noise
from kestrel.lessons.loops.bf16 import from_bf16, to_bf16
from kestrel.lessons.loops.blas import blas_seconds
from kestrel.lessons.loops.chains import on_symbols
from kestrel.lessons.loops.machine_code import LANES, busiest, hot_loop
from kestrel.lessons.loops.packing import pack_weights, packed_product, register_product
from kestrel.lessons.loops.unrolling import four_chain_dot, plain_dot
from kestrel.lessons.loops.vector_sums import vector_dot

# The same loop three ways: two loads, two vector multiply-adds, and one sum that is spilt.
X86 = """
.LBB0_2:
    vaddss  (%rax), %xmm0, %xmm0
    jne     .LBB0_2
.LBB0_5:
    vmovups (%rax,%rdi,4), %ymm2
    vmovaps 32(%rsp), %ymm1   # 32-byte Reload
    vfmadd231ps %ymm2, %ymm2, %ymm0
    vfmadd231ps %ymm2, %ymm2, %ymm1
    vmovaps %ymm1, 32(%rsp)
    leaq    8(%rdi), %rdi
    jne     .LBB0_5
"""
ARM = """
.LBB0_5:  // =>This Inner Loop Header
    ldr     q2, [x0], #16
    ldr     q1, [sp, #32]
    fmla    v0.4s, v2.4s, v2.4s
    fmla    v1.4s, v2.4s, v3.s[0]
    str     q1, [sp, #32]
    b.ne    .LBB0_5
"""
APPLE = """
LBB0_5:   ; =>This Inner Loop Header
    ldr     q2, [x0], #16
    ldur    q1, [x29, #-32]
    fmla.4s v0, v2, v2
    fmla.4s v1, v2, v3[0]
    stur    q1, [x29, #-32]
    cbnz    x8, LBB0_5
"""


@pytest.mark.parametrize(("text", "lanes"), [(X86, 8), (ARM, 4), (APPLE, 4)], ids=range(3))
def test_assembly_is_read_in_each_dialect(text, lanes):
    loop = busiest(text)
    assert (loop.lanes, loop.products, loop.accesses, loop.spills) == (lanes, 2 * lanes, 3, 2)


def test_accumulators_shorten_the_chain():
    assert on_symbols(plain_dot, 2).terms == ("a[0] * b[0]", "a[1] * b[1]")
    assert [on_symbols(dot, 43).chain for dot in (plain_dot, four_chain_dot)] == [43, 10 + 3 + 2]


def test_a_vector_dot_is_right_and_spills_only_when_too_wide():
    a, b = noise(1024), noise(1024, seed=1)
    for unroll, spills in [(2, False), (64, True)]:
        assert vector_dot(unroll)(a, b, 3) == pytest.approx(3 * a @ b, abs=1e-3)
        loop = hot_loop(vector_dot(unroll), a, b, 3)
        assert (loop.lanes, loop.spills > 0) == (LANES, spills)
    with pytest.raises(ValueError, match="a multiple of"):
        vector_dot(2)(a[:5], b[:5], 1)


def test_a_load_keeps_its_width_after_another_width_is_compiled():
    def add_first(lanes):
        return numba.njit(lambda x, at: sum_lanes(load(x, at, lanes)))

    ones = np.ones(8, np.float32)
    assert [add_first(lanes)(ones, 0) for lanes in (2, 8, 2)] == [2, 8, 2]


def test_bf16_rounds_as_pytorch_does():
    words = np.random.default_rng(0).integers(0, 1 << 32, 10_000, np.uint32)
    values = np.concatenate([words, words & 0xFFFF8000]).view(np.float32)  # half have ties
    right = torch.from_numpy(values).bfloat16().float().numpy()
    np.testing.assert_array_equal(from_bf16(to_bf16(values)), right)


def test_numpy_passes_match_pytorch_and_are_counted():
    x, add, scale, out = noise(3, 10), noise(3, 10, seed=1), noise(10), aligned(3, 10)
    right = torch.rms_norm(torch.tensor(x + add), [10], torch.tensor(scale), 0.1)
    assert fusion.numpy_traffic(fusion.numpy_rms_norm, x, add, scale, 0.1, out) == 8 * out.nbytes
    np.testing.assert_allclose(out, right, atol=1e-6)

    gate_up = noise(3, 20)
    gate, up = torch.tensor(gate_up).chunk(2, dim=1)
    assert fusion.numpy_traffic(fusion.numpy_swiglu, gate_up, out) == 8 * out.nbytes
    np.testing.assert_allclose(out, torch.nn.functional.silu(gate) * up, atol=1e-6)


def test_splitting_the_echo_finder_changes_no_bit():
    signal = noise(1024 + 160)
    right = [signal[:160] @ signal[delay : delay + 160] for delay in range(16, 1025, 16)]
    found = fusion.echo_finder(1)(signal)
    np.testing.assert_allclose(found.sum(axis=1), right, atol=1e-4)
    assert np.array_equal(fusion.echo_finder(8)(signal), found)


def test_packing_changes_no_bit():
    a, b = noise(2 * ROWS, 14), noise(14, 3 * PANEL)
    in_place, packed = aligned(2, len(a), 3 * PANEL)
    register_product(a, b, in_place, PANEL, 3 * PANEL)
    packed_product(a, pack_weights(b.T.copy()), packed)
    np.testing.assert_allclose(in_place, a @ b, atol=1e-5)
    assert np.array_equal(in_place, packed)
    with pytest.raises(ValueError, match="whole number of tiles"):
        register_product(a[:1], b, in_place[:1], PANEL, 3 * PANEL)


def test_blas_is_not_timed_on_nothing():
    with pytest.raises(ValueError, match="1 or more"):
        blas_seconds(0, 4, 4)


PARTS = {"fused_rms_norm": 10, "fused_swiglu": 10, "packed_matmul": 11}


def test_a_readers_saved_kernels_run_the_real_model(smollm, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KESTREL", str(tmp_path))
    for name, day in PARTS.items():
        exercise = exercises_of(day)[name]
        saved.save(day, exercise, exercise.solution)
    engines = LLM(smollm, device="cpu"), my_engine(*PARTS, model=smollm)
    ours, theirs = (llm.generate("The capital of France is", greedy(3))[0] for llm in engines)
    assert theirs.text == ours.text and theirs.text.startswith(" Paris")
    np.testing.assert_allclose(theirs.logprobs, ours.logprobs, atol=0.1)


@pytest.mark.parametrize("name", PARTS)
def test_a_broken_kernel_changes_the_answer(name, tiny, make, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KESTREL", str(tmp_path))
    broken = f"def {name}(*arguments):\n    arguments[-1][:] = 0\n"
    as_if_it_passed(saved.path_of(PARTS[name], name), broken)
    engines = make(), my_engine(name, model=tiny, num_blocks=64)
    ours, theirs = (llm.generate([[5, 6, 7]], greedy(2))[0].logprobs for llm in engines)
    assert not np.allclose(theirs, ours, atol=0.01)


def test_a_vector_takes_the_in_place_operators():
    @numba.njit
    def total(x):
        sums = zeros(1, 4)
        sums += load(x, 0, 4)
        sums *= 3
        sums -= 1
        sums /= 2
        return sum_lanes(sums)

    assert total(np.array([1, 3, 5, 7], np.float32)) == 22
