"""How a quantised matrix is stored, and how many bits each of a model's gets (appendix 32).

Each output's weights are cut into groups of 32. A weight is a small whole number, its *code*,
times its group's *step*. The step is one signed byte s, and stands for s * |s| * the output's
*scale*. Squaring lets one byte serve groups whose sizes are far apart.

Outputs lie side by side in panels, as on day 11. A panel is a record for each group, and then its
outputs' scales. A record is a step for each output, and then `bits` vectors. A vector has a word
of 4 bytes for each output, and holds `code + 2 ** (bits - 1)` for 4 inputs in a row:

    8 bits   vector v has quad v, the inputs 4v to 4v + 3
    4 bits   vector v has quad 2v in the low half of each byte, and quad 2v + 1 in the high half
    5 or 6   the same, and then one or two vectors with the top bits of every quad, lowest first
"""

from collections.abc import Mapping
from typing import NamedTuple

from kestrel.base.rounding import cdiv
from kestrel.kernels.interface import Array

GROUP, QUADS = 32, 8
VERSION = 2  # of the `numerics` id and the stored steps: raise it when a code can change
SMALL = 1024  # a model narrower than this has too little to spare for 4 bits
WASM_LANES = 4  # outputs in a panel, in a browser. With more, a lone row's sums are spilled
Shape = tuple[int, int]  # outputs, inputs


class Quantised(NamedTuple):
    """A matrix, as a quantised kernel set holds it."""

    panels: Array  # [panels, words]
    bits: int


def record_words(bits: int, lanes: int) -> int:
    return lanes // 4 + bits * lanes


def panels_shape(shape: Shape, bits: int, lanes: int) -> tuple[int, int]:
    """How many panels of `lanes` outputs a matrix needs, and the words in each."""
    return cdiv(shape[0], lanes), cdiv(shape[1], GROUP) * record_words(bits, lanes) + lanes


def widths(quantization: str, shapes: Mapping[str, Shape], depth: float = 0.5) -> dict[Shape, int]:
    """The bits for each shape of matrix. One bit more cuts a matrix's harm to a quarter.

    For its size, an error does most harm in the table of tokens, the values and the MLP's output,
    and least in the middle layers. A layer's `depth` is near 0 for the first, and 1 for the last.
    """
    if quantization == "int8":
        return dict.fromkeys(shapes.values(), 8)
    small = shapes["table"][1] < SMALL
    if small and not 1 / 3 < depth < 2 / 3:
        return dict.fromkeys(shapes.values(), 6)
    least = 5 if small else 4
    bits = {"output": least, "gate_up": least, "qkv": least + 1, "down": least + 1, "table": 6}
    return {shapes[name]: bits[name] for name in bits}
