"""The instructions that multiply bytes, and which of them this CPU has (appendix 32).

Sums of whole numbers are exact, so from the same codes every instruction gives the same bits.

    vnni       vpdpbusd multiplies 4 unsigned bytes by 4 signed ones, and adds them to an int32
    avx2       vpmaddubsw does the same for pairs, into an int16
    sdot       ARM's: 4 signed bytes by 4 signed ones
    i8mm       ARM's smmla: 2 rows by 2 outputs, over 8 inputs
    wasm       WebAssembly's dot multiplies pairs of int16, so the bytes are widened first
    portable   ordinary multiplications

Each function here gets a group's codes, as a vector of words for each quad, and the addresses of
some rows' rounded inputs. It returns a vector of sums for each row.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import llvmlite.binding
from llvmlite import ir
from numba.core import cgutils

from kestrel.kernels.cpu.memory import read
from kestrel.kernels.cpu.target import FEATURES, PATH
from kestrel.kernels.cpu.tile import INT, shuffle, splat
from kestrel.kernels.quantised.format import QUADS, WASM_LANES

BYTE, SHORT = ir.IntType(8), ir.IntType(16)
# A group of rounded inputs is 8 words of codes; then what the weights' offset adds to the sum,
# negated, as an int32; and then the step.
INPUT_WORDS, OFFSET, STEP = 10, 8, 9
Values = Sequence[Any]


def recut(builder: Any, vector: Any, element: Any) -> Any:
    """The same bits, cut into other elements."""
    width = getattr(vector.type.element, "width", 32) * vector.type.count
    return builder.bitcast(vector, ir.VectorType(element, width // getattr(element, "width", 32)))


def each(vector: Any, value: int) -> Any:
    return vector.type([value] * vector.type.count)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def signed(builder: Any, quad: Any, bits: int) -> Any:
    """The codes without their offset."""
    codes = recut(builder, quad, BYTE)
    return recut(builder, builder.sub(codes, each(codes, 1 << bits - 1)), INT)


def _word(builder: Any, row: Any, index: int, like: Any) -> Any:
    word = builder.load(builder.gep(row, [INT(index)]), typ=INT)
    return splat(builder, word, like.type.count)


def _by_quads(add: Callable[..., Any]) -> Callable[..., Values]:
    """Rows take turns, so that an instruction never waits for the one just before it."""

    def emit(builder: Any, codes: Values, rows: Values, bits: int) -> Values:
        sums = [_word(builder, row, OFFSET, codes[0]) for row in rows]
        for q, quad in enumerate(codes):
            for r, row in enumerate(rows):
                sums[r] = add(builder, sums[r], quad, _word(builder, row, q, quad))
        return sums

    return emit


@_by_quads
def _vnni(builder: Any, sums: Any, quad: Any, x: Any) -> Any:
    """As an intrinsic, and not as assembly, it can take `x` straight from memory."""
    return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * x.type.count}", x.type, sums, quad, x)


@_by_quads
def _wasm(builder: Any, sums: Any, quad: Any, x: Any) -> Any:
    """A quad's even bytes make one pair, and its odd bytes another."""
    quad, x = recut(builder, quad, SHORT), recut(builder, x, SHORT)
    eight = each(x, 8)
    even = builder.and_(quad, each(x, 255)), builder.ashr(builder.shl(x, eight), eight)
    odd = builder.lshr(quad, eight), builder.ashr(x, eight)
    for pair in even, odd:
        sums = builder.add(sums, call(builder, "wasm.dot", sums.type, *pair))
    return sums


@_by_quads
def _portable(builder: Any, sums: Any, quad: Any, x: Any) -> Any:
    """It does just what `vpdpbusd` does, at any width."""
    for shift in (24, 16, 8, 0):
        code = builder.lshr(builder.shl(quad, each(x, shift)), each(x, 24))
        value = builder.ashr(builder.shl(x, each(x, shift)), each(x, 24))
        sums = builder.add(sums, builder.mul(code, value))
    return sums


