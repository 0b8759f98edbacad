"""Tiles of codes: load them, multiply them, and store them (appendix 32).

A `Tile` here often only carries bits: each lane is a word of 4 bytes.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kestrel.kernels.cpu.memory import access, read
from kestrel.kernels.cpu.tile import FLOAT, INT, Tile, from_rows, shuffle
from kestrel.kernels.quantised.format import QUADS
from kestrel.kernels.quantised.instructions import (
    BYTE,
    INPUT_WORDS,
    INSTRUCTIONS,
    LANES,
    call,
    each,
    recut,
    signed,
)


def _quads(builder: Any, codes: Any) -> list[Any]:
    return [recut(builder, quad, INT) for quad in cgutils.unpack_tuple(builder, codes)]


def _as_floats(builder: Any, sums: Iterable[Any]) -> Any:
    return from_rows(builder, (builder.sitofp(row, ir.VectorType(FLOAT, LANES)) for row in sums))


@intrinsic(prefer_literal=True)
def load_codes(typing: Any, panels: Any, at: Any, bits: Any) -> Any:
    """A group's codes, unpacked to a byte each: a row for each quad, and a lane for each output."""
    width = bits.literal_value

    def emit(builder: Any, address: Any, _: Any) -> Any:
        starts = (builder.gep(address, [INT(LANES * v)]) for v in range(width))
        vectors = [read(builder, start, INT, LANES) for start in starts]

        def field(vector: Any, first: int, count: int, to: int) -> Any:
            move = builder.lshr if first > to else builder.shl
            moved = move(vector, each(vector, abs(first - to)))
            return builder.and_(moved, each(vector, 0x01010101 * ((1 << count) - 1 << to)))

        quads, more = list(vectors), width - 4
        if width < 8:
            quads = [field(vectors[q // 2], q % 2 * 4, 4, 0) for q in range(QUADS)]
            for q in range(QUADS if more else 0):
                top = field(vectors[4 + q * more // 8], q * more % 8, more, 4)
                quads[q] = builder.or_(quads[q], top)
        return from_rows(builder, (recut(builder, quad, FLOAT) for quad in quads))

    return access(Tile(QUADS, LANES), (panels, at, bits), emit)


@intrinsic
def load_steps(typing: Any, panels: Any, at: Any) -> Any:
    """A group's steps, before their outputs' scales."""

    def emit(builder: Any, address: Any) -> Any:
        roots = builder.sext(read(builder, address, BYTE, LANES), ir.VectorType(INT, LANES))
        roots = builder.sitofp(roots, ir.VectorType(FLOAT, LANES))
        sizes = call(builder, f"llvm.fabs.v{LANES}f32", roots.type, roots)
        return from_rows(builder, [builder.fmul(roots, sizes)])

    return access(Tile(1, LANES), (panels, at), emit)


@intrinsic(prefer_literal=True)
def without_offset(typing: Any, codes: Any, bits: Any) -> Any:
    """The same codes, as signed bytes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        quads = (signed(builder, quad, bits.literal_value) for quad in _quads(builder, values[0]))
        return from_rows(builder, (recut(builder, quad, FLOAT) for quad in quads))

    return codes(codes, bits), generate


@intrinsic(prefer_literal=True)
def dot_group(typing: Any, x: Any, at: Any, codes: Any, bits: Any, how: Any, like: Any) -> Any:
    """For each output, the sum of 32 codes times 32 inputs, as a float.

    It takes as many rows of `x` as `like` has, and uses the instruction `INSTRUCTIONS[how]`.
    """

    def emit(builder: Any, address: Any, tile: Any, *_: Any) -> Any:
        words = builder.bitcast(address, INT.as_pointer())
        rows = [builder.gep(words, [INT(r * INPUT_WORDS)]) for r in range(like.rows)]
        instruction = INSTRUCTIONS[how.literal_value]
        sums = instruction.emit(builder, _quads(builder, tile), rows, bits.literal_value)
        return _as_floats(builder, sums)

    return access(like, (x, at, codes, bits, how, like), emit)


@intrinsic
def load_sums(typing: Any, array: Any, at: Any, like: Any) -> Any:
    """A tile of int32 whose rows lie end to end, as floats."""

    def emit(builder: Any, address: Any, _: Any) -> Any:
        starts = (builder.gep(address, [INT(r * LANES)]) for r in range(like.rows))
        return _as_floats(builder, (read(builder, start, INT, LANES) for start in starts))

    return access(like, (array, at, like), emit)


@intrinsic
def partners(typing: Any, vector: Any) -> Any:
    """The vector with lanes 0 and 1 swapped, and 2 and 3, and so on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = builder.extract_value(values[0], 0)
        return from_rows(builder, [shuffle(builder, row, (i ^ 1 for i in range(vector.lanes)))])

    return vector(vector), generate


@intrinsic
def store_bytes(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    """Write the lowest byte of each lane's bits, side by side."""

    def emit(builder: Any, address: Any, tile: Any) -> None:
        words = recut(builder, builder.extract_value(tile, 0), INT)
        low = builder.trunc(words, ir.VectorType(BYTE, vector.lanes))
        builder.store(low, builder.bitcast(address, low.type.as_pointer()), align=1)

    return access(types.none, (array, at, vector), emit)
