"""Tiles: small matrices that live in vector registers. All explicit vector code of the dense kernels is here.

A row of a tile is one LLVM vector, which LLVM cuts into the target's registers, so the code is right on any CPU and
only the tile's size is tuned. Arrays are flat, and nothing checks a bound. Rows are found through a table:
row `r` of the tile at `(at, table, first)` begins at element `at + table[first + r]`.
"""

import functools
import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, models, register_model

from opscope_engine.tensors import DType


def _registers() -> tuple[int, int]:
    """The bytes in a vector register, and their number, on the CPU that Numba compiles for."""
    features = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
    if "+avx512f" in features:
        return 64, 32
    if "+avx" in features:
        return 32, 16
    return 16, 32 if platform.machine().lower() in ("aarch64", "arm64") else 16


VECTOR_BYTES, REGISTERS = _registers()
_BUSY_VECTORS = 8
"""With fewer independent sums than this, multiply-adds wait for one another."""

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)


@functools.cache
def tile_kind(dtype: DType, rows: int, width: int) -> DType:
    """A tile's size as a kernel's argument. It is a dtype, since Numba compiles a version for each of those."""
    return np.dtype([("tile", dtype, (rows, width))])


class _Tile(types.Type):
    def __init__(self, element: Any, rows: int, width: int) -> None:
        self.element, self.rows, self.width = element, rows, width
        super().__init__(f"Tile({element}, {rows}, {width})")


@register_model(_Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: _Tile) -> None:
        row = ir.VectorType(manager.lookup(tile.element).get_value_type(), tile.width)
        super().__init__(manager, tile, ir.ArrayType(row, tile.rows))


class _Code:
    """Emits the instructions for one kind of tile."""

    def __init__(self, context: Any, builder: Any, tile: _Tile) -> None:
        self.builder, self.tile = builder, tile
        self.type = context.get_value_type(tile)
        self.vector = self.type.element
        self.floating = isinstance(tile.element, types.Float)
        self.suffix = f"v{tile.width}{'f' if self.floating else 'i'}{tile.element.bitwidth}"
        self.alignment = _LANE(tile.element.bitwidth // 8)

    def split(self, tile: Any) -> list[Any]:
        return [self.builder.extract_value(tile, row) for row in range(self.tile.rows)]

    def join(self, rows: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, rows)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def splat(self, value: Any) -> Any:
        single = self.builder.insert_element(ir.VectorType(value.type, self.tile.width)(None), value, _LANE(0))
        return self.builder.shuffle_vector(single, single, ir.VectorType(_LANE, self.tile.width)(None))

    def step(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [offset])

    def row_pointers(self, array: Any, at: Any, table: Any, first: Any) -> list[Any]:
        start, entries = self.step(array, at), self.step(table, first)
        return [self.step(start, self.builder.load(self.step(entries, _INDEX(row)))) for row in range(self.tile.rows)]

    def mask(self, columns: Any) -> Any:
        lanes = ir.VectorType(_LANE, self.tile.width)(list(range(self.tile.width)))
        return self.builder.icmp_signed("<", lanes, self.splat(self.builder.trunc(columns, _LANE)))

    def load(self, pointer: Any, mask: Any = None) -> Any:
        pointer = self.builder.bitcast(pointer, self.vector.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=self.alignment.constant)
        return self.call(
            f"llvm.masked.load.{self.suffix}.p0", self.vector, pointer, self.alignment, mask, self.vector(None)
        )

    def store(self, row: Any, pointer: Any, mask: Any = None) -> None:
        pointer = self.builder.bitcast(pointer, self.vector.as_pointer())
        if mask is None:
            self.builder.store(row, pointer, align=self.alignment.constant)
        else:
            self.call(f"llvm.masked.store.{self.suffix}.p0", ir.VoidType(), row, pointer, self.alignment, mask)

    def multiply_add(self, a: Any, b: Any, total: Any) -> Any:
        if self.floating:
            return self.call(f"llvm.fmuladd.{self.suffix}", self.vector, a, b, total)
        return self.builder.add(self.builder.mul(a, b), total)

    def prefetch(self, pointer: Any) -> None:
        read, second_level, data = _LANE(0), _LANE(2), _LANE(1)
        pointer = self.builder.bitcast(pointer, cgutils.voidptr_t)
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, read, second_level, data)


def _operation(emit: Callable[..., Any]) -> Any:
    """An intrinsic whose first argument is a tile, or a tile's kind. `emit` sees arrays as pointers."""
    gives_tile = emit.__annotations__["return"] is not None

    def typed(typing_context: Any, *given: Any) -> Any:
        tile = given[0]
        if isinstance(tile, types.DType):
            field = tile.dtype.typeof("tile")
            tile = _Tile(field.dtype, *field.shape)

        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            args = [
                context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
                for kind, value in zip(given, cgutils.unpack_tuple(builder, packed[0]), strict=True)
            ]
            result = emit(_Code(context, builder, tile), *args)
            return result if gives_tile else context.get_dummy_value()

        given = tuple(types.unliteral(kind) for kind in given)
        return (tile if gives_tile else types.void)(types.StarArgTuple.from_types(given)), lower

    typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
    return intrinsic(typed)


