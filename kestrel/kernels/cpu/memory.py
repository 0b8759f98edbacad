"""Move tiles between arrays and registers (day 9).

`at` counts elements from the start of a contiguous array, whatever its shape, and is not
checked. An array of uint16 holds bf16: the top half of a float32. One of int8 holds whole numbers.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kestrel.kernels.cpu.tile import FLOAT, INT, Tile, emit_fma, from_rows, shuffle, splat


def access(result: Any, kinds: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """An intrinsic on (array, at, ...). `emit` gets the builder, the address and the rest."""
    if kinds[0].layout != "C" or kinds[0].dtype not in (types.float32, types.uint16, types.int8):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(kinds[0])(context, builder, values[0]).data
        return emit(builder, builder.gep(data, [values[1]]), *values[2:])

    # A literal stays one: numba finds `generate` by signature, and would mix up two widths.
    wide = [types.intp if type(kind) is types.Integer else kind for kind in kinds]
    return result(*wide), generate


def read(builder: Any, address: Any, element: Any, lanes: int) -> Any:
    vector = ir.VectorType(element, lanes)
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=1, typ=vector)


def _write(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def _as_floats(builder: Any, operation: Any, words: Any, constant: int) -> Any:
    lanes = words.type.count
    bits = operation(words, words.type([constant] * lanes))
    return builder.bitcast(bits, ir.VectorType(FLOAT, lanes))


def _read_floats(builder: Any, address: Any, array: Any, lanes: int) -> Any:
    if array.dtype == types.float32:
        return read(builder, address, FLOAT, lanes)
    if array.dtype == types.int8:
        codes = read(builder, address, ir.IntType(8), lanes)
        return builder.sitofp(codes, ir.VectorType(FLOAT, lanes))
    halves = read(builder, address, ir.IntType(16), lanes)
    return _as_floats(builder, builder.shl, builder.zext(halves, ir.VectorType(INT, lanes)), 16)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """A vector of consecutive elements."""
    count = lanes.literal_value

    def emit(builder: Any, address: Any, _: Any) -> Any:
        return from_rows(builder, [_read_floats(builder, address, array, count)])

    return access(Tile(1, count), (array, at, lanes), emit)


@intrinsic(prefer_literal=True)
def load_pairs(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Two vectors: the even elements and the odd. For bf16 that is one shift and one mask."""
    count = lanes.literal_value

    def emit(builder: Any, address: Any, _: Any) -> Any:
        if array.dtype == types.float32:
            both = read(builder, address, FLOAT, 2 * count)
            even, odd = (shuffle(builder, both, range(i, 2 * count, 2)) for i in (0, 1))
        else:
            words = read(builder, address, INT, count)
            even = _as_floats(builder, builder.shl, words, 16)
            odd = _as_floats(builder, builder.and_, words, -0x10000)
        return from_rows(builder, [from_rows(builder, [even]), from_rows(builder, [odd])])

    return access(types.UniTuple(Tile(1, count), 2), (array, at, lanes), emit)


@intrinsic
def load_like(typing: Any, array: Any, at: Any, stride: Any, like: Any) -> Any:
    """A tile of the same shape as `like`, whose rows are `stride` elements apart."""

    def emit(builder: Any, address: Any, step: Any, _: Any) -> Any:
        starts = (builder.gep(address, [builder.mul(step, step.type(r))]) for r in range(like.rows))
        return from_rows(builder, (_read_floats(builder, s, array, like.lanes) for s in starts))

    return access(like, (array, at, stride, like), emit)


@intrinsic
def store(typing: Any, array: Any, at: Any, stride: Any, tile: Any) -> Any:
    """Write a tile to a float32 array, its rows `stride` elements apart."""

    def emit(builder: Any, address: Any, step: Any, rows: Any) -> None:
        for row in cgutils.unpack_tuple(builder, rows):
            _write(builder, address, row)
            address = builder.gep(address, [step])

    if array.dtype == types.float32:
        return access(types.none, (array, at, stride, tile), emit)


