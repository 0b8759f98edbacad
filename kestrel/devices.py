"""Choose the kernels that suit this machine, and decide how much of its memory to take.

A kernel set is imported once it is chosen: a CPU needs no PyTorch, and a GPU may need no numba.
"""

import errno
import gc
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from kestrel.base.extras import require_torch
from kestrel.base.limits import usable_memory
from kestrel.engine.params import require_one_of
from kestrel.engine.sampler import sample
from kestrel.kernels.cpu.turns import safe_in_threads
from kestrel.kernels.floats import dtype_name
from kestrel.kernels.interface import Kernels, block_bytes, device_type
from kestrel.kernels.triton import needs
from kestrel.model.llama import Llama

CPU_SETS = "cpu", "cpu-dot", "cpu-amx", "cpu-neon"
MAX_POOL_TOKENS = 1 << 21  # the most that `num_blocks=None` asks for
SHARED_CARD = " If another engine is using the card, close it, or give it a smaller num_blocks."


def choose_device(device: str = "auto", kernels: str = "auto") -> str:
    """Return "cpu" or "cuda". Only "auto" falls back from a GPU that cannot be used."""
    require_one_of("device", device, "auto", "cpu", "cuda")
    cpu_only = kernels in CPU_SETS
    if cpu_only and device == "cuda":
        raise ValueError(f"device='cuda' needs GPU kernels, and kernels={kernels!r} are not.")
    if cpu_only or device == "cpu" or (device == "auto" and not needs.driver_cuda()):
        return "cpu"
    if not (obstacle := needs.card_obstacle() if kernels == "reference" else needs.gpu_obstacle()):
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
    require_one_of("dtype", dtype, "auto", "bfloat16", "float16", "float32")
    require_one_of("kv_cache_dtype", kv_cache_dtype, "auto", "int8")
    if quantization is not None:
        require_one_of("quantization", quantization, "int8", "int4")
    formats = {"quantization": quantization, "kv_cache_dtype": kv_cache_dtype}
    if not isinstance(kernels, str) and hasattr(kernels, "numerics"):
        own = device_type(kernels), dtype_name(kernels.dtype)
        if device not in ("auto", own[0]) or dtype not in ("auto", own[1]):
            raise ValueError(f"That kernel set is for {kernels.dtype} on {kernels.device}.")
        _refuse({k: v for k, v in formats.items() if v != getattr(kernels, k, None)}, "that set")
        return kernels
    require_one_of("kernels", kernels, "auto", *CPU_SETS, "triton", "reference")
    device = choose_device(device, str(kernels))
    if dtype == "auto":
        dtype = "float16" if device == "cuda" and not needs.has_bfloat16() else "bfloat16"
    if kernels == "reference":
        _refuse(formats, "kernels='reference'")
        require_torch("kernels='reference'")
        from kestrel.kernels.reference import ReferenceKernels

        return ReferenceKernels(dtype, device)
    if kernels == "triton" or device == "cuda":
        _refuse({"kv_cache_dtype": kv_cache_dtype}, "the GPU's kernels")
        require_torch("kernels='triton'")
        return _gpu_kernels(dtype, device, quantization)
    return _cpu_kernels(str(kernels), dtype, num_threads, quantization, kv_cache_dtype)


def engine_kernels(*choices: Any) -> Kernels:
    """What `choose_kernels` gives for those arguments, made safe for an engine to run."""
    kernels = choose_kernels(*choices)
    if device_type(kernels) == "cpu":
        return safe_in_threads(kernels)
    return checked(kernels) if kernels.numerics.startswith("triton") else kernels


def checked(kernels: Kernels) -> Kernels:
    """The set itself, unless some of its kernels are wrong on this card."""
    from kestrel.kernels.fallback import FallbackKernels
    from kestrel.kernels.first_use import faults, record_path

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


def _gpu_kernels(dtype: str, device: str, quantization: str | None) -> Kernels:
    if quantization:
        from kestrel.kernels.quantised.gpu import QuantisedTriton

        return QuantisedTriton(dtype, device, quantization)
    from kestrel.kernels.triton.kernel_set import TritonKernels

    return TritonKernels(dtype, device)


def _cpu_kernels(
    name: str, dtype: str, threads: int | None, quantization: str | None, kv_cache_dtype: str
) -> Kernels:
    from kestrel.kernels.cpu import sets
    from kestrel.kernels.quantised.kernel_set import QuantisedKernels, instruction_for
    from kestrel.kernels.quantised.kv import ByteKV

    if name == "cpu-dot":
        _refuse({"quantization": quantization}, "kernels='cpu-dot', which multiplies bf16")
    sets.require_hardware(name)
    kv = ByteKV() if kv_cache_dtype == "int8" else None
    if quantization:
        return QuantisedKernels(quantization, dtype, threads, kv, partial(instruction_for, name))
    if name in sets.unproved_sets():
        sets.require_right(name, sets.usual_set(), 16)
    return sets.SETS[sets.best_set(dtype) if name == "auto" else name](dtype, threads, kv)


def replays_graphs(kernels: Kernels) -> bool:
    """The reference reads lengths back from the card, which a graph cannot record."""
    if device_type(kernels) != "cuda":
        return False
    from kestrel.kernels.fallback import FallbackKernels
    from kestrel.kernels.reference import ReferenceKernels

    return not isinstance(kernels, ReferenceKernels | FallbackKernels)


def device_sampler(kernels: Kernels) -> Callable[..., Any]:
    """The sampler that runs where the logits are."""
    if device_type(kernels) != "cuda":
        return sample
    from kestrel.kernels.triton.sampler import sample_on_device

    return sample_on_device


def survives_a_fork(kernels: Kernels) -> bool:
    """CUDA does not. Nor do OpenMP's threads, which PyTorch and numba use unless told not to."""
    numba, torch = sys.modules.get("numba"), sys.modules.get("torch")
    no_openmp = numba is None or numba.config.THREADING_LAYER in ("workqueue", "tbb")
    one_thread = torch is None or torch.get_num_threads() == 1
    return device_type(kernels) == "cpu" and one_thread and no_openmp


@contextmanager
def room_for(what: str) -> Iterator[None]:
    """Each library has its own way to say that memory ran out, and none names our settings."""
    try:
        yield
    except (MemoryError, OSError, RuntimeError) as error:
        torch = sys.modules.get("torch")
        no_room = isinstance(error, (MemoryError, torch.OutOfMemoryError) if torch else MemoryError)
        if no_room or os.strerror(errno.ENOMEM) in str(error):
            hint = SHARED_CARD if torch and isinstance(error, torch.OutOfMemoryError) else ""
            raise ValueError(f"There is not enough memory for {what}.{hint}") from error
        raise


def blocks_that_fit(model: Llama, block_size: int, processes: int) -> int:
    """Most of what is left on a GPU. A quarter on a CPU, where other programs live too."""
    if device_type(model.kernels) == "cuda":
        import torch

        release_device_memory()
        budget = torch.cuda.mem_get_info()[0] * 4 // 5
    else:
        import psutil

        budget = usable_memory(psutil.virtual_memory().available) // 4 // processes
    blocks = budget // block_bytes(model.kernels, model.config.kv_shape(1, block_size))
    return max(1, min(blocks, MAX_POOL_TOKENS // block_size))


def release_device_memory() -> None:
    """PyTorch keeps a GPU's freed memory for itself, where no other program can have it."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()  # a cycle of references may still hold tensors
        torch.cuda.empty_cache()