@_operation
def zeros(code: _Code, kind: Any) -> Any:
    return code.type(None)


@_operation
def repeat(code: _Code, kind: Any, array: Any, at: Any) -> Any:
    """Every element is `array[at]`."""
    return code.join([code.splat(code.builder.load(code.step(array, at)))] * code.tile.rows)


@_operation
def load_row(code: _Code, kind: Any, array: Any, at: Any) -> Any:
    """Every row is `array[at : at + width]`."""
    return code.join([code.load(code.step(array, at))] * code.tile.rows)


@_operation
def load(code: _Code, kind: Any, array: Any, at: Any, table: Any, first: Any) -> Any:
    return code.join([code.load(pointer) for pointer in code.row_pointers(array, at, table, first)])


@_operation
def load_part(code: _Code, kind: Any, array: Any, at: Any, table: Any, first: Any, columns: Any) -> Any:
    """Reads only the first `columns` of each row; the rest are zero."""
    mask = code.mask(columns)
    return code.join([code.load(pointer, mask) for pointer in code.row_pointers(array, at, table, first)])


@_operation
def store(code: _Code, tile: Any, array: Any, at: Any, table: Any, first: Any) -> None:
    for row, pointer in zip(code.split(tile), code.row_pointers(array, at, table, first), strict=True):
        code.store(row, pointer)


@_operation
def store_part(code: _Code, tile: Any, array: Any, at: Any, table: Any, first: Any, columns: Any) -> None:
    """Writes only the first `columns` of each row."""
    mask = code.mask(columns)
    for row, pointer in zip(code.split(tile), code.row_pointers(array, at, table, first), strict=True):
        code.store(row, pointer, mask)


@_operation
def add(code: _Code, a: Any, b: Any) -> Any:
    plus = code.builder.fadd if code.floating else code.builder.add
    return code.join([plus(*pair) for pair in zip(code.split(a), code.split(b), strict=True)])


@_operation
def multiply_add(code: _Code, total: Any, a: Any, b: Any) -> Any:
    """`total + a × b`, element by element."""
    return code.join([code.multiply_add(*rows) for rows in zip(*map(code.split, (a, b, total)), strict=True)])


@_operation
def maximum(code: _Code, best: Any, other: Any) -> Any:
    """The larger of each pair, or NaN if either is."""
    builder, rows = code.builder, []
    for old, new in zip(code.split(best), code.split(other), strict=True):
        if code.floating:
            # The inner select is one instruction on x86, and keeps `old` if either is NaN.
            larger = builder.select(builder.fcmp_ordered(">", new, old), new, old)
            rows.append(builder.select(builder.fcmp_unordered("uno", new, new), new, larger))
        else:
            compare = builder.icmp_signed if code.tile.element.signed else builder.icmp_unsigned
            rows.append(builder.select(compare(">", new, old), new, old))
    return code.join(rows)


@_operation
def accumulate(
    code: _Code,
    tile: Any,
    x: Any,
    at: Any,
    table: Any,
    first: Any,
    live: Any,
    w: Any,
    w_at: Any,
    depth: Any,
    ahead: Any,
) -> Any:
    """`tile[r, c] + Σ x[row r + k] × w[w_at + k × width + c]`, for `k` in `range(depth)`, in that order.

    The rows after the first `live` must repeat the last of those; where few are live, the repeats are not computed.
    Meanwhile the weights from `w[ahead]` on are called into the cache, at a quarter of the pace at which they are read.
    """
    builder, width = code.builder, code.tile.width
    pointers = code.row_pointers(x, at, table, first)
    weights, coming = code.step(w, w_at), code.step(w, ahead)
    totals = [cgutils.alloca_once_value(builder, row) for row in code.split(tile)]

    def sweep(rows: int) -> None:
        with cgutils.for_range(builder, depth) as loop:
            weight = code.load(code.step(weights, builder.mul(loop.index, _INDEX(width))))
            code.prefetch(code.step(coming, builder.mul(loop.index, _INDEX(width // 4))))
            for pointer, total in zip(pointers[:rows], totals, strict=False):
                value = code.splat(builder.load(code.step(pointer, loop.index)))
                builder.store(code.multiply_add(value, weight, builder.load(total)), total)
        for total in totals[rows:]:
            builder.store(builder.load(totals[rows - 1]), total)

    few = max(1, _BUSY_VECTORS * VECTOR_BYTES * 8 // (width * code.tile.element.bitwidth))
    with builder.if_else(builder.icmp_signed(">", live, _INDEX(few)), likely=True) as (full, short):
        with full:
            sweep(code.tile.rows)
        with short:
            sweep(min(few, code.tile.rows))
    return code.join([builder.load(total) for total in totals])
