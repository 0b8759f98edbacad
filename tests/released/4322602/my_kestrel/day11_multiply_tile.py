from kestrel.kernels.cpu.tile import Tile
from numpy import ndarray
from kestrel.kernels.cpu.target import helper
from kestrel.kernels.cpu.target import PATH
from kestrel.kernels.cpu.memory import prefetch
from kestrel.kernels.cpu.memory import load_pairs
from kestrel.kernels.cpu.memory import add_outer
from kestrel.kernels.cpu.memory import store_part


ROWS, PANEL = (6, 64) if PATH == "avx512" else (5, 16)


LINE = 32  # bf16 weights that one prefetch brings


@helper
def multiply_tile(
    sums: Tile, x: ndarray, row: int, rows: int, panels: ndarray, panel: int, out: ndarray,
    fetch: int, pace: int,
) -> None:  # fmt: skip
    """Some rows of x times one panel. The sums leave their registers once, at the end."""
    inputs, outputs = x.shape[1], out.shape[1]
    at = panel * panels.shape[1] * 2 * PANEL
    for k in range(row * inputs, (row + 1) * inputs - 1, 2):
        if pace:  # the compiler knows whether it is 0, so no test is left in the loop
            for _ in range(0, 2 * PANEL, LINE):
                prefetch(panels, fetch)
                fetch += pace
        even, odd = load_pairs(panels, at, PANEL)
        sums = add_outer(x, k, inputs, rows, even, sums)
        sums = add_outer(x, k + 1, inputs, rows, odd, sums)
        at += 2 * PANEL
    if inputs % 2:
        even, _ = load_pairs(panels, at, PANEL)
        sums = add_outer(x, (row + 1) * inputs - 1, inputs, rows, even, sums)
    store_part(out, row * outputs + panel * PANEL, outputs, sums, rows, outputs - panel * PANEL)
