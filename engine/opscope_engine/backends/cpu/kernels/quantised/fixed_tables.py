"""Functions of one or two small integers, which are tabulated when they are bound and then looked up."""

import math
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import elements, words
from opscope_engine.backends.cpu.kernels.quantised.fixed_jobs import (
    one_launch,
    pair_of,
    pointers_to,
    typed_pair,
    unsigned,
)
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array, DType

_BYTE = np.dtype(np.uint8)


def _every_value(dtype: DType) -> Array:
    """In the order of their bits."""
    return np.arange(256**dtype.itemsize).astype(dtype).astype(np.int64)


@jit
def _look_up(start: int, stop: int, worker: int, record: int, arrays: int, pair: Any) -> None:
    keys, values = pointers_to(pair, arrays)
    _, table = typed_pair(pair, 0, words(record)[0])
    for i in range(start, stop):
        values[i] = table[keys[i]]


@jit
def _look_up_pairs(start: int, stop: int, worker: int, record: int, arrays: int, kind: Any) -> None:
    rows, columns = elements(kind, words(arrays)[0]), elements(kind, words(arrays)[1])
    values, table = elements(kind, words(arrays)[2]), elements(kind, words(record)[0])
    for i in range(start, stop):
        values[i] = table[rows[i] * 256 + columns[i]]


@kernel("FixedTable", domain=PRIMITIVE_DOMAIN)
def bind_table(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    size, dtype, source = math.prod(shape_of(outputs[0])), dtype_of(outputs[0]), dtype_of(call.inputs[0])
    table = np.ascontiguousarray(call.attrs["function"](_every_value(source)).astype(dtype))
    entry = job_entry(_look_up, pair_of(unsigned(source), unsigned(dtype)))
    return one_launch(context, context.job(entry, size, size, (table,)), outputs[0])


@kernel("FixedPairTable", domain=PRIMITIVE_DOMAIN)
def bind_pair_table(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape, size = shape_of(outputs[0]), math.prod(shape_of(outputs[0]))
    rows, columns = (_every_value(dtype_of(value)) for value in call.inputs)
    table = call.attrs["function"](rows[:, None], columns).astype(dtype_of(outputs[0])).ravel()
    run = one_launch(context, context.job(job_entry(_look_up_pairs, _BYTE), size, size, (table,)), outputs[0])
    if all(shape_of(value) == shape for value in call.inputs):
        return run
    return traceable(lambda a, b: run(np.broadcast_to(a, shape), np.broadcast_to(b, shape)))