def _avx2(builder: Any, codes: Values, rows: Values, bits: int) -> Values:
    """A pair of inputs adds up to at most 128 in size, so its products fit in 16 bits: 255 * 128.

    Narrower codes leave room to add a run of pairs before the sum is widened.
    """
    [row], shorts, run, pairs = rows, ir.VectorType(SHORT, 16), 1 << 8 - bits, []
    for q, quad in enumerate(codes):
        both = (recut(builder, v, BYTE) for v in (quad, _word(builder, row, q, quad)))
        pairs.append(call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *both))
    sums = _word(builder, row, OFFSET, codes[0])
    for first in range(0, QUADS, run):
        total = functools.reduce(builder.add, pairs[first : first + run])
        wide = call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, total, each(total, 1))
        sums = builder.add(sums, wide)
    return [sums]


def _arm(builder: Any, text: str, sums: Any, a: Any, b: Any) -> Any:
    """As assembly, since LLVM would refuse an extension that it has not detected itself."""
    llvmlite.binding.initialize_native_asmparser()
    signature = ir.FunctionType(sums.type, [sums.type] * 3)
    return builder.asm(signature, f".arch armv8.6-a\n{text}", "=w,0,w,w", [sums, a, b], False)


def _pick(builder: Any, pair: Values, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(*pair, ir.VectorType(INT, len(lanes))(list(lanes)))


def _sdot(builder: Any, codes: Values, rows: Values, bits: int) -> Values:
    """A row's inputs fill two registers, and the instruction names the word that it wants."""
    zero = ir.VectorType(INT, 4)(None)
    sums = [[zero, zero] for _ in rows]
    for q, quad in enumerate(codes):
        quad, text = signed(builder, quad, bits), f"sdot $0.4s, $2.16b, $3.4b[{q % 4}]"
        for row, halves in zip(rows, sums, strict=True):
            x = read(builder, builder.gep(row, [INT(q // 4 * 4)]), INT, 4)
            for h in (0, 1):
                weights = shuffle(builder, quad, range(4 * h, 4 * h + 4))
                halves[h] = _arm(builder, text, halves[h], weights, x)
    return [_pick(builder, halves, range(8)) for halves in sums]


def _i8mm(builder: Any, codes: Values, rows: Values, bits: int) -> Values:
    """One register has 8 inputs of each of two rows, and another the same 8 of two outputs."""
    if len(rows) == 1:
        return _sdot(builder, codes, rows, bits)
    codes = [signed(builder, quad, bits) for quad in codes]
    sums = [ir.VectorType(INT, 4)(None)] * 4
    for q in range(0, QUADS, 2):
        both = [read(builder, builder.gep(row, [INT(q // 4 * 4)]), INT, 4) for row in rows]
        x = _pick(builder, both, [q % 4 + lane for lane in (0, 1, 4, 5)])
        for i, n in enumerate(range(0, 8, 2)):
            weights = _pick(builder, codes[q : q + 2], [n, n + 8, n + 1, n + 9])
            sums[i] = _arm(builder, "smmla $0.4s, $2.16b, $3.16b", sums[i], x, weights)
    halves = [_pick(builder, sums[i : i + 2], range(8)) for i in (0, 2)]
    first_row = 0, 1, 4, 5, 8, 9, 12, 13
    return [_pick(builder, halves, [lane + r for lane in first_row]) for r in (0, 2)]


class Instruction(NamedTuple):
    name: str
    emit: Callable[..., Values]
    rows: int  # that it takes together: enough to keep the core busy, and too few to spill


INSTRUCTIONS = (
    Instruction("portable", _portable, 1),
    Instruction("avx2", _avx2, 1),
    Instruction("vnni", _vnni, 4),
    Instruction("sdot", _sdot, 2),
    Instruction("i8mm", _i8mm, 2),
    Instruction("wasm", _wasm, 1),
)


def _this_cpus() -> tuple[str, int]:
    """The best instruction that has run on real hardware, and the outputs in a panel."""
    if PATH == "wasm":
        return "wasm", WASM_LANES
    if "+avx512vnni" in FEATURES and "+avx512bw" in FEATURES:
        return "vnni", 16
    if "+avx2" in FEATURES:
        return "vnni" if "+avxvnni" in FEATURES else "avx2", 8
    return "portable", 8


INSTRUCTION, LANES = _this_cpus()
PAIRED = INSTRUCTION == "avx2"  # its inputs get a coarser step, and so it has bits of its own
