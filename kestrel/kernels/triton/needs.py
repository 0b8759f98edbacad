"""Say what keeps the GPU kernels from running on this machine, and the cure (day 21).

Each function returns a sentence or two for the user, or None when nothing is in the way.
"""

import ctypes
import os
import shutil
import subprocess
import sysconfig
from contextlib import suppress
from pathlib import Path

from kestrel.base.extras import torch_obstacle

OLDEST_CARD = (7, 5)  # a T4
OLDEST_DRIVER = {12: 525, 13: 580}  # for each major version of CUDA


def gpu_obstacle() -> str | None:
    """The first thing that stops Triton's kernels from running on a card here."""
    return card_obstacle() or triton_obstacle()


def card_obstacle() -> str | None:
    """Why PyTorch has no card that Kestrel can use."""
    if obstacle := torch_obstacle():
        return obstacle
    import torch

    if not torch.version.cuda:
        return "This PyTorch was built without CUDA. If you have an NVIDIA GPU, get a CUDA build."
    if not torch.cuda.is_available():
        needed, found = int(torch.version.cuda.partition(".")[0]), driver_cuda()
        if found and found < needed:
            driver = f"driver {OLDEST_DRIVER[needed]} or later" if needed in OLDEST_DRIVER else ""
            return (
                f"The NVIDIA driver is too old: it runs CUDA {found}, and this PyTorch needs CUDA "
                f"{needed}. Install {driver or 'a newer driver'}, or a PyTorch for CUDA {found}."
            )
        return "PyTorch sees no GPU. If you have one, check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
    if torch.cuda.get_device_capability() < OLDEST_CARD:
        return f"{torch.cuda.get_device_name()} is too old. The kernels need a T4 or a newer card."
    return None


def has_bfloat16() -> bool:
    import torch

    return torch.cuda.get_device_capability() >= (8, 0)


def driver_cuda() -> int | None:
    """The newest major version of CUDA that the driver runs. None if there is no driver."""
    return _cuda_version() // 1000 or None


def driver_version() -> str:
    """Its version of CUDA, and its own, which not every system shows."""
    own = Path("/proc/driver/nvidia/version")
    return f"{_cuda_version()} {own.read_text('utf-8') if own.exists() else ''}"


def _cuda_version() -> int:
    version = ctypes.c_int()
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value


def triton_obstacle() -> str | None:
    """Triton launches kernels through a module of C, which it builds on the user's machine."""
    try:
        from triton import knobs
        from triton.backends.nvidia import driver
    except ImportError:
        return 'Triton 3.6 or later is not installed. On Linux it comes with "kestrel-course[gpu]".'
    if not knobs.build.impl and (obstacle := compiler_obstacle(*knobs.build.backend_dirs)):
        return obstacle
    try:
        driver.libcuda_dirs()
    except (AssertionError, OSError, subprocess.CalledProcessError):
        return "Triton cannot find libcuda.so.1. Set TRITON_LIBCUDA_PATH to the folder that has it."
    return None


def compiler_obstacle(*more_includes: str) -> str | None:
    """Ask the compiler that Triton would choose to read Python.h, where Triton would look."""
    compiler = os.environ.get("CC", shutil.which("gcc") or shutil.which("clang") or "")
    if not shutil.which(compiler):
        lack = f"CC={compiler!r} is not a program" if "CC" in os.environ else "there is none"
        return (
            f"Triton needs a C compiler, and {lack}. Install gcc (on Debian or Ubuntu: "
            "`apt install build-essential`), or set CC to a compiler's path."
        )
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")  # Debian's
    includes = [sysconfig.get_paths(scheme)["include"], *more_includes]
    command = [compiler, "-E", "-xc", "-", *(f"-I{folder}" for folder in includes)]
    if subprocess.run(command, input=b"#include <Python.h>\n", capture_output=True).returncode:
        package = f"python{sysconfig.get_python_version()}-dev"
        return (
            f"Triton needs Python.h, and {compiler} cannot read it from {includes[0]}. Install "
            f"Python's headers (on Debian or Ubuntu: `apt install build-essential {package}`)."
        )
    return None
