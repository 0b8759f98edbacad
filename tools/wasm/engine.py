"""The engine's kernels, with the types that `WasmKernels` calls them on."""

from numba import float32, float64, int8, int32, int64, none, uint16

from kestrel.kernels.cpu import attention, fused
from kestrel.kernels.cpu.target import kernel
from kestrel.kernels.quantised import product, rounding

VECTOR, ROWS, HEADS = float32[::1], float32[:, ::1], float32[:, :, ::1]
INDICES, TABLES, BYTES, KV = int32[::1], int32[:, ::1], int8[:, ::1], uint16[:, :, :, :, ::1]

lone, several = product.products(8, "wasm")
# Each of these is a plain loop and a threaded one. A page has no threads.
rms_norm, norm_heads, rope, swiglu, write_kv = (
    kernel(each.__wrapped__)
    for each in (fused.rms_norm, fused.norm_heads, fused.rope, fused.swiglu, attention.write_kv)
)

EXPORTS = {
    "quantise": (rounding.quantise, ROWS, int64, BYTES, BYTES, VECTOR),
    "lay_out": (rounding.lay_out, BYTES, BYTES, VECTOR, int64, ROWS),
    "embed": (product.embed, ROWS, int64, INDICES, ROWS),
    "lone": (lone, ROWS, ROWS, int64, ROWS),
    "several": (several, ROWS, ROWS, int64, ROWS),
    "rms_norm": (rms_norm, ROWS, none, VECTOR, float64, ROWS),
    "add_rms_norm": (rms_norm, ROWS, ROWS, VECTOR, float64, ROWS),
    "norm_heads": (norm_heads, HEADS, ROWS, float64),
    "rope": (rope, HEADS, int64, INDICES, ROWS),
    "swiglu": (swiglu, ROWS, ROWS),
    "write_kv": (write_kv, HEADS, INDICES, KV),
    "attention": (attention.attention, HEADS, KV, none, INDICES, INDICES, TABLES, int64, HEADS),
}
