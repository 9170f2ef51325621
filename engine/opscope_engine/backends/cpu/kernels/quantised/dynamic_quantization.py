"""DynamicQuantizeLinear: one pass finds the range, and a second rounds."""

import math
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import elements, words
from opscope_engine.backends.cpu.jit.scalars import from_bits, scalar
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.kernels.quantised.quantization import quantize
from opscope_engine.backends.cpu.layouts import memory_order
from opscope_engine.backends.cpu.operands import FLOAT32, dtype_of, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array

_STRETCH = 4096
_SIGN = 1 << 31


@scalar
def _extremes(start: int, count: int) -> tuple[float, float]:
    """Of zero and these floats. One of the two is NaN if any float is.

    As integers their bits sort by magnitude: the positive ones highest if signed, and the negative ones if unsigned.
    """
    signed, unsigned = elements(np.int32, start), elements(np.uint32, start)
    low, high = np.uint32(_SIGN), np.int32(0)
    for i in range(count):
        low, high = max(low, unsigned[i]), max(high, signed[i])
    return from_bits(np.int32(low)), from_bits(high)


@jit
def _find_range(start: int, stop: int, worker: int, record: int, arrays: int, kind: Any) -> None:
    """Each task writes the extremes of its stretch. The `last` pass reads those, and writes the scale and the zero."""
    size, last, x, found = words(record)[0], words(record)[1], words(arrays)[0], elements(kind, words(arrays)[1])
    for task in range(start, stop):
        low, high = _extremes(x + 4 * task * _STRETCH, size if last else min(_STRETCH, size - task * _STRETCH))
        if last:
            found[0] = np.float32(1) if high == low else (high - low) / np.float32(255)
            elements(np.uint8, words(arrays)[2])[0] = quantize(-low, found[0], np.uint8(0))
        else:
            found[2 * task], found[2 * task + 1] = low, high


@kernel("DynamicQuantizeLinear")
def bind_dynamic_quantize(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype, size, entry = dtype_of(outputs[0]), math.prod(shape_of(call.inputs[0])), job_entry(_find_range, FLOAT32)
    stretches = -(-size // _STRETCH)
    search, settle = context.job(entry, stretches, size // 4, (size, 0)), context.job(entry, 1, 0, (2 * stretches, 1))
    allocators = [context.allocator(*each) for each in (((2 * stretches,), FLOAT32), ((), FLOAT32), ((), dtype))]

    def run(x: Array) -> tuple[Array, Array, Array]:
        extremes, scale, zero_point = (allocate() for allocate in allocators)
        # The order of a search for extremes does not matter, so it may follow memory.
        search(contiguous(context, x.transpose(memory_order(x.shape, x.strides))), extremes)
        settle(extremes, scale, zero_point)
        return apply(context, quantize, dtype, x, scale, zero_point), scale, zero_point

    return traceable(run)
