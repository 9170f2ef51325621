"""Apply a scalar formula to every element of up to three arrays, with broadcasting."""

import functools
import math
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit, source_digest
from opscope_engine.backends.cpu.layouts import PLANS_KEPT, Ints, dense_strides, memory_order
from opscope_engine.backends.cpu.pointers import entry_point
from opscope_engine.backends.cpu.scalars import Formula, map_run
from opscope_engine.backends.cpu.tile_walk import MAX_OPERANDS, Walk, plan_walk, run_walk
from opscope_engine.tensors import Array, DType


@functools.cache
def _flat_loop(formula: Formula, operands: int) -> Any:
    def loop(count: int, out: Any, a: Any, b: Any, c: Any) -> None:
        map_run(formula, count, out, (a, b, c)[:operands])

    # Symbols and cache files go by this name. It tells formulas apart, and changes with the source of this one.
    digest = source_digest(Path(formula.__code__.co_filename))[:12] if hasattr(formula, "__code__") else "builtin"
    loop.__qualname__ = f"{formula.__name__}_{digest}"
    return jit(loop)


@functools.cache
def _entry(formula: Formula, dtypes: tuple[DType, ...]) -> int:
    """`dtypes` are the result's and the operands'. A formula sees a bool as a uint8 of 0 or 1."""
    pointers = [types.CPointer(types.uint8 if dtype.kind == "b" else numba.from_dtype(dtype)) for dtype in dtypes]
    unused = [types.intp] * (MAX_OPERANDS + 1 - len(dtypes))
    return entry_point(_flat_loop(formula, len(dtypes) - 1), types.intp, *pointers, *unused)


def _broadcast_strides(shape: Ints, strides: Ints, rank: int) -> Ints:
    own = [0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True)]
    return (*[0] * (rank - len(shape)), *own)


@functools.lru_cache(PLANS_KEPT)
def _plan(formula: Formula, dtype: DType, *operands: tuple[Ints, Ints, DType]) -> tuple[Ints, Ints, Walk]:
    shape = np.broadcast_shapes(*(own for own, _, _ in operands))
    strides = [_broadcast_strides(own, steps, len(shape)) for own, steps, _ in operands]
    leader = max(strides, key=lambda steps: math.prod(size for size, step in zip(shape, steps, strict=True) if step))
    order = memory_order(shape, leader)
    out_strides = dense_strides(shape, order, dtype.itemsize)
    dtypes = (dtype, *(own for _, _, own in operands))
    walk = plan_walk(shape, order, [out_strides, *strides], [own.itemsize for own in dtypes], _entry(formula, dtypes))
    return shape, out_strides, walk


def apply(context: Context, formula: Formula, dtype: DType, *operands: Array) -> Array:
    """`formula(*operands)` as a new array of `dtype`, which lies in memory in the order of the largest operand."""
    shape, strides, walk = _plan(formula, dtype, *[(x.shape, x.strides, x.dtype) for x in operands])
    out: Array = np.ndarray(shape, dtype, None, 0, strides)
    run_walk(context, walk, out, *operands)
    return out
