"""RotaryEmbedding."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import dtypes
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import ahead, elements, read, words
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.movement.indices import check_range
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType


class _Plan(NamedTuple):
    size: int
    half: int
    interleaved: int
    length: int
    item_rows: int
    token_rows: int
    """How many rows of `size` lie between one token and the next."""


@jit
def turn(x: Any, y: Any, cos: Any, sin: Any, size: int, half: int, interleaved: int) -> None:
    """One head, through pointers: its first `half` pairs are rotated, and the rest is copied."""
    if interleaved:
        for i in range(half):
            y[2 * i], y[2 * i + 1] = _rotated(x[2 * i], x[2 * i + 1], cos[i], sin[i])
    else:
        for i in range(half):
            y[i], y[half + i] = _rotated(x[i], x[half + i], cos[i], sin[i])
    for i in range(2 * half, size):
        y[i] = x[i]


@scalar
def _rotated(real: float, imaginary: float, cos: float, sin: float) -> tuple[float, float]:
    return real * cos - imaginary * sin, imaginary * cos + real * sin


@jit
def _turn_rows(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    """The positions are `[batch, length]`, and the caller has checked them."""
    plan, given = read(_Plan, record, 0), words(arrays)
    x, y, positions = elements(dtype, given[0]), elements(dtype, given[1]), words(given[4])
    for row in range(start, stop):
        angles = plan.half * positions[row // plan.item_rows * plan.length + row // plan.token_rows % plan.length]
        cos, sin = ahead(elements(dtype, given[2]), angles), ahead(elements(dtype, given[3]), angles)
        turn(ahead(x, row * plan.size), ahead(y, row * plan.size), cos, sin, plan.size, plan.half, plan.interleaved)


def dense_table(context: Context, table: Value | None, dtype: DType) -> Callable[[Array], Array]:
    """A constant of another dtype is converted once, since it has a row for every position that the model knows."""
    if table is not None and table.dtype != dtype:
        return context.prepared(table, np.ascontiguousarray, dtype)
    return np.ascontiguousarray


def check_positions(positions: Array, cos: Array) -> Array:
    """They are given back as compiled code takes them."""
    check_range(positions, 0, len(cos) - 1, "position", f"caches of {len(cos)} rows")
    return np.ascontiguousarray(positions, np.int64)


@kernel("RotaryEmbedding")
def bind_rotary_embedding(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, (stored, dtype), tables = shape_of(outputs[0]), dtypes(outputs[0]), shape_of(call.inputs[1])
    if len(shape) == 3:
        (batch, length, hidden), heads = shape, call.attrs["num_heads"]
        size, token_rows = hidden // heads, heads
    else:
        (batch, heads, length, size), token_rows = shape, 1
    half = (call.attrs["rotary_embedding_dim"] or size) // 2
    plan = _Plan(size, half, call.attrs["interleaved"], length, heads * length, token_rows)
    launch = context.job(job_entry(_turn_rows, dtype), batch * heads * length if size else 0, math.prod(shape), plan)
    allocate = context.allocator(shape, dtype)
    dense_cos, dense_sin = (dense_table(context, table, dtype) for table in call.inputs[1:3])

    def run(x: Array, cos: Array, sin: Array, positions: Array | None = None) -> Array:
        if positions is None:
            places = np.arange(math.prod(tables[:2]), dtype=np.int64).reshape(tables[:2])
        else:
            places = check_positions(positions, cos)
        if places.shape != (batch, length):
            places = np.ascontiguousarray(np.broadcast_to(places, (batch, length)))
        launch(np.ascontiguousarray(x, dtype), y := allocate(), dense_cos(cos), dense_sin(sin), places)
        return y.astype(stored, copy=False)

    return run
