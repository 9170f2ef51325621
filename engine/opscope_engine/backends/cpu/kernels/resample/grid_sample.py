"""GridSample, for any number of spatial axes. It works channels-last, so that each tap is one contiguous run."""

import math
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import pointer_to
from opscope_engine.backends.cpu.jit.scalars import like, scalar
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.layouts import inverse, sealed
from opscope_engine.backends.cpu.operands import FLOATS, dtype_of, has_type, numeric, shape_of
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array

_TAPS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}
_ZEROS, _BORDER, _REFLECTION = range(3)
_PADDINGS = {"zeros": _ZEROS, "border": _BORDER, "reflection": _REFLECTION}
_CUBIC_A = -0.75
_FAR = 2.0**40


@scalar
def _position(coordinate: Any, size: int, aligned: bool) -> float:
    """From −1..1 to pixels, in the grid's own precision, which decides ties. It is safe to make an integer of."""
    one, half = like(coordinate, 1), like(coordinate, 0.5)
    if aligned:
        position = float((coordinate + one) * half * like(coordinate, size - 1))
    else:
        position = float(((coordinate + one) * like(coordinate, size) - one) * half)
    return min(position, _FAR) if position > -_FAR else -_FAR


@scalar
def _weight(distance: float, taps: int) -> float:
    if taps < 4:
        return 1.0 if taps == 1 else 1 - distance
    if distance <= 1:
        return ((_CUBIC_A + 2) * distance - (_CUBIC_A + 3)) * distance * distance + 1
    return _CUBIC_A * (((distance - 5) * distance + 8) * distance - 4)


@scalar
def _pixel(index: int, size: int, padding: int, aligned: bool) -> int:
    """The pixel that stands at `index`, or −1 for a zero."""
    if 0 <= index < size:
        return index
    if padding == _ZEROS:
        return -1
    if padding == _BORDER or size == 1:
        return min(max(index, 0), size - 1)
    # The mirrors stand on the outer pixels if aligned, and else beside them.
    period = 2 * size - 2 if aligned else 2 * size
    index %= period
    return index if index < size else period - index - (0 if aligned else 1)


@jit
def _sample(
    start: int, stop: int, x: Array, sizes: Array, grid: Array, taps: int, padding: int, aligned: bool, out: Array
) -> None:
    """`x` is `[batch × pixels, channels]`, `grid` is `[batch, points, axes]`, and `out` begins as zeros."""
    points, axes, channels = grid.shape[1], len(sizes), x.shape[1]
    pixels, weights = np.empty(taps**axes, np.int64), np.empty(taps**axes)
    for task in range(start, stop):
        coordinates = pointer_to(grid, task * axes)
        pixels[0], weights[0], count = task // points, 1.0, 1
        # Each axis multiplies the list of corners by its taps; from the back, so that it can be done in place.
        for axis in range(axes):
            position = _position(coordinates[axes - 1 - axis], sizes[axis], aligned)
            if taps == 1:
                position = np.rint(position)
            first = math.floor(position) - (taps - 1) // 2
            for tap in range(taps - 1, -1, -1):
                pixel = _pixel(first + tap, sizes[axis], padding, aligned)
                weight = _weight(abs(position - (first + tap)), taps)
                for corner in range(count):
                    inside = pixel >= 0 and pixels[corner] >= 0
                    pixels[tap * count + corner] = pixels[corner] * sizes[axis] + pixel if inside else -1
                    weights[tap * count + corner] = weights[corner] * weight
            count *= taps
        target = pointer_to(out, task * channels)
        for corner in range(count):
            if pixels[corner] >= 0:
                source = pointer_to(x, pixels[corner] * channels)
                share = like(target[0], weights[corner])
                for channel in range(channels):
                    target[channel] += share * source[channel]


@numeric("GridSample", when=lambda call: has_type(call, 0, FLOATS))
def bind_grid_sample(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    (batch, channels, *spatial), dtype = shape_of(outputs[0]), dtype_of(outputs[0])
    sizes, points = np.array(shape_of(call.inputs[0])[2:], np.int64), math.prod(spatial)
    taps = _TAPS[call.attrs["mode"]]
    settings = taps, _PADDINGS[call.attrs["padding_mode"]], bool(call.attrs["align_corners"])
    channels_last = (0, *range(2, len(sizes) + 2), 1)

    def run(x: Array, grid: Array) -> Array:
        out = np.zeros((batch * points, channels), dtype)
        if x.size:
            pixels = sealed(contiguous(context, x.transpose(channels_last)).reshape(-1, channels))
            places = sealed(grid.reshape(batch, points, len(sizes)))
            work = len(out) * taps ** len(sizes) * (channels + 20)
            context.parallel(_sample, len(out), work, pixels, sizes, places, *settings, out)
        return out.reshape(batch, *spatial, channels).transpose(inverse(channels_last))

    return run
