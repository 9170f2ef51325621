"""Tiles: small matrices that live in vector registers. All explicit vector code of the dense kernels is here.

A tile is a list of LLVM vectors, row by row. LLVM has code for those on any CPU; only their size is tuned to it.
Arrays are flat, and nothing checks a bound. Rows are found through a table: row `r` of the tile at
`(at, table, first)` begins at element `at + table[first + r]`.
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
        self.lanes = min(width, VECTOR_BYTES * 8 // element.bitwidth)
        self.across = width // self.lanes
        super().__init__(f"Tile({element}, {rows}, {width})")


@register_model(_Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: _Tile) -> None:
        vector = ir.VectorType(manager.lookup(tile.element).get_value_type(), tile.lanes)
        super().__init__(manager, tile, ir.ArrayType(vector, tile.rows * tile.across))


class _Code:
    """Emits the instructions for one kind of tile."""

    def __init__(self, context: Any, builder: Any, tile: _Tile) -> None:
        self.builder, self.tile = builder, tile
        self.type = context.get_value_type(tile)
        self.vector = self.type.element
        self.floating = isinstance(tile.element, types.Float)
        self.suffix = f"v{tile.lanes}{'f' if self.floating else 'i'}{tile.element.bitwidth}"
        self.alignment = _LANE(tile.element.bitwidth // 8)

    def split(self, tile: Any) -> list[Any]:
        return [self.builder.extract_value(tile, index) for index in range(self.type.count)]

    def join(self, vectors: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, vectors)

    def call(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def splat(self, value: Any) -> Any:
        single = self.builder.insert_element(ir.VectorType(value.type, self.tile.lanes)(None), value, _LANE(0))
        return self.builder.shuffle_vector(single, single, ir.VectorType(_LANE, self.tile.lanes)(None))

    def step(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [offset])

    def row_pointers(self, array: Any, at: Any, table: Any, first: Any) -> list[Any]:
        start, entries = self.step(array, at), self.step(table, first)
        return [self.step(start, self.builder.load(self.step(entries, _INDEX(row)))) for row in range(self.tile.rows)]

    def along(self, row: Any) -> list[Any]:
        """Pointers to the vectors of one row."""
        return [self.step(row, _INDEX(start)) for start in range(0, self.tile.width, self.tile.lanes)]

    def pointers(self, array: Any, at: Any, table: Any, first: Any) -> list[Any]:
        return [pointer for row in self.row_pointers(array, at, table, first) for pointer in self.along(row)]

    def masks(self, columns: Any) -> list[Any]:
        """For each vector, which of its lanes are among the first `columns` of the row."""
        limit, lanes = self.splat(self.builder.trunc(columns, _LANE)), self.tile.lanes
        numbers = [limit.type(list(range(start, start + lanes))) for start in range(0, self.tile.width, lanes)]
        return [self.builder.icmp_signed("<", vector, limit) for vector in numbers] * self.tile.rows

    def load(self, pointer: Any, mask: Any = None) -> Any:
        pointer = self.builder.bitcast(pointer, self.vector.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=self.alignment.constant)
        return self.call(
            f"llvm.masked.load.{self.suffix}.p0", self.vector, pointer, self.alignment, mask, self.vector(None)
        )

    def store(self, vector: Any, pointer: Any, mask: Any = None) -> None:
        pointer = self.builder.bitcast(pointer, self.vector.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=self.alignment.constant)
        else:
            self.call(f"llvm.masked.store.{self.suffix}.p0", ir.VoidType(), vector, pointer, self.alignment, mask)

    def multiply_add(self, a: Any, b: Any, total: Any) -> Any:
        if self.floating:
            return self.call(f"llvm.fmuladd.{self.suffix}", self.vector, a, b, total)
        return self.builder.add(self.builder.mul(a, b), total)

    def prefetch(self, pointer: Any) -> None:
        read, second_level, data = _LANE(0), _LANE(2), _LANE(1)
        pointer = self.builder.bitcast(pointer, cgutils.voidptr_t)
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, read, second_level, data)

    def keep_rolled(self, last_block: Any) -> None:
        """Forbid unrolling the loop whose body ends with this block: with no register to spare, sums would spill."""
        module = self.builder.module
        setting = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
        # LLVM wants a loop's settings to begin with a reference to themselves.
        settings = ir.MDValue(module, [], name=str(len(module.metadata)))
        settings.operands = (settings, setting)
        last_block.terminator.set_metadata("llvm.loop", settings)


def _unpacked(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """An array as a pointer to its elements, and a tuple as a list."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseTuple):
        return [
            _unpacked(context, builder, *item) for item in zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        ]
    return value


def _operation(emit: Callable[..., Any]) -> Any:
    """An intrinsic whose first argument is a tile, or a tile's kind. `emit` sees arrays as pointers."""
    gives_tile = emit.__annotations__["return"] is not None

    def typed(typing_context: Any, *given: Any) -> Any:
        tile = given[0]
        if isinstance(tile, types.DType):
            field = tile.dtype.typeof("tile")
            tile = _Tile(field.dtype, *field.shape)

        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            args = _unpacked(context, builder, signature.args[0], packed[0])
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
    return code.join([code.splat(code.builder.load(code.step(array, at)))] * code.type.count)


