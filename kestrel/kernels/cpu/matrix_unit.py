"""Intel's AMX: eight registers that each hold a small matrix, and their products (day 21).

A register has up to 16 rows of 64 bytes. Here, registers 0 to 3 hold sums, 4 and 5 rows of inputs,
and 6 and 7 weights. A row of weights has a word of 4 bytes for each of 16 outputs.

This has never run on the hardware. The tests run its machine code on a software model of the unit.
"""

import ctypes
import functools
import sys
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kestrel.kernels.cpu.memory import access
from kestrel.kernels.cpu.target import FEATURES, PATH

SIDE, ROW_BYTES = 16, 64  # a register of sums is 16 rows by 16 outputs
BYTE, SHORT = ir.IntType(8), ir.IntType(16)
ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA = 0x1023, 18


@functools.cache
def has_amx() -> bool:
    """Linux lets a process use the registers only after it has asked, and may say no."""
    if PATH != "avx512" or not {"+amx-tile", "+amx-bf16", "+amx-int8"} <= set(FEATURES):
        return False
    ask = ctypes.c_int(ARCH_REQ_XCOMP_PERM), ctypes.c_long(XFEATURE_XTILEDATA)
    return sys.platform != "linux" or ctypes.CDLL(None).arch_prctl(*ask) == 0


def _emit(builder: Any, text: str, *operands: Any) -> None:
    """LLVM does not see these registers, so it must keep the instructions in their order."""
    llvmlite.binding.initialize_native_asmparser()
    signature = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.asm(signature, text, "r," * len(operands) + "~{memory}", operands, True)


def _on_registers(text: str, *registers: Any) -> Any:
    text = text.format(*(f"%tmm{register.literal_value}" for register in registers))
    return types.none(*registers), lambda context, builder, *_: _emit(builder, text)


@intrinsic
def configure(typing: Any, rows: Any, input_bytes: Any) -> Any:
    """Give the calling thread's registers their shapes, for products of `rows` rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows, width = builder.trunc(values[0], BYTE), builder.trunc(values[1], SHORT)
        words = builder.trunc(builder.lshr(width, SHORT(2)), BYTE)
        shapes = [(rows, SHORT(ROW_BYTES))] * 4 + [(rows, width)] * 2
        shapes += [(words, SHORT(ROW_BYTES))] * 2
        # A palette, 15 reserved bytes, and then 16 widths and 16 heights.
        layout = [ir.ArrayType(element, 16) for element in (BYTE, SHORT, BYTE)]
        table = builder.insert_value(ir.LiteralStructType(layout)(None), BYTE(1), [0, 0])
        for register, (height, width) in enumerate(shapes):
            table = builder.insert_value(table, width, [1, register])
            table = builder.insert_value(table, height, [2, register])
        _emit(builder, "ldtilecfg ($0)", cgutils.alloca_once_value(builder, table))

    return types.none(types.intp, types.intp), generate


@intrinsic
def release(typing: Any) -> Any:
    """Empty the registers, so that the system need not save their 8 KiB at each switch."""
    return _on_registers("tilerelease")


@intrinsic(prefer_literal=True)
def clear(typing: Any, register: Any) -> Any:
    return _on_registers("tilezero {}", register)


@intrinsic(prefer_literal=True)
def add_bf16(typing: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """sums += inputs @ weights, where a word is 2 bf16 and a sum is a float32."""
    return _on_registers("tdpbf16ps {}, {}, {}", weights, inputs, sums)


@intrinsic(prefer_literal=True)
def add_int8(typing: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """sums += inputs @ weights, where a word is 4 signed bytes and a sum is an int32."""
    return _on_registers("tdpbssd {}, {}, {}", weights, inputs, sums)


def _move(text: str, *kinds: Any) -> Any:
    def emit(builder: Any, address: Any, stride: Any, _: Any) -> None:
        stride = builder.mul(stride, stride.type(kinds[0].dtype.bitwidth // 8))
        _emit(builder, text.format(f"%tmm{kinds[-1].literal_value}"), address, stride)

    return access(types.none, kinds, emit)


@intrinsic(prefer_literal=True)
def fill(typing: Any, array: Any, at: Any, stride: Any, register: Any) -> Any:
    """Load a register, from rows that are `stride` elements apart."""
    return _move("tileloadd ($0,$1), {}", array, at, stride, register)


@intrinsic(prefer_literal=True)
def drain(typing: Any, array: Any, at: Any, stride: Any, register: Any) -> Any:
    """Store a register, likewise."""
    return _move("tilestored {}, ($0,$1)", array, at, stride, register)
