import numba
import numpy as np
import torch

from kestrel.kernels.cpu.fused import exp
from kestrel.kernels.cpu.memory import load, store
from kestrel.lessons.loops.fusion import fused_swiglu, numpy_rms_norm, numpy_swiglu


def norm(keep_sum=True, per_row=True, own_eps=None):
    def rms_norm(x, add, scale, eps, out):
        squares = 0
        for row in range(len(x)):
            values = x[row] + (0 if add is None else add[row])
            if keep_sum:
                x[row] = values
            squares = (values**2).mean() + (0 if per_row else squares)
            out[row] = values / np.sqrt(squares + (own_eps or eps)) * scale

    return rms_norm


def norm_in_passes(x, add, scale, eps, out):
    numpy_rms_norm(x, 0 if add is None else add, scale, eps, out)


def interleaved(gate_up, out):
    for row, i in np.ndindex(out.shape):
        gate, up = gate_up[row, 2 * i], gate_up[row, 2 * i + 1]
        out[row, i] = gate / (1 + np.exp(-gate)) * up


def adds_to_out(gate_up, out):
    for row, i in np.ndindex(out.shape):
        gate, up = gate_up[row, i], gate_up[row, out.shape[1] + i]
        out[row, i] += gate / (1 + np.exp(-gate)) * up


@numba.njit
def overflowing(gate_up, out):
    for row, i in np.ndindex(out.shape):
        gate, up = gate_up[row, i], gate_up[row, out.shape[1] + i]
        out[row, i] = gate * np.exp(gate) / (1 + np.exp(gate)) * up


def shifted(nudge):
    return lambda values: ((values.view(np.uint32) + nudge) >> 16).astype(np.uint16)


def by_torch(values):
    return torch.from_numpy(values).bfloat16().view(torch.uint16).numpy()


def peak_in_passes(x, out):
    out[:] = x / abs(x).max(axis=1, keepdims=True)


def peak_on_a_copy(x, out):
    peak_in_passes(x.copy(), out)


def peak_with_its_sign(x, out):
    for row in range(len(x)):
        out[row] = x[row] / x[row].max()


def swiglu_on_a_copy(gate_up, out):
    gate, up = np.split(gate_up.copy(), 2, axis=1)
    out[:] = gate / (1 + np.exp(-gate)) * up


@numba.njit
def whole_vectors(gate_up, out):
    rows, width = out.shape
    for row in range(rows):
        for i in range(0, width, 16):
            at = 2 * row * width + i
            gate, up = load(gate_up, at, 16), load(gate_up, at + width, 16)
            store(out, row * width + i, 0, gate / (1 + exp(0 - gate)) * up)


def one_chain(use_first):
    @numba.njit
    def normalise(x, at, width, scale, first, eps, out):
        values, result, squares = x.ravel()[at:], out.ravel()[at:], np.float32(0)
        for i in range(width):
            squares += values[i] * values[i]
        for i in range(width):
            result[i] = values[i] / np.sqrt(squares / width + eps) * scale[use_first * first + i]

    return normalise


MISTAKES = {
    "scale_to_peak": [
        (peak_with_its_sign, "largest `abs`"),
        (peak_in_passes, "Finish a row"),
        (peak_on_a_copy, "an array of its own"),
    ],
    "vector_swiglu": [
        (fused_swiglu, "one exponential at a time"),
        (whole_vectors, "wrote outside"),
    ],
    "vector_normalise": [(one_chain(0), "start at `first`"), (one_chain(1), "Keep it in lanes")],
    "fused_rms_norm": [
        (norm(keep_sum=False), "must be stored in x"),
        (norm(per_row=False), "its own mean square"),
        (norm(own_eps=0.25), "eps 1e-05"),
        (numpy_rms_norm, "no `add`"),
        (norm_in_passes, "Finish a row"),
        (norm(), "@numba.njit"),
    ],
    "fused_swiglu": [
        (interleaved, "left half"),
        (adds_to_out, "old values in out"),
        (numpy_swiglu, "once is enough"),
        (swiglu_on_a_copy, "an array of its own"),
        (overflowing, "Infinity over infinity"),
    ],
    "unfused_megabytes": [(400, "one operation at a time"), (600, "a pass too")],
    "round_to_bf16": [
        (shifted(0), "round up"),
        (shifted(0x8000), "the even neighbour"),
        (by_torch, "A library"),
    ],
}
