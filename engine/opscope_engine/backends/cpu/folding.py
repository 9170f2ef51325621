"""Reduce a tensor along any axes, in an order that depends only on the elements' positions along those axes.

Element k of a reduction goes to lane k mod 32, and the lanes are then halved down to one. Whether the reduced axes
are innermost in memory or not, that makes every step a flat loop over neighbours, which vectorises.
"""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.backends.cpu import formulas
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.copying import contiguous
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.layouts import PLANS_KEPT, Ints, inverse, memory_order, sealed
from opscope_engine.backends.cpu.pointers import ahead, pointer_to, stack_space
from opscope_engine.backends.cpu.scalars import Formula, like, scalar
from opscope_engine.tensors import Array, DType

_LANES = 32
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


@functools.cache
def _kernel(term: Formula, combine: Formula) -> Any:
    def fold_columns(start: int, stop: int, x: Array, out: Array, chunk: int) -> None:
        """`out[o, i] = fold(x[o, :, i])`, for at least one term. A task is one `o` and `chunk` values of `i`."""
        _, length, inner = x.shape
        chunks = (inner - 1) // chunk + 1
        scratch = stack_space(pointer_to(out, 0), _SCRATCH)
        for task in range(start, stop):
            outer, column = (task, 0) if chunks == 1 else (task // chunks, task % chunks * chunk)
            width = min(chunk, inner - column)
            # Whole rows follow each other in memory, so one loop can fill all lanes.
            rows = _LANES if chunks == 1 else 1
            for row in range(0, length, rows):
                source = pointer_to(x, (outer * length + row) * inner + column)
                totals = ahead(scratch, row % _LANES * width)
                count = min(rows, length - row) * width
                if row < _LANES:
                    for i in range(count):
                        totals[i] = term(like(totals[i], source[i]))
                else:
                    for i in range(count):
                        totals[i] = combine(totals[i], term(like(totals[i], source[i])))
            lanes = min(length, _LANES)
            while lanes > 1:
                kept = (lanes + 1) >> 1
                others = ahead(scratch, kept * width)
                for i in range((lanes - kept) * width):
                    scratch[i] = combine(scratch[i], others[i])
                lanes = kept
            target = pointer_to(out, outer * inner + column)
            for i in range(width):
                target[i] = scratch[i]

    fold_columns.__qualname__ = f"fold_{term.__name__}_{combine.__name__}"
    return jit(fold_columns)


@functools.lru_cache(PLANS_KEPT)
def _plan(shape: Ints, strides: Ints, axes: Ints) -> tuple[Ints, Ints, Ints]:
    """An order of axes that is `[outer, reduced, inner]`, those three sizes, and the result's shape in that order."""
    order = memory_order(shape, strides)
    last = max((place for place, axis in enumerate(order) if axis in axes and shape[axis] > 1), default=-1)
    outer = [axis for axis in order[: last + 1] if axis not in axes]
    inner = [axis for axis in order[last + 1 :] if axis not in axes]
    arranged = (*outer, *sorted(axes), *inner)
    sizes = tuple(math.prod(shape[axis] for axis in group) for group in (outer, axes, inner))
    return arranged, sizes, tuple(1 if axis in axes else shape[axis] for axis in arranged)


def _empty_value(how: Fold, dtype: DType) -> float:
    if dtype.kind == "f" or math.isfinite(how.of_nothing):
        return how.of_nothing
    return np.iinfo(dtype).max if how.of_nothing > 0 else np.iinfo(dtype).min


def fold(context: Context, how: Fold, x: Array, axes: Ints) -> Array:
    """Reduce `axes`, which are distinct and not negative, to size 1. The result has 64 bits if `how` widens."""
    if x.dtype.kind == "b":
        return fold(context, how, x.view(np.uint8), axes).astype(bool)
    arranged, (outer, length, inner), shape = _plan(x.shape, x.strides, axes)
    out = np.empty((outer, inner), f"{x.dtype.kind}8" if how.widens else x.dtype)
    if x.size == 0:
        out.fill(_empty_value(how, out.dtype))
    else:
        columns = sealed(contiguous(context, x.transpose(arranged)).reshape(outer, length, inner))
        chunk = _SCRATCH // min(length, _LANES)
        tasks = outer * -(-inner // chunk)
        context.parallel(_kernel(how.term, how.combine), tasks, x.size, columns, out, chunk)
    return out.reshape(shape).transpose(inverse(arranged))
