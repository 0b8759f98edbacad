"""`kestrel doctor`: check the kernels on this machine."""

from typing import Annotated

from typer import Option

import kestrel
from kestrel.base.extras import require_torch
from kestrel.cli.shell import app


@app.command()
def doctor(
    device: Annotated[str, Option(help="cpu or cuda.")] = "auto",
    dtype: Annotated[str, Option(help="bfloat16, float16 or float32.")] = "auto",
    quantised: Annotated[bool, Option("--quantised", help="Check the CPU's int8 too.")] = False,
) -> None:
    """Check every kernel on this machine against plain PyTorch. Needs no model and no network."""
    require_torch("kestrel doctor")
    from kestrel.devices import choose_kernels
    from kestrel.kernels.check import INT8_TOLERANCE, TOLERANCE, errors, torch_dtype
    from kestrel.kernels.triton.needs import gpu_obstacle

    if device == "auto" and (obstacle := gpu_obstacle()):
        print(f"No GPU is used. {obstacle}")
        device = "cpu"
    faults = _try_again(quantised) if device == "cpu" else []
    kernels = choose_kernels(device=device, dtype=dtype)
    print(f"Kestrel {kestrel.__version__}, {kernels.dtype}, kernels {kernels.numerics}")
    tolerance = TOLERANCE[torch_dtype(kernels)]
    found = {name: (error, tolerance) for name, error in errors(kernels).items()}
    if quantised:
        narrow = errors(choose_kernels(device="cpu", quantization="int8", kv_cache_dtype="int8"))
        found |= {f"{n}_int8": (narrow[n], INT8_TOLERANCE) for n in ("matmul", "attention")}
    for name, (error, limit) in found.items():
        print(f"  {name:<14} relative error {error:.1e}  {'ok' if error < limit else 'WRONG'}")
    if not all(error < limit for error, limit in found.values()):
        raise ValueError("Some kernels are wrong here. Use --kernels reference, and report this.")
    if faults:
        raise ValueError(f"Kestrel will not use {', '.join(faults)} here. Please report this.")


def _try_again(quantised: bool) -> list[str]:
    """Repeat the trial of each product that must prove itself, and return those that are wrong."""
    from kestrel.kernels.cpu.proving import run_trial
    from kestrel.kernels.cpu.sets import unproved_sets, usual_set
    from kestrel.kernels.quantised.instructions import INSTRUCTION
    from kestrel.kernels.quantised.kernel_set import unproved_instructions

    trials = [(name, usual_set(), 16) for name in unproved_sets()]
    if quantised:
        trials += [(n, INSTRUCTION, bits) for n in unproved_instructions() for bits in (8, 6, 5, 4)]
    verdicts = {trial: run_trial(*trial) for trial in trials}
    for (name, usual, bits), verdict in verdicts.items():
        print(f"{name} beside {usual}, with {bits}-bit weights: {verdict}")
    return sorted({name for (name, *_), verdict in verdicts.items() if verdict.fault})
