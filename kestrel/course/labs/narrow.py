"""The reader's own engine, on weights that their own quantiser has made."""

import copy
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from kestrel import LLM, SamplingParams
from kestrel.course.reader.compiled import rebuilt
from kestrel.course.reader.my_kestrel import my_arguments
from kestrel.devices import choose_kernels
from kestrel.kernels.floats import as_array, to_float32
from kestrel.kernels.quantised.format import GROUP, Quantised, panels_shape
from kestrel.kernels.quantised.instructions import LANES
from kestrel.kernels.quantised.rounding import lay_out

Quantise = Callable[[np.ndarray, int, int], tuple[np.ndarray, np.ndarray]]


def with_my_quantiser(quantise: Quantise, bits: int) -> LLM:
    """Your engine, with your steps for every matrix, and Kestrel's product. `bits` is 4, 5, 6 or 8.

    Kestrel keeps a step in one byte. So each of yours is rounded up to fit, and its codes again.
    """
    if bits not in (4, 5, 6, 8):
        raise ValueError(f"Kestrel's product reads codes of 4, 5, 6 or 8 bits, not {bits}.")

    def pack(kernels: Any, weight: Any) -> Quantised:
        values, half = to_float32(as_array(weight)), 1 << bits - 1
        steps = np.abs(quantise(values, bits, GROUP)[1]).astype(np.float32)
        scales = np.maximum(steps.max(axis=1) / 127**2, np.float32(1e-30))
        roots = np.ceil(np.sqrt(steps / scales[:, None])).clip(1, 127)
        codes = values.reshape(*steps.shape, GROUP) / (roots**2 * scales[:, None])[:, :, None]
        codes = (np.rint(codes).clip(-half, half - 1) + half).astype(np.uint8).view(np.int8)
        shape = panels_shape((len(values), values.shape[1]), bits, LANES)
        panels = kernels.allocate(4 * shape[0] * shape[1]).view(np.float32).reshape(shape)
        lay_out(codes.reshape(values.shape), roots.astype(np.int8), scales, bits, panels)
        return Quantised(panels, bits)

    return _engine({"pack": pack})


def with_my_product(quantise: Quantise, product: Any) -> LLM:
    """Your engine, with your codes of 8 bits and your product, which numba compiles."""
    compiled = numba.njit(rebuilt(product))

    @numba.njit(parallel=True)
    def on_threads(x: Any, x_steps: Any, codes: Any, steps: Any, threads: int, out: Any) -> None:
        for thread in numba.prange(threads):
            a, b = len(codes) * thread // threads, len(codes) * (thread + 1) // threads
            for row in range(len(x)):
                compiled(x[row], x_steps[row], codes[a:b], steps[a:b], out[row, a:b])

    def pack(kernels: Any, weight: Any) -> Any:
        return quantise(to_float32(as_array(weight)), 8, GROUP)

    def embed(kernels: Any, table: Any, token_ids: np.ndarray, out: np.ndarray) -> None:
        out[:] = table[0][token_ids] * table[1][token_ids].repeat(GROUP, axis=1)

    def matmul(kernels: Any, x: np.ndarray, weight: Any, out: np.ndarray) -> None:
        on_threads(*quantise(x, 8, GROUP), *weight, kernels.threads, out)

    return _engine({"pack": pack, "embed": embed, "matmul": matmul})


def ms_a_token(llm: LLM, tokens: int = 12) -> float:
    """Of one stream's decode: the better of two runs, after one that compiles."""
    times = []
    for count in (2, tokens + 1, tokens + 1):
        params = SamplingParams(max_tokens=count, temperature=0, ignore_eos=True)
        start, [result] = time.perf_counter(), llm.generate([[5, 6]], params)
        times.append(time.perf_counter() - start - result.first_token_seconds)
    return 1000 * min(times[1:]) / tokens


def _engine(methods: dict[str, Any]) -> LLM:
    options, _ = my_arguments(quantization="int8", enable_prefix_caching=False, num_blocks=64)
    kernels: Any = copy.copy(options.get("kernels") or choose_kernels("cpu", quantization="int8"))
    kernels.__class__ = type("MyNarrowKernels", (type(kernels),), methods)
    return LLM(**options | {"kernels": kernels})
