"""Check each kernel on the first use of a card, and remember the result (day 21).

This has been tested in Triton's interpreter, and has never run on a card.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from kestrel.base.private import write_private
from kestrel.kernels.check import TOLERANCE, Shape, errors
from kestrel.kernels.fallback import PACKED, FallbackKernels
from kestrel.kernels.interface import Kernels
from kestrel.kernels.triton.needs import driver_version
from kestrel.kernels.verdicts import verdict_path

# Each kernel, and the results of `errors` that show its work.
RESULTS = {
    "embed": ["embed"],
    "matmul": ["matmul", "matmul_wide"],
    "rms_norm": ["rms_norm", "add_rms_norm", "residual"],
    "swiglu": ["swiglu"],
    "norm_heads": ["norm_heads"],
    "rope": ["rope"],
    "write_kv": ["attention"],
    "attention": ["attention"],
}
SHAPES = Shape(), Shape(4, 2, 128, sequences=((0, 1), (40, 1)), rows=2)  # the second is a decode


def record_path(kernels: Kernels) -> Path:
    """The `numerics` id names the card, PyTorch, Triton and any quantisation."""
    return verdict_path("checked-v1", f"{kernels.numerics} {kernels.dtype} {driver_version()}")


def faults(kernels: Kernels) -> dict[str, str]:
    """What is wrong with each kernel that fails. Only those that have no record are checked."""
    path, unsure = record_path(kernels), {}
    known: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        known = dict(json.loads(path.read_bytes()))
    for name in [name for name in RESULTS if name not in known]:
        try:
            known[name] = _fault(kernels, name)
        except (torch.OutOfMemoryError, MemoryError):
            raise
        except OSError as error:  # such as a full disk, which may be gone by the next start
            unsure[name] = f"it raised {error!r:.200}"
        except Exception as error:
            known[name] = f"it raised {error!r:.200}"
        with suppress(OSError):
            write_private(path, json.dumps(known).encode())
        if known.get(name):
            _require_a_working_card(kernels, name)
    return {name: fault for name, fault in (known | unsure).items() if fault}


def _fault(kernels: Any, name: str) -> str:
    """The reference does all the other work, so that no kernel is blamed for another's fault."""
    quantised = name in PACKED and hasattr(kernels, "quantization")
    for each in kernels.of_each_width() if quantised else [kernels]:
        alone = FallbackKernels(each, RESULTS.keys() - (PACKED if quantised else {name}))
        for shape in SHAPES:
            found = errors(alone, shape, each.rounded if quantised else None)
            for result in RESULTS[name]:
                if not found[result] < TOLERANCE[kernels.dtype]:
                    return f"its relative error is {found[result]:.1e}"
    return ""


def _require_a_working_card(kernels: Kernels, name: str) -> None:
    """After a kernel has read or written out of bounds, every CUDA call of the process fails."""
    try:
        kernels.buffer(1, 1).zero_().item()
    except RuntimeError as error:
        raise ValueError(
            f"The GPU kernel {name} failed, and this process can no longer use the card. "
            "Start it again, and the reference will run in that kernel's place."
        ) from error
