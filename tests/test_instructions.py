"""Products for processors that the tests may not have: their inner loops, and their bits."""

import functools
import json
import platform
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import llvmlite.binding
import pytest
from test_cpu_kernels import run_as, x86

from kestrel.base import machine
from kestrel.devices import choose_kernels
from kestrel.kernels.cpu import attention, neon, trial
from kestrel.kernels.cpu.sets import sets_here
from kestrel.kernels.cpu.target import FEATURES, helper
from kestrel.kernels.cpu.tile import zeros
from kestrel.kernels.quantised import product
from kestrel.kernels.quantised.instructions import INSTRUCTION, INSTRUCTIONS, LANES
from kestrel.kernels.quantised.kernel_set import unproved_instructions
from kestrel.lessons.loops.machine_code import busiest

arm = pytest.mark.skipif("+neon" not in FEATURES, reason="`make test-arm` runs it")
ARM_CORES = "generic", "neoverse-n1", "neoverse-v2", "apple-m1"


def compiled(function, signature):
    function.compile(signature)
    return function, function.signatures[-1]


def census(assembly):
    """The busiest loop's instructions by name, and its spills."""
    loop = busiest(assembly)
    return Counter(re.search(r"(?<!{)\b\w+", line)[0] for line in loop.instructions), loop.spills


def on_each_arm_core(function, signature):
    """Each has a scheduler of its own in LLVM, and so may spill where another does not."""
    for core in ARM_CORES:
        module = llvmlite.binding.parse_assembly(function.inspect_llvm(signature))
        target = llvmlite.binding.Target.from_default_triple().create_target_machine(core, opt=3)
        yield census(target.emit_assembly(module))


def rows_loop(name, bits):
    how = [each.name for each in INSTRUCTIONS].index(name)
    tall, fetch, add_rows = INSTRUCTIONS[how].rows, product._fetch, product.add_rows

    @helper
    def loop(rounded, panels, rows, sums):
        weights = fetch(panels, 0, bits, 0)
        add_rows(rounded, 0, 0, rows, weights, bits, how, zeros(tall, LANES), sums)

    return compiled(loop, "(f4[:, :, ::1], f4[:, ::1], i8, f4[::1])")


@arm
def test_arms_tall_tile_widens_4_vectors_for_48_multiply_adds():
    tile = helper(neon.tall_tile.py_func)
    signature = "(f4[:, ::1], i8, u2[:, :, :, ::1], i8, f4[:, ::1])"
    for counts, spills in on_each_arm_core(*compiled(tile, signature)):
        assert (counts["fmla"], counts["shl"] + counts["and"], counts["dup"], spills) == (
            48,
            4,
            0,
            0,
        )
        assert counts.total() <= 84


@arm
@pytest.mark.parametrize("piece", [attention.score, attention.mix])
def test_attention_fits_arms_registers(piece):
    rows = attention.ROWS

    @helper
    def tile(left, cache, head, table, begin, end, out):
        piece(zeros(rows, 16), left, cache, head, table, begin, end, out)

    signature = "(f4[:, ::1], u2[:, :, :, :, ::1], i8, i4[::1], i8, i8, f4[:, ::1])"
    for counts, spills in on_each_arm_core(*compiled(tile, signature)):
        assert (counts["fmla"], spills) == (24, 0) and counts.total() <= 44


@arm
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize(("name", "wanted", "count"), [("sdot", "sdot", 32), ("i8mm", "smmla", 16)])
def test_arms_bytes_are_multiplied_with_no_spill(name, wanted, count, bits):
    """An iteration has 2 rows by 8 outputs by 32 inputs."""
    for counts, spills in on_each_arm_core(*rows_loop(name, bits)):
        assert (counts[wanted], spills) == (count, 0) and counts.total() <= 64, counts


@x86
@pytest.mark.parametrize(
    ("cpu", "features"),
    [("icelake-server", "+avx512f,+avx512bw,+avx512vl,+avx512vnni"), ("alderlake", "+avxvnni")],
)
def test_vnni_takes_four_rows_with_no_spill(cpu, features):
    script = """
import json, test_instructions as t
function, signature = t.rows_loop("vnni", 8)
print(json.dumps(t.census(function.inspect_asm(signature))))"""
    counts, spills = json.loads(run_as(cpu, f"+avx2,+fma,{features}", script))
    assert (counts["vpdpbusd"], spills) == (32, 0)
    if cpu == "icelake-server":  # it repeats an input in every lane as it reads it
        assert sum(counts.values()) <= 60


@pytest.mark.parametrize("bits", [5, 8])
@pytest.mark.parametrize("name", unproved_instructions())
def test_this_cpus_new_instructions_give_the_usual_bits(name, bits):
    new, usual = (trial.product_of(trial.kernels_of(n, bits)) for n in (name, INSTRUCTION))
    assert trial.fault_in(new, usual) == ""


