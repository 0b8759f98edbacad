"""The numba kernel sets by name, and which of them suits this CPU (day 21)."""

from kestrel.kernels.cpu import dot, matrix_unit, proving
from kestrel.kernels.cpu.amx import AmxKernels
from kestrel.kernels.cpu.kernel_set import CpuKernels
from kestrel.kernels.cpu.neon import NeonKernels
from kestrel.kernels.cpu.target import FEATURES

SETS: dict[str, type[CpuKernels]] = {
    "cpu": CpuKernels,
    "cpu-dot": dot.DotKernels,
    "cpu-amx": AmxKernels,
    "cpu-neon": NeonKernels,
}
NEEDS = {
    "cpu-dot": "a CPU with AVX512-BF16",
    "cpu-amx": "a CPU with AMX, and a system that lets programs use it",
    "cpu-neon": "an ARM processor",
}


def usual_set() -> str:
    """The best for bf16 of those that have run on such a CPU."""
    return "cpu-dot" if dot.DOT_PAYS else "cpu"


def unproved_sets() -> list[str]:
    """Those that this CPU can run, and that have not yet run on real hardware."""
    return ["cpu-amx"] * matrix_unit.has_amx() + ["cpu-neon"] * ("+neon" in FEATURES)


def best_set(dtype: str) -> str:
    return proving.fastest(usual_set(), unproved_sets(), 16) if dtype == "bfloat16" else "cpu"


def sets_here() -> list[str]:
    return ["cpu", *["cpu-dot"] * dot.HAS_DOT, *unproved_sets()]


def require_hardware(name: str) -> None:
    if name in NEEDS and name not in sets_here():
        raise ValueError(f"kernels={name!r} needs {NEEDS[name]}. Use 'cpu' here.")


def require_right(name: str, usual: str, bits: int) -> None:
    """A product that is asked for by name need not be the faster, but it must be right."""
    if fault := proving.verdict_on(name, usual, bits).fault:
        raise ValueError(
            f"{name} failed its check on this CPU: {fault.rstrip('.')}. Use kernels='cpu', and "
            "please report this. `kestrel doctor` checks it again."
        )
