"""Ops that show their input in another shape or order. They copy only where NumPy's strides cannot say it."""

import itertools
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.layouts import Ints, along, by_strides, can_reshape
from opscope_engine.backends.cpu.op_settings import slice_ranges
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


@kernel("Identity")
def bind_identity(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    return traceable(lambda x: x)


def _may_be_inference(call: Call) -> bool:
    training = call.input(2)
    return training is None or training.data is None or not training.data.any()


@kernel("Dropout", when=_may_be_inference)
def bind_dropout(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    masks = [np.broadcast_to(np.ones((), mask.dtype), shape_of(outputs[0])) for mask in outputs[1:]]
    return traceable(lambda x, *settings: [x, *masks])


@kernel("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def bind_reshape(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape = shape_of(outputs[0])

    @by_strides
    def is_view(strides: Ints) -> bool:
        return can_reshape(shape_of(call.inputs[0]), strides, shape)

    def reshape(x: Array, given: Array | None = None) -> Array:
        return (x if is_view(x.strides) else contiguous(context, x)).reshape(shape)

    return traceable(reshape)


@kernel("Transpose")
def bind_transpose(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    order = call.attrs.get("perm")
    return traceable(lambda x: x.transpose(order))


@kernel("Expand")
def bind_expand(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape = shape_of(outputs[0])
    if shape == shape_of(call.inputs[0]):
        return traceable(lambda x, given: x)
    return traceable(lambda x, given: np.broadcast_to(x, shape))


@kernel("Split")
def bind_split(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    axis = call.attrs["axis"] % len(shape_of(call.inputs[0]))
    bounds = itertools.accumulate((shape_of(part)[axis] for part in outputs), initial=0)
    parts = [along(axis, slice(begin, end)) for begin, end in itertools.pairwise(bounds)]
    return traceable(lambda x, given=None: [x[part] for part in parts])


@kernel("Slice")
def bind_slice(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    ranges = slice_ranges(call, shape_of(outputs[0]))
    subscript = [slice(taken.start, taken.stop if taken.stop >= 0 else None, taken.step) for taken in ranges]
    # The ellipsis keeps a scalar an array.
    window: tuple[Any, ...] = (*subscript, ...)

    def run(x: Array, *bounds: Array | None) -> Array:
        return x[window]

    return traceable(run)
