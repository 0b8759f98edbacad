"""Choose the kernels that suit this machine, and decide how much of its memory to take."""

import errno
import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import psutil
import torch

from kestrel.base.limits import usable_memory
from kestrel.engine.params import require_one_of
from kestrel.kernels.cpu.turns import safe_in_threads
from kestrel.kernels.fallback import FallbackKernels
from kestrel.kernels.first_use import faults, record_path
from kestrel.kernels.interface import Kernels, block_bytes
from kestrel.kernels.reference import ReferenceKernels
from kestrel.kernels.triton.needs import card_obstacle, gpu_obstacle
from kestrel.model.llama import Llama

DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16, "float32": torch.float32}
MAX_POOL_TOKENS = 1 << 21  # the most that `num_blocks=None` asks for


def choose_device(device: str = "auto", kernels: str = "auto") -> str:
    """Return "cpu" or "cuda". Only "auto" falls back from a GPU that cannot be used."""
    require_one_of("device", device, "auto", "cpu", "cuda")
    cpu_only = kernels in ("cpu", "cpu-dot")
    if cpu_only and device == "cuda":
        raise ValueError(f"device='cuda' needs GPU kernels, and kernels={kernels!r} are not.")
    if cpu_only or device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if not (obstacle := card_obstacle() if kernels == "reference" else gpu_obstacle()):
        return "cuda"
    if device == "cuda" or kernels == "triton":
        raise ValueError(f"Kestrel cannot use device='cuda'. {obstacle}")
    _warn_once(f"Kestrel is using the CPU, not the GPU. {obstacle} device='cpu' hides this.")
    return "cpu"


@cache
def _warn_once(message: str) -> None:
    """Python's own record of warnings given is wiped whenever a library changes a filter."""
    warnings.warn(message, stacklevel=2)


def choose_kernels(
    kernels: str | Kernels = "auto",
    device: str = "auto",
    dtype: str = "auto",
    num_threads: int | None = None,
    quantization: str | None = None,
    kv_cache_dtype: str = "auto",
) -> Kernels:
    require_one_of("device", device, "auto", "cpu", "cuda")
    require_one_of("dtype", dtype, "auto", *DTYPES)
    require_one_of("kv_cache_dtype", kv_cache_dtype, "auto", "int8")
    if quantization is not None:
        require_one_of("quantization", quantization, "int8", "int4")
    formats = {"quantization": quantization, "kv_cache_dtype": kv_cache_dtype}
    if not isinstance(kernels, str) and hasattr(kernels, "numerics"):
        if device not in ("auto", kernels.device.type) or (
            dtype != "auto" and DTYPES[dtype] != kernels.dtype
        ):
            raise ValueError(f"That kernel set is for {kernels.dtype} on {kernels.device}.")
        _refuse({k: v for k, v in formats.items() if v != getattr(kernels, k, None)}, "that set")
        return kernels
    require_one_of("kernels", kernels, "auto", "cpu", "cpu-dot", "triton", "reference")
    device = choose_device(device, str(kernels))
    if dtype == "auto":
        old_card = device == "cuda" and torch.cuda.get_device_capability() < (8, 0)
        dtype = "float16" if old_card else "bfloat16"
    if kernels == "reference":
        _refuse(formats, "kernels='reference'")
        return ReferenceKernels(DTYPES[dtype], device)
    if kernels == "triton" or device == "cuda":
        _refuse({"kv_cache_dtype": kv_cache_dtype}, "the GPU's kernels")
        return _gpu_kernels(DTYPES[dtype], device, quantization)
    kind = _cpu_kernels(str(kernels), dtype, quantization, kv_cache_dtype == "int8")
    return kind(DTYPES[dtype], num_threads)


def engine_kernels(*choices: Any) -> Kernels:
    """What `choose_kernels` gives for those arguments, made safe for an engine to run."""
    kernels = choose_kernels(*choices)
    if kernels.device.type == "cpu":
        return safe_in_threads(kernels)
    return checked(kernels) if kernels.numerics.startswith("triton") else kernels