@_operation
def load_row(code: _Code, kind: Any, array: Any, at: Any) -> Any:
    """Every row is `array[at : at + width]`."""
    return code.join([code.load(pointer) for pointer in code.along(code.step(array, at))] * code.tile.rows)


@_operation
def load(code: _Code, kind: Any, array: Any, at: Any, table: Any, first: Any) -> Any:
    return code.join([code.load(pointer) for pointer in code.pointers(array, at, table, first)])


@_operation
def load_part(code: _Code, kind: Any, array: Any, at: Any, table: Any, first: Any, columns: Any) -> Any:
    """Reads only the first `columns` of each row; the rest are zero."""
    places = zip(code.pointers(array, at, table, first), code.masks(columns), strict=True)
    return code.join([code.load(pointer, mask) for pointer, mask in places])


@_operation
def store(code: _Code, tile: Any, array: Any, at: Any, table: Any, first: Any) -> None:
    for vector, pointer in zip(code.split(tile), code.pointers(array, at, table, first), strict=True):
        code.store(vector, pointer)


@_operation
def store_part(code: _Code, tile: Any, array: Any, at: Any, table: Any, first: Any, columns: Any) -> None:
    """Writes only the first `columns` of each row."""
    pointers = code.pointers(array, at, table, first)
    for vector, pointer, mask in zip(code.split(tile), pointers, code.masks(columns), strict=True):
        code.store(vector, pointer, mask)


@_operation
def add(code: _Code, a: Any, b: Any) -> Any:
    plus = code.builder.fadd if code.floating else code.builder.add
    return code.join([plus(*pair) for pair in zip(code.split(a), code.split(b), strict=True)])


@_operation
def multiply_add(code: _Code, total: Any, a: Any, b: Any) -> Any:
    """`total + a × b`, element by element."""
    return code.join([code.multiply_add(*three) for three in zip(*map(code.split, (a, b, total)), strict=True)])


@_operation
def maximum(code: _Code, best: Any, other: Any) -> Any:
    """The larger of each pair, or NaN if either is."""
    builder, vectors = code.builder, []
    for old, new in zip(code.split(best), code.split(other), strict=True):
        if code.floating:
            # The inner select is one instruction on x86, and keeps `old` if either is NaN.
            larger = builder.select(builder.fcmp_ordered(">", new, old), new, old)
            vectors.append(builder.select(builder.fcmp_unordered("uno", new, new), new, larger))
        else:
            compare = builder.icmp_signed if code.tile.element.signed else builder.icmp_unsigned
            vectors.append(builder.select(compare(">", new, old), new, old))
    return code.join(vectors)


@_operation
def product(code: _Code, kind: Any, left: Any, right: Any, first_term: Any, last_term: Any) -> Any:
    """`Σ x[row r + offsets[k]] × w[w_at + k × width + c]`, for `k` in `range(first_term, last_term)`, in that order.

    `left` is `(x, at, table, first, live, offsets)`. The rows after the first `live` must repeat the last of those;
    where few are live, the repeats are not computed.
    `right` is `(w, w_at, ahead)`. A quarter as many weights as are read are called into the cache, from `w[ahead]` on.
    """
    builder, width, across = code.builder, code.tile.width, code.tile.across
    (x, at, table, first, live, offsets), (w, w_at, ahead) = left, right
    pointers = code.row_pointers(x, at, table, first)
    weights = code.step(w, builder.add(w_at, builder.mul(first_term, _INDEX(width))))
    terms, coming = code.step(offsets, first_term), code.step(w, ahead)
    totals = [[cgutils.alloca_once_value(builder, code.vector(None)) for _ in range(across)] for _ in pointers]

    def sweep(rows: int) -> None:
        with cgutils.for_range(builder, builder.sub(last_term, first_term)) as loop:
            offset = builder.load(code.step(terms, loop.index))
            line = code.step(weights, builder.mul(loop.index, _INDEX(width)))
            factors = [code.load(pointer) for pointer in code.along(line)]
            code.prefetch(code.step(coming, builder.mul(loop.index, _INDEX(width // 4))))
            for pointer, sums in zip(pointers[:rows], totals, strict=False):
                value = code.splat(builder.load(code.step(pointer, offset)))
                for factor, total in zip(factors, sums, strict=True):
                    builder.store(code.multiply_add(value, factor, builder.load(total)), total)
            last_block = builder.block
        code.keep_rolled(last_block)
        for sums in totals[rows:]:
            for computed, total in zip(totals[rows - 1], sums, strict=True):
                builder.store(builder.load(computed), total)

    few = min(_BUSY_VECTORS // across, code.tile.rows)
    with builder.if_else(builder.icmp_signed(">", live, _INDEX(few)), likely=True) as (full, short):
        with full:
            sweep(code.tile.rows)
        with short:
            sweep(few)
    return code.join([builder.load(total) for sums in totals for total in sums])
