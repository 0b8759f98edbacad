from numpy import ndarray
import numba
from kestrel.kernels.cpu.matmul import PANEL, ROWS, pack, packed_shape
from kestrel.kernels.cpu.tile import zeros
from kestrel.kernels.cpu.memory import add_outer, load, load_pairs, store, store_part


@numba.njit(nogil=True)
def packed_product(x: ndarray, panels: ndarray, out: ndarray) -> None:
    """out = x @ weight.T, where `panels` is pack_weights(weight)."""
    (rows, inputs), outputs = x.shape, out.shape[1]
    if inputs % 2:
        raise ValueError("The number of inputs must be even.")
    for panel in range(len(panels)):
        first = panel * PANEL
        for i in range(0, rows, ROWS):
            sums = zeros(ROWS, PANEL)
            for k in range(0, inputs, 2):
                even, odd = load_pairs(panels, (panel * inputs + k) * PANEL, PANEL)
                sums = add_outer(x, i * inputs + k, inputs, rows - i, even, sums)
                sums = add_outer(x, i * inputs + k + 1, inputs, rows - i, odd, sums)
            store_part(out, i * outputs + first, outputs, sums, rows - i, outputs - first)


packed_matmul = packed_product
