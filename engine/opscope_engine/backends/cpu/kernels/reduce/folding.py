"""Reduce a tensor along any axes, in an order that depends only on the elements' positions along those axes.

Of the whole groups of 16 elements, element k goes to lane k mod 16, and the lanes are then halved down to one. The
rest follow one by one. Whether the reduced axes are innermost in memory or not, that makes every step a flat loop
over neighbours, which vectorises. It is also the order of `row_sum`.
"""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import ahead, elements, read, stack_space, words
from opscope_engine.backends.cpu.jit.scalars import Formula, like, scalar
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.movement.copying import relayer
from opscope_engine.backends.cpu.kernels.reduce.rows import LANES, row_sum
from opscope_engine.backends.cpu.layouts import Ints, dense_strides, memory_order
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.tensors import Array, DType

_SCRATCH = 8192


@scalar
def _itself(x: Any) -> Any:
    return x


@dataclass(frozen=True, eq=False)
class Fold:
    term: Formula
    combine: Formula
    of_nothing: float
    widens: bool = True
    """Whether it works in 64 bits, which keeps a long sum of float32 as good as its last rounding."""


SUM = Fold(_itself, operator.add, 0)
SUM_OF_SIZES = Fold(abs, operator.add, 0)
SUM_OF_SQUARES = Fold(formulas.square, operator.add, 0)
PRODUCT = Fold(_itself, operator.mul, 1)
HIGHEST = Fold(_itself, formulas.maximum, -math.inf, widens=False)
LOWEST = Fold(_itself, formulas.minimum, math.inf, widens=False)


class _Plan(NamedTuple):
    length: int
    inner: int
    chunk: int


@scalar
def _gather(term: Formula, combine: Formula, totals: Any, source: Any, count: int, is_first: bool) -> None:
    if is_first:
        for i in range(count):
            totals[i] = term(like(totals[i], source[i]))
    else:
        for i in range(count):
            totals[i] = combine(totals[i], term(like(totals[i], source[i])))


@functools.cache
def _kernel(term: Formula, combine: Formula, wide: DType) -> Any:
    is_float_sum = (term, combine, wide) == (_itself, operator.add, np.float64)

    def fold_columns(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
        """`out[o, i] = fold(x[o, :, i])`, for at least one term. A task is one `o` and `chunk` values of `i`."""
        length, inner, chunk = read(_Plan, record, 0)
        x, out = elements(dtype, words(arrays)[0]), elements(wide, words(arrays)[1])
        chunks = (inner - 1) // chunk + 1
        scratch = stack_space(out, _SCRATCH)
        if is_float_sum and inner == 1:
            for row in range(start, stop):
                out[row] = row_sum(ahead(x, row * length), length)
            return
        for task in range(start, stop):
            outer, column = (task, 0) if chunks == 1 else (task // chunks, task % chunks * chunk)
            width = min(chunk, inner - column)
            # Whole rows follow each other in memory, so one loop can fill all lanes.
            rows, grouped = LANES if chunks == 1 else 1, length - length % LANES
            for row in range(0, grouped, rows):
                source = ahead(x, (outer * length + row) * inner + column)
                _gather(term, combine, ahead(scratch, row % LANES * width), source, rows * width, row < LANES)
            lanes = LANES if grouped else 1
            while lanes > 1:
                lanes >>= 1
                others = ahead(scratch, lanes * width)
                for i in range(lanes * width):
                    scratch[i] = combine(scratch[i], others[i])
            for row in range(grouped, length):
                _gather(term, combine, scratch, ahead(x, (outer * length + row) * inner + column), width, row == 0)
            target = ahead(out, outer * inner + column)
            for i in range(width):
                target[i] = scratch[i]

    fold_columns.__qualname__ = f"fold_{term.__name__}_{combine.__name__}_{wide}"
    return jit(fold_columns)


def _arrangement(shape: Ints, strides: Ints, axes: Ints) -> tuple[Ints, Ints, Ints]:
    """An order of axes that is `[outer, reduced, inner]`, those three sizes, and the result's shape."""
    order = memory_order(shape, strides)
    last = max((place for place, axis in enumerate(order) if axis in axes and shape[axis] > 1), default=-1)
    outer = [axis for axis in order[: last + 1] if axis not in axes]
    inner = [axis for axis in order[last + 1 :] if axis not in axes]
    arranged = (*outer, *sorted(axes), *inner)
    sizes = tuple(math.prod(shape[axis] for axis in group) for group in (outer, axes, inner))
    return arranged, sizes, tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _empty_value(how: Fold, dtype: DType) -> float:
    if dtype.kind == "f" or math.isfinite(how.of_nothing):
        return how.of_nothing
    return np.iinfo(dtype).max if how.of_nothing > 0 else np.iinfo(dtype).min


def _plan(
    context: Context, how: Fold, shape: Ints, strides: Ints, dtype: DType, axes: Ints
) -> Callable[[Array], Array]:
    arranged, (outer, length, inner), out_shape = _arrangement(shape, strides, axes)
    wide = np.dtype(f"{dtype.kind}8") if how.widens else dtype
    if 0 in shape:
        return lambda x: np.full(out_shape, _empty_value(how, wide), wide)
    allocate = context.allocator(out_shape, wide, dense_strides(out_shape, arranged, wide.itemsize))
    relay, chunk = relayer(context, shape, dtype, arranged), _SCRATCH // min(length, LANES)
    entry = job_entry(_kernel(how.term, how.combine, wide), dtype)
    launch = context.job(entry, outer * -(-inner // chunk), math.prod(shape) // 2, _Plan(length, inner, chunk))

    def run(x: Array) -> Array:
        out = allocate()
        launch(relay(x), out)
        return out

    return run


def fold(context: Context, how: Fold, x: Array, axes: Ints) -> Array:
    """Reduce `axes`, which are distinct and not negative, to size 1. The result has 64 bits if `how` widens."""
    if x.dtype.kind == "b":
        return fold(context, how, x.view(np.uint8), axes).astype(bool)
    return context.planned(_plan, how, x.shape, x.strides, x.dtype, axes)(x)