def checked(kernels: Kernels) -> Kernels:
    """The set itself, unless some of its kernels are wrong on this card."""
    if not (found := faults(kernels)):
        return kernels
    fallback = FallbackKernels(kernels, found)
    _warn_once(
        "Some GPU kernels failed their check on this card: "
        + "; ".join(f"{name} ({fault})" for name, fault in found.items())
        + ". Plain PyTorch runs in their place, which is right but slower. "
        + "The weights are not quantised. " * ("pack" in fallback.replaced)
        + f"Please report this. To check again, delete {record_path(kernels)}."
    )
    return fallback


def _refuse(formats: Mapping[str, str | None], kernels: str) -> None:
    for name, value in formats.items():
        if value not in (None, "auto"):
            raise ValueError(f"{name}={value!r} does not work with {kernels}. Use kernels='cpu'.")


# These two import late: a CPU needs no Triton, and a GPU need not wait for numba.


def _gpu_kernels(dtype: torch.dtype, device: str, quantization: str | None) -> Kernels:
    if quantization:
        from kestrel.kernels.quantised.gpu import QuantisedTriton

        return QuantisedTriton(dtype, device, quantization)
    from kestrel.kernels.triton.kernel_set import TritonKernels

    return TritonKernels(dtype, device)


def _cpu_kernels(
    name: str, dtype: str, quantization: str | None, byte_kv: bool
) -> Callable[[torch.dtype, int | None], Kernels]:
    from kestrel.kernels.cpu.dot import DOT_PAYS, HAS_DOT, DotKernels
    from kestrel.kernels.cpu.kernel_set import CpuKernels
    from kestrel.kernels.quantised.kernel_set import narrowed

    if name == "cpu-dot":
        _refuse({"quantization": quantization}, "kernels='cpu-dot', which multiplies bf16")
        if not HAS_DOT:
            raise ValueError("kernels='cpu-dot' needs a CPU with AVX512-BF16. Use 'cpu' here.")
    pays = name == "auto" and dtype == "bfloat16" and DOT_PAYS and not quantization
    return narrowed(DotKernels if name == "cpu-dot" or pays else CpuKernels, quantization, byte_kv)


def survives_a_fork(kernels: Kernels) -> bool:
    """CUDA does not. Nor do OpenMP's threads, which PyTorch and numba use unless told not to."""
    numba = sys.modules.get("numba")
    no_openmp = numba is None or numba.config.THREADING_LAYER in ("workqueue", "tbb")
    return kernels.device.type == "cpu" and torch.get_num_threads() == 1 and no_openmp


@contextmanager
def room_for(what: str) -> Iterator[None]:
    """Each library has its own way to say that memory ran out, and none names our settings."""
    try:
        yield
    except (MemoryError, OSError, RuntimeError) as error:
        no_room = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if no_room or os.strerror(errno.ENOMEM) in str(error):
            raise ValueError(f"There is not enough memory for {what}.") from error
        raise


def blocks_that_fit(model: Llama, block_size: int, processes: int) -> int:
    """Most of what is left on a GPU. A quarter on a CPU, where other programs live too."""
    if model.kernels.device.type == "cuda":
        release_device_memory()
        budget = torch.cuda.mem_get_info()[0] * 4 // 5
    else:
        budget = usable_memory(psutil.virtual_memory().available) // 4 // processes
    blocks = budget // block_bytes(model.kernels, model.config.kv_shape(1, block_size))
    return max(1, min(blocks, MAX_POOL_TOKENS // block_size))


def release_device_memory() -> None:
    """PyTorch keeps a GPU's freed memory for itself, where no other program can have it."""
    if torch.cuda.is_initialized():
        gc.collect()  # a cycle of references may still hold tensors
        torch.cuda.empty_cache()
