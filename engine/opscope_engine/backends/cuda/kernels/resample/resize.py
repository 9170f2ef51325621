"""Resize and Upsample. `nearest` is one move, and the other modes blend one axis at a time."""

import math

import numpy as np
from numba import cuda

from opscope_engine.backends.cpu.kernels.resample.resize_tables import (
    Stretch,
    coordinates,
    nearest_sources,
    weighted_sources,
)
from opscope_engine.backends.cpu.op_settings import stretches_of
from opscope_engine.backends.cpu.operands import dtype_of, is_plain, shape_of
from opscope_engine.backends.cuda.jit.dialect import ZERO, multiply_add, split
from opscope_engine.backends.cuda.jit.signatures import Floats, Ints, device_kernel
from opscope_engine.backends.cuda.kernels.movement.rearranging import FILL, Axis, axes_of, moved
from opscope_engine.backends.cuda.launching import launched, one_each, prepare
from opscope_engine.backends.cuda.memory import FLOAT32, Fetch, Shape, fixed, on_device, table
from opscope_engine.backends.cuda.registry import input_of, is_float32, kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array

_CROP = "tf_crop_and_resize"


@device_kernel
def blend(
    y: Floats, x: Floats, sources: Ints, weights: Floats, count: int, size: int, new_size: int, inner: int, taps: int
) -> None:
    """`y[o, j, i] = Σ weights[j, t] × x[o, sources[j, t], i]`."""
    index = cuda.grid(1)
    if index >= count:
        return
    rest, place = split(index, inner)
    outer, position = split(rest, new_size)
    total = ZERO
    for tap in range(position * taps, (position + 1) * taps):
        total = multiply_add(weights[tap], x[(outer * size + sources[tap]) * inner + place], total)
    y[index] = total


def _blended(x: Fetch, sizes: Shape, axis: int, sources: Array, weights: Array) -> Fetch:
    shape = (*sizes[:axis], len(sources), *sizes[axis + 1 :])
    count, inner = math.prod(shape), math.prod(sizes[axis + 1 :])
    tables = table(sources), on_device(weights.astype(FLOAT32))
    launch = prepare(blend, one_each(count), count, sizes[axis], len(sources), inner, sources.shape[1])
    return launched(launch, [x], shape, rest=lambda inputs: tables)


def _mode(call: Call) -> str:
    return str(call.attrs.get("coordinate_transformation_mode", "asymmetric"))


def _stretched(call: Call, shape: Shape) -> list[tuple[int, Stretch, Array]]:
    """Each axis that changes, with the position in the input of each output."""
    given = call.input(1) if _mode(call) == _CROP else None
    roi = () if given is None or given.data is None else tuple(given.data.ravel().tolist())
    stretches = stretches_of(call, shape, roi, FLOAT32)
    return [(axis, stretch, coordinates(stretch, _mode(call))) for axis, stretch in stretches.items()]


def _picked(call: Call, x: Fetch, sizes: Shape, output: Value, picks: dict[int, Array]) -> Fetch:
    """One move by `picks`. Beyond a crop's region, it gives the extrapolation value."""
    axes, dtype = axes_of(sizes), dtype_of(output)
    for axis, stretch, positions in _stretched(call, shape_of(output)):
        outside = ((positions < 0) | (positions > stretch.size - 1)) & (_mode(call) == _CROP)
        own = picks.get(axis, np.arange(stretch.new_size))
        axes[axis] = Axis(stretch.new_size, axes[axis].stride, np.where(outside, FILL, own))
    fill = fixed(on_device(np.array(call.attrs.get("extrapolation_value", 0)).astype(dtype)))
    return moved(x, axes, shape_of(output), dtype, fill=fill)


@kernel("rearrange", "Resize", "Upsample", when=lambda call: call.attrs["mode"] == "nearest" and is_plain(call))
def bind_nearest(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    picks = {}
    for axis, stretch, positions in _stretched(call, shape_of(outputs[0])):
        picks[axis] = nearest_sources(stretch, positions, call.attrs)
    return _picked(call, input_of(call, 0), shape_of(call.inputs[0]), outputs[0], picks)


@kernel("blend", "Resize", "Upsample", when=is_float32)
def bind_blending(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    x, sizes = input_of(call, 0), list(shape_of(call.inputs[0]))
    for axis, stretch, positions in _stretched(call, shape_of(outputs[0])):
        x = _blended(x, tuple(sizes), axis, *weighted_sources(stretch, positions, call.attrs))
        sizes[axis] = stretch.new_size
    return _picked(call, x, tuple(sizes), outputs[0], {}) if _mode(call) == _CROP else x
