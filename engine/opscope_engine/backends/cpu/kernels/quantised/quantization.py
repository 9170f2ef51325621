"""QuantizeLinear and DequantizeLinear."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.scalars import like, scalar
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.operands import FLOAT32, PLAIN, dtype_of, has_type, is_plain, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array

# By ONNX's numbers. 0 leaves the choice to the other inputs.
_INTEGER_TARGETS = {0, 2, 3, 4, 5}
_PRECISIONS = {0, 1}
_UNDER_A_BYTE = {"int4", "uint4", "int2", "uint2"}


@scalar
def round_to_step(steps: float, zero_point: Any) -> np.int32:
    """Round half to even, add the zero point, and saturate to its type. NaN gives the lowest value."""
    limits = np.iinfo(zero_point)
    low, high = like(steps, limits.min), like(steps, limits.max)
    moved = np.rint(steps) + like(steps, zero_point)
    raised = moved if moved > low else low
    return np.int32(raised if raised < high else high)


@scalar
def quantize(x: Any, scale: float, zero_point: Any) -> np.int32:
    return round_to_step(like(scale, x) / scale, zero_point)


@scalar
def dequantize(x: Any, scale: float, zero_point: Any) -> float:
    return like(scale, np.int32(np.int32(x) - np.int32(zero_point))) * scale


def _spreader(call: Call) -> Callable[[Array], Array]:
    """A function that makes a scale or a zero point broadcast against the data."""
    shape, block = shape_of(call.inputs[0]), call.attrs.get("block_size", 0)
    if all(size == 1 for size in shape_of(call.inputs[1])):
        return lambda setting: setting.reshape(())
    axis = call.attrs.get("axis", 1) % len(shape)
    if block:
        owners = np.arange(shape[axis]) // block
        return lambda setting: setting.take(owners, axis)
    per_axis = (shape[axis], *[1] * (len(shape) - 1 - axis))
    return lambda setting: setting.reshape(per_axis)


def _makes_integers(call: Call) -> bool:
    known = call.attrs.get("output_dtype", 0) in _INTEGER_TARGETS and call.attrs.get("precision", 0) in _PRECISIONS
    return known and is_plain(call)


@kernel("QuantizeLinear", when=_makes_integers)
def bind_quantize(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype, spread, scale_type = dtype_of(outputs[0]), _spreader(call), dtype_of(call.inputs[1])
    zero = np.zeros((), dtype)
    divides_in_half = scale_type.itemsize == 2 and not call.attrs.get("precision")

    def run(x: Array, scale: Array, zero_point: Array | None = None) -> Array:
        x, scale = x.astype(FLOAT32, copy=False), spread(scale).astype(FLOAT32, copy=False)
        offset = zero if zero_point is None else spread(zero_point)
        if not divides_in_half:
            return apply(context, quantize, dtype, x, scale, offset)
        steps = np.asarray(x.astype(scale_type).astype(FLOAT32) / scale).astype(scale_type)
        return apply(context, round_to_step, dtype, steps.astype(FLOAT32), offset)

    return traceable(run)


def _reads_integers(call: Call) -> bool:
    return all(has_type(call, position, PLAIN | _UNDER_A_BYTE) for position in range(3))


@kernel("DequantizeLinear", when=_reads_integers)
def bind_dequantize(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype, spread = dtype_of(outputs[0]), _spreader(call)
    zero = np.zeros((), dtype_of(call.inputs[0]))
    is_narrow = zero.dtype.name in _UNDER_A_BYTE

    def run(x: Array, scale: Array, zero_point: Array | None = None) -> Array:
        offset = zero if zero_point is None else spread(zero_point)
        if is_narrow:
            x, offset = x.astype(np.int8), offset.astype(np.int8)
        real = apply(context, dequantize, FLOAT32, x, spread(scale).astype(FLOAT32, copy=False), offset)
        return real.astype(dtype, copy=False)

    return traceable(run)
