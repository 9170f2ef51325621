"""Formulas between float32 and the bits of float16 or bfloat16, for which Numba has no type.

They round to the nearest, and ties to even. A NaN stays one, and keeps its sign.
"""

import platform
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from opscope_engine.backends.cpu.jit.scalars import Formula, bits_of, from_bits, scalar
from opscope_engine.backends.cpu.simd.vector_code import FEATURES, Code, operation

HAS_INSTRUCTIONS = "+f16c" in FEATURES or platform.machine().lower() in ("aarch64", "arm64")
"""Without them LLVM would call a library function that the process may not have."""

_INFINITY = 0x7F80_0000
_REBIAS = (127 - 15) << 23


@intrinsic
def _extend(typing: Any, bits: Any) -> tuple[Any, Formula]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fpext(builder.bitcast(values[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.uint16), generate


@intrinsic
def _truncate(typing: Any, x: Any) -> tuple[Any, Formula]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.fptrunc(values[0], ir.HalfType()), ir.IntType(16))

    return types.uint16(types.float32), generate


@scalar
def extend_by_arithmetic(bits: Any) -> Any:
    size = (np.int32(bits) & 0x7FFF) << 13
    if size >= 0x7C00 << 13:
        wide = size | _INFINITY
    elif size >= 1 << 23:
        wide = size + _REBIAS
    else:
        wide = bits_of(np.float32(size) * np.float32(2.0**-37))
    return from_bits(np.int32(wide | (np.int32(bits) & 0x8000) << 16))


@scalar
def truncate_by_arithmetic(x: Any) -> Any:
    size = bits_of(x) & 0x7FFF_FFFF
    if size > _INFINITY:
        narrow = 0x7E00 | (size >> 13) & 0x3FF
    elif size >= _REBIAS + (1 << 23):
        narrow = min((size - _REBIAS + 0xFFF + (size >> 13 & 1)) >> 13, 0x7C00)
    else:
        # Beside a half, the last bit of a float32 is worth that of a subnormal float16.
        narrow = bits_of(abs(x) + np.float32(0.5)) - bits_of(np.float32(0.5))
    return np.uint16(narrow | (bits_of(x) >> 16) & 0x8000)


_from_float16 = _extend if HAS_INSTRUCTIONS else extend_by_arithmetic
_to_float16 = _truncate if HAS_INSTRUCTIONS else truncate_by_arithmetic


@scalar
def from_float16(bits: Any) -> Any:
    return _from_float16(bits)


@scalar
def to_float16(x: Any) -> Any:
    return _to_float16(x)


@scalar
def round_to_float16(x: Any) -> Any:
    return _from_float16(_to_float16(x))


@operation()
def round_tile_to_float16(code: Code, tile: Any) -> Any:
    """Only for a tile of float32 on a CPU that `HAS_INSTRUCTIONS`. Any other stays as it is."""
    if not HAS_INSTRUCTIONS or code.tile.element != types.float32:
        return tile
    builder, narrow = code.builder, ir.VectorType(ir.HalfType(), code.tile.lanes)
    return code.each(lambda vector: builder.fpext(builder.fptrunc(vector, narrow), code.vector), tile)


@scalar
def from_bfloat16(bits: Any) -> Any:
    return from_bits(np.int32(np.int32(bits) << 16))


@scalar
def to_bfloat16(x: Any) -> Any:
    bits = bits_of(x)
    return np.uint16(bits >> 16 | 0x40 if x != x else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


@scalar
def round_to_bfloat16(x: Any) -> Any:
    return from_bfloat16(to_bfloat16(x))
