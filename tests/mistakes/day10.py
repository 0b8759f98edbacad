import numba
import numpy as np

from kestrel.lessons.loops.fusion import numpy_rms_norm, numpy_swiglu


def norm(keep_sum=True, per_row=True):
    def rms_norm(x, add, scale, eps, out):
        squares = 0
        for row in range(len(x)):
            values = x[row] + (0 if add is None else add[row])
            if keep_sum:
                x[row] = values
            squares = (values**2).mean() + (0 if per_row else squares)
            out[row] = values / np.sqrt(squares + eps) * scale

    return rms_norm


def norm_in_passes(x, add, scale, eps, out):
    numpy_rms_norm(x, 0 if add is None else add, scale, eps, out)


def interleaved(gate_up, out):
    for row, i in np.ndindex(out.shape):
        gate, up = gate_up[row, 2 * i], gate_up[row, 2 * i + 1]
        out[row, i] = gate / (1 + np.exp(-gate)) * up


@numba.njit
def overflowing(gate_up, out):
    for row, i in np.ndindex(out.shape):
        gate, up = gate_up[row, i], gate_up[row, out.shape[1] + i]
        out[row, i] = gate * np.exp(gate) / (1 + np.exp(gate)) * up


def shifted(nudge):
    return lambda values: ((values.view(np.uint32) + nudge) >> 16).astype(np.uint16)


MISTAKES = {
    "fused_rms_norm": [
        (norm(keep_sum=False), "must be stored in x"),
        (norm(per_row=False), "its own mean square"),
        (numpy_rms_norm, "no `add`"),
        (norm_in_passes, "Finish a row"),
        (norm(), "@numba.njit"),
    ],
    "fused_swiglu": [
        (interleaved, "left half"),
        (numpy_swiglu, "once is enough"),
        (overflowing, "Infinity over infinity"),
    ],
    "unfused_megabytes": [(400, "one operation at a time"), (600, "a pass too")],
    "round_to_bf16": [(shifted(0), "round up"), (shifted(0x8000), "the even neighbour")],
}
