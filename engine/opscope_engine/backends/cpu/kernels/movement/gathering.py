"""Ops that pick elements by index. NumPy does the copying: it is a plain loop of block moves."""

import math
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.kernels.movement.indices import check_indices, check_range
from opscope_engine.backends.cpu.layouts import along, inverse, memory_order
from opscope_engine.backends.cpu.operands import is_plain, shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


def take_in_order(context: Context, x: Array, indices: Array, axis: int) -> Array:
    """`x.take(indices, axis)` for a checked vector of indices, in the order that `x` has in memory."""
    order = memory_order(x.shape, x.strides)
    arranged, place = x.transpose(order), order.index(axis)
    # `take` wants contiguous data, which is not worth making for a few slices of it.
    if not arranged.flags.c_contiguous and len(indices) < x.shape[axis]:
        return arranged[along(place, indices)].transpose(inverse(order))
    return contiguous(context, arranged).take(indices, place, mode="wrap").transpose(inverse(order))


@kernel("Gather")
def bind_gather(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    sizes, shape = shape_of(call.inputs[0]), shape_of(outputs[0])
    axis = call.attrs["axis"] % len(sizes)
    size = sizes[axis]

    def pick_one(x: Array, indices: Array) -> Array:
        index = indices.item()
        if not -size <= index < size:
            check_indices(indices, size, axis)
        return x[along(axis, slice(index, index + 1 or None))].reshape(shape)

    def pick_many(x: Array, indices: Array) -> Array:
        check_indices(indices, size, axis)
        return take_in_order(context, x, indices.reshape(-1), axis).reshape(shape)

    given = call.inputs[1]
    if given and given.data is not None and given.data.ndim == 0 and -size <= given.data < size:
        # The ellipsis keeps a scalar an array.
        subscript: tuple[Any, ...] = (*[slice(None)] * axis, int(given.data), ...)
        return traceable(lambda x, indices: x[subscript])
    return pick_one if math.prod(shape_of(given)) == 1 else pick_many


@kernel("GatherElements")
def bind_gather_elements(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    axis = call.attrs["axis"] % len(shape_of(call.inputs[0]))
    grids = np.indices(shape_of(call.inputs[1]), sparse=True)

    def run(x: Array, indices: Array) -> Array:
        check_indices(indices, x.shape[axis], axis)
        return x[(*grids[:axis], indices, *grids[axis + 1 :])]

    return run


@kernel("GatherND")
def bind_gather_nd(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    batch_dims = call.attrs.get("batch_dims", 0)
    batches = np.indices(shape_of(call.inputs[1])[:-1], sparse=True)[:batch_dims]
    sizes, shape = shape_of(call.inputs[0]), shape_of(outputs[0])
    whole = (*sizes[:batch_dims], *[1] * (len(shape) - len(sizes)), *sizes[batch_dims:])

    def run(x: Array, indices: Array) -> Array:
        columns = [indices[..., place] for place in range(indices.shape[-1])]
        for axis, column in enumerate(columns, batch_dims):
            check_indices(column, x.shape[axis], axis)
        subscript: tuple[Any, ...] = (*batches, *columns, ...)
        # Tuples without entries pick everything.
        return x[subscript] if columns else np.broadcast_to(x.reshape(whole), shape)

    return run


@kernel("Compress")
def bind_compress(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    given = call.attrs.get("axis")

    def run(x: Array, condition: Array) -> Array:
        x, axis = (x.reshape(-1), 0) if given is None else (x, given % x.ndim)
        chosen = np.flatnonzero(condition)
        check_range(chosen, 0, x.shape[axis] - 1, "true position", f"axis {axis}, of size {x.shape[axis]}")
        return take_in_order(context, x, chosen, axis)

    return run


@kernel("NonZero", when=is_plain)
def bind_non_zero(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    if not shape_of(call.inputs[0]):
        return lambda x: np.empty((0, int(x != 0)), np.int64)
    return lambda x: np.array(np.nonzero(x != 0), np.int64)
