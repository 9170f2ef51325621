"""The Numba type of a tile, a small matrix in vector registers, and the LLVM instructions that work on one.

A tile is a list of LLVM vectors, row by row. LLVM has code for those on any CPU; only their size is tuned to it.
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

FEATURES = (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")


def _registers() -> tuple[int, int]:
    """The bytes in a vector register, and their number, on the CPU that Numba compiles for."""
    if "+avx512f" in FEATURES:
        return 64, 32
    if "+avx" in FEATURES:
        return 32, 16
    return 16, 32 if platform.machine().lower() in ("aarch64", "arm64") else 16


VECTOR_BYTES, REGISTERS = _registers()

INDEX, LANE = ir.IntType(64), ir.IntType(32)


@functools.cache
def tile_kind(dtype: DType, rows: int, width: int) -> DType:
    """A tile's size as a kernel's argument. It is a dtype, since Numba compiles a version for each of those."""
    # By its scalar type: an unpickled dtype is equal to NumPy's own, but gives a closure another key in the cache.
    return np.dtype([("tile", dtype.type, (rows, width))])


class Tile(types.Type):
    def __init__(self, element: Any, rows: int, width: int) -> None:
        self.element, self.rows, self.width = element, rows, width
        self.itemsize = element.bitwidth // 8
        self.lanes = min(width, VECTOR_BYTES // self.itemsize)
        self.across = width // self.lanes
        super().__init__(f"Tile({element}, {rows}, {width})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: Tile) -> None:
        vector = ir.VectorType(manager.lookup(tile.element).get_value_type(), tile.lanes)
        super().__init__(manager, tile, ir.ArrayType(vector, tile.rows * tile.across))


class Code:
    """Emits the instructions for one kind of tile. Addresses and offsets count bytes."""

    def __init__(self, context: Any, builder: Any, tile: Tile) -> None:
        self.builder, self.tile = builder, tile
        self.type = context.get_value_type(tile)
        self.vector = self.type.element
        self.floating = isinstance(tile.element, types.Float)
        self.suffix = f"v{tile.lanes}{'f' if self.floating else 'i'}{tile.element.bitwidth}"

    def split(self, tile: Any) -> list[Any]:
        return [self.builder.extract_value(tile, index) for index in range(self.type.count)]

    def join(self, vectors: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, vectors)

    def each(self, combine: Callable[..., Any], *tiles: Any) -> Any:
        return self.join([combine(*vectors) for vectors in zip(*map(self.split, tiles), strict=True)])

    def call(self, name: str, result: Any, *args: Any) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), args)

    def splat(self, value: Any) -> Any:
        single = self.builder.insert_element(ir.VectorType(value.type, self.tile.lanes)(None), value, LANE(0))
        return self.builder.shuffle_vector(single, single, ir.VectorType(LANE, self.tile.lanes)(None))

    def pointer(self, address: Any) -> Any:
        return self.builder.inttoptr(address, cgutils.voidptr_t)

    def step(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [INDEX(offset) if isinstance(offset, int) else offset])

    def word(self, table: Any, index: Any) -> Any:
        return self.builder.load(self.step(self.builder.inttoptr(table, INDEX.as_pointer()), index))

    def element(self, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, self.vector.element.as_pointer()), align=1)

    def listed_rows(self, address: Any, table: Any) -> list[Any]:
        return [self.step(self.pointer(address), self.word(table, row)) for row in range(self.tile.rows)]

    def spaced_rows(self, address: Any, step: Any, count: int = 0) -> list[Any]:
        rows = range(count or self.tile.rows)
        return [self.step(self.pointer(address), self.builder.mul(step, INDEX(row))) for row in rows]

    def along(self, *rows: Any) -> list[Any]:
        """Pointers to the vectors of these rows."""
        starts = range(0, self.tile.width, self.tile.lanes)
        return [self.step(row, start * self.tile.itemsize) for row in rows for start in starts]

    def masks(self, columns: Any) -> list[Any]:
        """For each vector, which of its lanes are among the first `columns` of the row."""
        limit, lanes = self.splat(self.builder.trunc(columns, LANE)), self.tile.lanes
        numbers = [limit.type(list(range(start, start + lanes))) for start in range(0, self.tile.width, lanes)]
        return [self.builder.icmp_signed("<", vector, limit) for vector in numbers] * self.tile.rows

    def load(self, pointer: Any, mask: Any = None) -> Any:
        pointer = self.builder.bitcast(pointer, self.vector.as_pointer())
        if mask is None:
            return self.builder.load(pointer, align=1)
        return self.call(f"llvm.masked.load.{self.suffix}.p0", self.vector, pointer, LANE(1), mask, self.vector(None))

    def store(self, vector: Any, pointer: Any, mask: Any = None) -> None:
        pointer = self.builder.bitcast(pointer, self.vector.as_pointer())
        if mask is None:
            self.builder.store(vector, pointer, align=1)
        else:
            self.call(f"llvm.masked.store.{self.suffix}.p0", ir.VoidType(), vector, pointer, LANE(1), mask)

    def add(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b) if self.floating else self.builder.add(a, b)

    def multiply(self, a: Any, b: Any) -> Any:
        return self.builder.fmul(a, b) if self.floating else self.builder.mul(a, b)

    def multiply_add(self, a: Any, b: Any, total: Any) -> Any:
        if self.floating:
            return self.call(f"llvm.fmuladd.{self.suffix}", self.vector, a, b, total)
        return self.add(self.multiply(a, b), total)

    def replace_if(self, relation: str, old: Any, new: Any) -> Any:
        """`new` where it stands in this relation to `old`. It is one instruction on x86, and never picks a NaN."""
        builder = self.builder
        if self.floating:
            return builder.select(builder.fcmp_ordered(relation, new, old), new, old)
        compare = builder.icmp_signed if self.tile.element.signed else builder.icmp_unsigned
        return builder.select(compare(relation, new, old), new, old)

    def prefetch(self, pointer: Any) -> None:
        read, second_level, data = LANE(0), LANE(2), LANE(1)
        self.call("llvm.prefetch.p0", ir.VoidType(), pointer, read, second_level, data)


def keep_rolled(last_block: Any) -> None:
    """Forbid unrolling the loop whose body ends with this block: with no register to spare, sums would spill."""
    module = last_block.module
    setting = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    # LLVM wants a loop's settings to begin with a reference to themselves.
    settings = ir.MDValue(module, [], name=str(len(module.metadata)))
    settings.operands = (settings, setting)
    last_block.terminator.set_metadata("llvm.loop", settings)


def operation(gives: Callable[[Tile], Any] = lambda tile: tile) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic whose first argument is a tile, or a tile's kind. `gives` is the type of its result."""

    def define(emit: Callable[..., Any]) -> Any:
        def typed(typing_context: Any, *given: Any) -> Any:
            tile = given[0]
            if isinstance(tile, types.DType):
                field = tile.dtype.typeof("tile")
                tile = Tile(field.dtype, *field.shape)

            def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                result = emit(Code(context, builder, tile), *cgutils.unpack_tuple(builder, packed[0]))
                return context.get_dummy_value() if result is None else result

            given = tuple(types.unliteral(kind) for kind in given)
            return gives(tile)(types.StarArgTuple.from_types(given)), lower

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typed)

    return define
