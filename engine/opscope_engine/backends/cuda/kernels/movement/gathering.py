"""Ops that pick elements by index. The indices are checked on the host, since a fault must stop the run at its node."""

import math
from collections.abc import Callable

import numpy as np

from opscope_engine.backends.cpu.kernels.movement.indices import element_offsets, positions_along
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cuda.kernels.movement.rearranging import Axis, moved
from opscope_engine.backends.cuda.memory import Fetch, table
from opscope_engine.backends.cuda.registry import input_of, kernel
from opscope_engine.backends.protocol import on_host
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


def _gathered(call: Call, output: Value, first: int, end: int, picks_of: Callable[[Array], Array]) -> Fetch:
    """The data's axes from `first` to `end` count as one, along which `picks_of(indices)` gives positions."""
    sizes, shape, indices = shape_of(call.inputs[0]), shape_of(output), call.inputs[1]
    outer, inner = math.prod(sizes[:first]), math.prod(sizes[end:])
    known = None if indices is None else indices.data
    count = math.prod(shape) // (outer * inner)
    planned = np.zeros(0, np.int64) if known is None else np.ravel(picks_of(known))
    axes = [Axis(outer, math.prod(sizes[first:])), Axis(count, inner, planned), Axis(inner, 1)]
    picks = (lambda inputs: table(picks_of(on_host(inputs[1])))) if known is None else None
    return moved(input_of(call, 0), axes, shape, dtype_of(output), picks=picks)


@kernel("rearrange", "Gather")
def bind_gather(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    sizes = shape_of(call.inputs[0])
    axis = call.attrs["axis"] % len(sizes)
    return _gathered(call, outputs[0], axis, axis + 1, lambda indices: positions_along(indices, sizes[axis], axis))


@kernel("rearrange", "GatherElements")
def bind_gather_elements(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    sizes = shape_of(call.inputs[0])
    offsets = element_offsets(sizes, shape_of(call.inputs[1]), call.attrs["axis"])
    return _gathered(call, outputs[0], 0, len(sizes), offsets)


@kernel("rearrange", "GatherND")
def bind_gather_nd(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    sizes, (*tuples, depth) = shape_of(call.inputs[0]), shape_of(call.inputs[1])
    batch_dims = call.attrs.get("batch_dims", 0)
    batches = np.arange(math.prod(sizes[:batch_dims])).reshape(sizes[:batch_dims] + (1,) * (len(tuples) - batch_dims))

    def slices(indices: Array) -> Array:
        numbers = np.broadcast_to(batches, tuples)
        for place, axis in enumerate(range(batch_dims, batch_dims + depth)):
            numbers = numbers * sizes[axis] + positions_along(indices[..., place], sizes[axis], axis)
        return numbers

    return _gathered(call, outputs[0], 0, batch_dims + depth, slices)
