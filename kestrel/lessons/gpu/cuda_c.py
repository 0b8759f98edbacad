"""Compile CUDA C with NVRTC, which needs no GPU, and launch it on PyTorch's tensors (day 13)."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

with suppress(ImportError):  # there is no wheel for macOS: ask `has_nvrtc` first
    from cuda.bindings import driver, nvrtc

MEMORIES = Path(__file__).with_name("memories.cu")


def has_nvrtc() -> bool:
    """The bindings and the library are two packages, and either may be missing."""
    try:
        return not nvrtc.nvrtcVersion()[0].value
    except (NameError, RuntimeError, OSError):
        return False


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status.value:
        raise RuntimeError(f"{function.__name__} failed with {status.name}.")
    return results[0] if results else None


def compile_cuda(source: str, arch: int) -> tuple[str, bytes]:
    """Return the PTX and the machine code for an sm_`arch` card."""
    program = _call(nvrtc.nvrtcCreateProgram, source.encode(), b"kernel.cu", 0, [], [])

    def fetch(what: str) -> bytes:
        content = bytearray(_call(getattr(nvrtc, f"nvrtcGet{what}Size"), program))
        _call(getattr(nvrtc, f"nvrtcGet{what}"), program, content)
        return bytes(content)

    try:
        [status] = nvrtc.nvrtcCompileProgram(program, 1, [f"-arch=sm_{arch}".encode()])
        if status.value:
            raise ValueError(fetch("ProgramLog").decode().rstrip("\0"))
        return fetch("PTX").decode().rstrip("\0"), fetch("CUBIN")
    finally:
        _call(nvrtc.nvrtcDestroyProgram, program)


class Module:
    """CUDA C, loaded on the current card."""

    def __init__(self, source: str) -> None:
        torch.cuda.synchronize()  # makes PyTorch's context the current one
        major, minor = torch.cuda.get_device_capability()
        self.ptx, code = compile_cuda(source, 10 * major + minor)
        self._module = _call(driver.cuModuleLoadData, code)

    def set_constant(self, name: str, values: np.ndarray) -> None:
        """Copy values into the array of this name, in constant memory."""
        values = np.ascontiguousarray(values)
        address = _call(driver.cuModuleGetGlobal, self._module, name.encode())
        _call(driver.cuMemcpyHtoD, address, values.ctypes.data, values.nbytes)

    def launch(self, name: str, blocks: int, threads: int, *arguments: Any) -> None:
        """Arguments are tensors, ints, floats, or the handle that `texture` gives."""
        kernel = _call(driver.cuModuleGetFunction, self._module, name.encode())
        values = [_to_c(argument) for argument in arguments]
        addresses = np.array([ctypes.addressof(value) for value in values], np.uint64)
        stream = torch.cuda.current_stream().cuda_stream
        grid = blocks, 1, 1, threads, 1, 1
        _call(driver.cuLaunchKernel, kernel, *grid, 0, stream, addresses.ctypes.data, 0)


def _to_c(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return ctypes.c_uint64(value.data_ptr())
    if isinstance(value, int | float):
        return ctypes.c_int32(value) if isinstance(value, int) else ctypes.c_float(value)
    return ctypes.c_uint64(int(value))


@contextmanager
def texture(image: torch.Tensor) -> Iterator[Any]:
    """An image copied to the card, as a texture that interpolates and clamps edges (day 15)."""
    if image.dtype != torch.float32 or image.shape[1] % 8 or not image.is_contiguous():
        raise ValueError("A texture is a contiguous float32 image, a multiple of 8 pixels wide.")
    image = image.clone()  # a fresh allocation starts on the boundary that a texture needs
    where, how = driver.CUDA_RESOURCE_DESC(), driver.CUDA_TEXTURE_DESC()
    where.resType = driver.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D
    pixels = where.res.pitch2D
    pixels.devPtr, pixels.pitchInBytes = image.data_ptr(), 4 * image.stride(0)
    pixels.format, pixels.numChannels = driver.CUarray_format.CU_AD_FORMAT_FLOAT, 1
    pixels.height, pixels.width = image.shape
    how.addressMode = [driver.CUaddress_mode.CU_TR_ADDRESS_MODE_CLAMP] * 3
    how.filterMode = driver.CUfilter_mode.CU_TR_FILTER_MODE_LINEAR
    handle = _call(driver.cuTexObjectCreate, where, how, None)
    try:
        yield handle
    finally:
        torch.cuda.synchronize()
        _call(driver.cuTexObjectDestroy, handle)