@pytest.mark.parametrize("name", sorted({"cpu-amx", "cpu-neon"}.difference(sets_here())))
def test_a_set_is_refused_without_its_hardware(name):
    for formats in ({}, {"quantization": "int8"}):
        with pytest.raises(ValueError, match=f"kernels='{name}' needs a"):
            choose_kernels(name, **formats)


@pytest.mark.parametrize(
    ("flags", "found"), [((1, 0), ["dotprod"]), ((1, 1), ["dotprod", "i8mm"])], ids=["M1", "M2"]
)
def test_a_macs_extensions_are_read(monkeypatch, flags, found):
    report = "hw.optional.arm.FEAT_DotProd: {}\nhw.optional.arm.FEAT_I8MM: {}\n".format(*flags)
    monkeypatch.setattr(machine.sys, "platform", "darwin")
    monkeypatch.setattr(machine, "_sysctl", lambda: report)
    assert machine.arm_extensions() == found


@pytest.mark.skipif(not sys.executable.endswith("_build/arm/python"), reason="it needs QEMU's CPUs")
@pytest.mark.parametrize(
    ("core", "found"),
    [("cortex-a72", []), ("neoverse-n1", ["dotprod"]), ("max", ["dotprod", "i8mm"])],
)
def test_linuxs_extensions_are_read(monkeypatch, core, found):
    monkeypatch.setenv("ARM_CPU", core)
    script = "from kestrel.base.machine import *; print(*arm_extensions())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == found


@pytest.fixture(scope="module")
def on_modelled_amx(tmp_path_factory):
    """AVX-512's tiles, split over AVX2, and tile instructions that matrix_unit.c carries out."""
    can_trap = sys.platform == "linux" and platform.machine() == "x86_64" and "+avx2" in FEATURES
    if not (can_trap and shutil.which("cc")) or "+amx-tile" in FEATURES:
        pytest.skip("the model needs x86 Linux with AVX2 and no AMX, and a C compiler")
    folder, source = tmp_path_factory.mktemp("amx"), Path(__file__).with_name("matrix_unit.c")
    flags = "-O3", "-mavx2", "-mfma", "-ffp-contract=off", "-shared", "-fPIC"
    subprocess.check_call(["cc", *flags, source, "-o", folder / "unit.so", "-lm"])
    return functools.partial(
        run_as, "haswell", "+avx2,+fma,+amx-tile,+amx-bf16,+amx-int8", cache=folder,
        LD_PRELOAD=str(folder / "unit.so"), KESTREL_TARGET="avx512", HF_ASSETS_CACHE=str(folder),
    )  # fmt: skip


@pytest.mark.slow
def test_amx_passes_its_check_and_keeps_its_bits_but_is_no_default_if_slower(on_modelled_amx, tiny):
    script = f"""
from kestrel import LLM, SamplingParams
from kestrel.kernels.cpu.proving import verdict_on
from kestrel.kernels.cpu.sets import best_set
prompts = [list(range(n, 2 * n)) for n in (70, 3, 20)]
params, found = SamplingParams(max_tokens=4, seed=1, logprobs=True, ignore_eos=True), []
for name, budget in ("cpu", 99), ("cpu-amx", 99), ("cpu-amx", 1), ("cpu-amx", 17):
    llm = LLM({str(tiny)!r}, kernels=name, num_blocks=16, max_num_batched_tokens=budget)
    found.append([result.logprobs for result in llm.generate(prompts, params)])
assert found[1] == found[2] == found[3]
assert 0 < max(abs(a[0] - b[0]) for a, b in zip(*found[:2])) < 0.05
verdict = verdict_on("cpu-amx", "cpu", 16)
print(llm.engine.runner.kernels.numerics, best_set("bfloat16"), 0 < verdict.prefill < 1)"""
    assert on_modelled_amx(script).split() == ["cpu-amx-1", "cpu", "True"]


@pytest.mark.slow
def test_amx_gives_a_quantised_matrix_the_usual_bits_in_several_bands(on_modelled_amx):
    script = """
from kestrel.kernels.cpu import kernel_set, matrix_unit
from kestrel.kernels.quantised import instructions as chosen
chosen.LANES, chosen.INSTRUCTION, chosen.PAIRED = 16, "portable", False
kernel_set.CpuKernels.warm_up = lambda self: None
from kestrel.kernels.cpu import trial
assert matrix_unit.has_amx()
trial.SHAPES, trial.BATCHES = (*trial.SHAPES, (70, 9000)), (*trial.BATCHES, 150)
sets = map(trial.kernels_of, ("amx", "portable", "cpu-amx"), (5, 5, 16))
new, usual, wide = map(trial.product_of, sets)
print(repr(trial.fault_in(new, usual)), repr(trial.fault_in(wide, trial.in_the_model)))"""
    assert on_modelled_amx(script).split() == ["''", "''"]
