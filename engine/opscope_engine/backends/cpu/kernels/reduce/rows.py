"""For ops that treat each row by itself: a tensor as contiguous rows, and the sum and peak of one row."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous, relayer
from opscope_engine.backends.cpu.layouts import (
    PLANS_KEPT,
    Ints,
    by_strides,
    dense_strides,
    inverse,
    memory_order,
    sealed,
)
from opscope_engine.tensors import Array, DType

LANES = 16
"""The same on every CPU, since it decides the order of a sum."""


@dataclass(frozen=True)
class Arrangement:
    order: Ints
    outer: Ints
    matrix: tuple[int, int]

    def restore(self, rows: Array, row_shape: Ints) -> Array:
        """Undo `as_rows` for a result whose rows have `row_shape`."""
        return rows.reshape(self.outer + row_shape).transpose(inverse(self.order))


@functools.lru_cache(PLANS_KEPT)
def _arrange(shape: Ints, strides: Ints, axes: Ints) -> Arrangement:
    others = [axis for axis in memory_order(shape, strides) if axis not in axes]
    outer = tuple(shape[axis] for axis in others)
    return Arrangement((*others, *axes), outer, (math.prod(outer), math.prod(shape[axis] for axis in axes)))


def as_rows(context: Context, x: Array, axes: Ints) -> tuple[Array, Arrangement]:
    """A C-ordered matrix whose rows run over `axes`. It is a view if those are innermost in memory."""
    arrangement = _arrange(x.shape, x.strides, axes)
    return sealed(contiguous(context, x.transpose(arrangement.order)).reshape(arrangement.matrix)), arrangement


def bind_rows(
    context: Context, shape: Ints, dtype: DType, axes: Ints, launch: Launch
) -> Callable[..., tuple[Array, Arrangement]]:
    """A function that calls `launch(x, out, *others)` with both as contiguous rows over `axes`, and gives `out`."""

    @by_strides
    def plan(strides: Ints) -> tuple[Arrangement, Callable[[Array], Array], Callable[[], Array]]:
        arrangement = _arrange(shape, strides, axes)
        out_strides = dense_strides(shape, arrangement.order, dtype.itemsize)
        return (
            arrangement,
            relayer(context, shape, dtype, arrangement.order),
            context.allocator(shape, dtype, out_strides),
        )

    def run(x: Array, *others: Array) -> tuple[Array, Arrangement]:
        arrangement, relay, allocate = plan(x.strides)
        out = allocate()
        launch(relay(x), out, *others)
        return out, arrangement

    return run


def _fold_blocks(builder: Any, pointer: Any, blocks: Any, item: Any, start: Any, combine: Callable[..., Any]) -> Any:
    """Combine `blocks` vectors lane by lane in the type of `start`, and then halve the lanes down to one."""
    loaded, vector = ir.VectorType(item, LANES), ir.VectorType(start.type, LANES)
    slot = cgutils.alloca_once_value(builder, ir.Constant(vector, [start] * LANES))
    with cgutils.for_range(builder, blocks) as loop:
        place = builder.gep(builder.bitcast(pointer, loaded.as_pointer()), [loop.index])
        block = builder.load(place, align=1)
        builder.store(combine(builder.load(slot), block if loaded == vector else builder.fpext(block, vector)), slot)
    total, lanes = builder.load(slot), LANES
    while lanes := lanes // 2:
        picks = ir.VectorType(ir.IntType(32), lanes)
        halves = [ir.Constant(picks, list(range(first, first + lanes))) for first in (0, lanes)]
        total = combine(*(builder.shuffle_vector(total, total, half) for half in halves))
    return builder.extract_element(total, ir.IntType(32)(0))


@intrinsic
def _sum_of_blocks(typing: Any, pointer: Any, blocks: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = context.get_value_type(pointer.dtype)
        return _fold_blocks(builder, values[0], values[1], item, ir.DoubleType()(-0.0), builder.fadd)

    return types.float64(pointer, types.intp), generate


@intrinsic
def _peak_of_blocks(typing: Any, pointer: Any, blocks: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def higher(a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", b, a), b, a)

        item = context.get_value_type(pointer.dtype)
        return _fold_blocks(builder, values[0], values[1], item, item(-math.inf), higher)

    return pointer.dtype(pointer, types.intp), generate


@scalar
def row_sum(row: Any, length: int) -> float:
    """The float64 sum of the floats at a pointer."""
    blocks = length // LANES
    total = _sum_of_blocks(row, blocks) if blocks else -0.0
    for i in range(blocks * LANES, length):
        total += row[i]
    return total


@scalar
def row_peak(row: Any, length: int) -> float:
    """The highest of one or more floats at a pointer. It may miss a NaN."""
    blocks = length // LANES
    peak = _peak_of_blocks(row, blocks) if blocks else row[0]
    for i in range(blocks * LANES, length):
        peak = row[i] if row[i] > peak else peak
    return peak