@intrinsic
def store_part(
    typing: Any, array: Any, at: Any, stride: Any, tile: Any, rows: Any, lanes: Any
) -> Any:
    """`store`, for a tile that may overhang an edge: at most `rows` rows of `lanes` lanes."""

    def emit(builder: Any, address: Any, step: Any, value: Any, rows: Any, lanes: Any) -> None:
        whole = builder.icmp_signed(">=", lanes, lanes.type(tile.lanes))
        spare = cgutils.alloca_once(builder, FLOAT, tile.lanes)
        for r, row in enumerate(cgutils.unpack_tuple(builder, value)):
            wanted = builder.icmp_signed(">", rows, rows.type(r))
            with builder.if_then(wanted), builder.if_else(whole, likely=True) as (then, otherwise):
                with then:
                    _write(builder, address, row)
                with otherwise:
                    _write(builder, spare, row)
                    cgutils.memcpy(builder, address, spare, lanes)
            address = builder.gep(address, [step])

    if array.dtype == types.float32:
        return access(types.none, (array, at, stride, tile, rows, lanes), emit)


@intrinsic(prefer_literal=True)
def load_part(typing: Any, array: Any, at: Any, lanes: Any, count: Any) -> Any:
    """`load`, at the end of a float32 row: lanes from `count` on are zero, and are not read."""
    width = lanes.literal_value

    def emit(builder: Any, address: Any, lanes: Any, count: Any) -> Any:
        spare, short = (
            cgutils.alloca_once(builder, FLOAT, width),
            builder.icmp_signed("<", count, lanes),
        )
        with builder.if_then(short, likely=False):
            _write(builder, spare, ir.VectorType(FLOAT, width)(None))
            cgutils.memcpy(builder, spare, address, count)
        source = builder.select(short, spare, address)
        return from_rows(builder, [read(builder, source, FLOAT, width)])

    if array.dtype == types.float32:
        return access(Tile(1, width), (array, at, lanes, count), emit)


def outer_step(multiply_add: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """`add_outer`, with any instruction in the place of the fused multiply-add."""
    sums = kinds[-1]

    def emit(builder: Any, address: Any, step: Any, rows: Any, right: Any, tile: Any) -> Any:
        right, last, result = builder.extract_value(right, 0), builder.sub(rows, rows.type(1)), []
        for r, row in enumerate(cgutils.unpack_tuple(builder, tile)):
            index = builder.select(builder.icmp_signed("<", last, rows.type(r)), last, rows.type(r))
            left = builder.load(builder.gep(address, [builder.mul(index, step)]))
            result.append(multiply_add(builder, splat(builder, left, sums.lanes), right, row))
        return from_rows(builder, result)

    return access(sums, kinds, emit)


@intrinsic
def add_outer(
    typing: Any, array: Any, at: Any, stride: Any, rows: Any, vector: Any, sums: Any
) -> Any:
    """sums[r] + array[at + r * stride] * vector, for each row r: a matrix product's inner step.

    Only `rows` rows of the array are read. A taller tile repeats the last of them.
    """
    return outer_step(emit_fma, (array, at, stride, rows, vector, sums))


@intrinsic
def outer(typing: Any, array: Any, at: Any, stride: Any, rows: Any, vector: Any, like: Any) -> Any:
    """`add_outer` with nothing to add to. The result has the shape of `like`."""
    kinds = array, at, stride, rows, vector, like
    return outer_step(lambda builder, left, right, _: builder.fmul(left, right), kinds)


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Ask for a cache line that will soon be read. An address outside the array is harmless."""

    def emit(builder: Any, address: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(
            function, [builder.bitcast(address, cgutils.voidptr_t), INT(0), INT(2), INT(1)]
        )

    return access(types.none, (array, at), emit)


@intrinsic
def put(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """Write one float32. Into bf16 it is rounded to the nearest, and ties go to even."""

    def emit(builder: Any, address: Any, number: Any) -> None:
        if array.dtype == types.uint16:
            bits = builder.bitcast(number, INT)
            nudge = builder.add(builder.and_(builder.lshr(bits, INT(16)), INT(1)), INT(0x7FFF))
            nudge = builder.select(builder.fcmp_unordered("uno", number, number), INT(0), nudge)
            number = builder.trunc(builder.lshr(builder.add(bits, nudge), INT(16)), ir.IntType(16))
        builder.store(number, address)

    return access(types.none, (array, at, types.float32), emit)
