"""Pools of any rank, over windows or over the whole image. A maximum is NaN if anything in its window is."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from opscope_engine.backends.cpu import stencil
from opscope_engine.backends.cpu.channels_last import dtypes, flat, nothing, to_channels_first, to_channels_last
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.copying import copy_into
from opscope_engine.backends.cpu.formulas import maximum
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.layouts import along
from opscope_engine.backends.cpu.mapping import apply
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.cpu.stencil_plan import TILE_PIXELS, Stencil, plan_stencil, window_reaches
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.windows import Window, window
from opscope_engine.tensors import Array, DType

_CHANNELS_PER_TASK = 256
_FEW_CHANNELS = 3


def _plan(
    call: Call, context: Context, slide: Callable[..., None], dtype: DType
) -> tuple[Window, Stencil, Callable[..., Array]]:
    batch, channels, *spatial = shape_of(call.inputs[0])
    frame = window(call.attrs, tuple(spatial), call.attrs["kernel_shape"])
    plan = plan_stencil(window_reaches(frame, spatial), spatial, frame.kernel, channels, channels)
    shape = (batch, *frame.output, channels)
    return frame, plan, stencil.bind_stencil(context, slide, dtype, plan, math.prod(spatial) * channels, shape)


@jit
def _find_maxima(
    start: int, stop: int, sources: Array, targets: Array, tiles: Array, taps: Array, x: Array, y: Array, found: Array
) -> None:
    """The first input pixel of each window that holds its maximum `y`. Arrays are `[image, pixel, channel]`."""
    channels = x.shape[2]
    for task in range(start, stop):
        image, slot = divmod(task, len(sources))
        target, tile = targets[slot] // channels, slot // TILE_PIXELS
        if slot % TILE_PIXELS and targets[slot] == targets[slot - 1]:
            continue  # A repeat that fills a tile up, which another thread may be working on.
        # Backwards, so that the first of equals is written last.
        for line in range(tiles[tile, 1] - 1, tiles[tile, 0] - 1, -1):
            for tap in range(tiles[tile, 3] - 1, tiles[tile, 2] - 1, -1):
                pixel = (sources[slot] + taps[line, 0] + taps[tap, 0]) // channels
                for channel in range(channels):
                    value = x[image, pixel, channel]
                    if value == y[image, target, channel] or value != value:
                        found[image, target, channel] = pixel


def _indices(call: Call, context: Context, plan: Stencil, x: Array, y: Array) -> Array:
    """MaxPool's second output, channels-last: positions in the flat `[N, C, ...]`, or -1 for a window of padding."""
    batch, channels, *spatial = shape_of(call.inputs[0])
    pixels = math.prod(spatial)
    found = np.full((batch, math.prod(y.shape[1:-1]), channels), -1, np.int64)
    if found.size and pixels:
        tables = (plan.sources, plan.targets, plan.tiles, plan.taps)
        arrays = (x.reshape(batch, pixels, channels), y.reshape(found.shape), found)
        work = found.size * math.prod(call.attrs["kernel_shape"])
        context.parallel(_find_maxima, batch * len(plan.sources), work, *tables, *arrays)
        column_major = call.attrs.get("storage_order", 0)
        place = np.arange(pixels).reshape(spatial[::-1]).T.ravel()[found] if column_major else found
        found = np.where(found < 0, -1, place + np.arange(batch * channels).reshape(batch, 1, channels) * pixels)
    return found.reshape(y.shape)


def _maxima_axis_by_axis(context: Context, frame: Window, x: Array) -> Array:
    """For too few channels to fill a vector, as in a heat map: each tap is a shifted view of whole rows."""
    for place, (taps, stride, dilation) in enumerate(zip(frame.kernel, frame.strides, frame.dilations, strict=True)):
        axis, begin, span = place + 2, frame.begin[place], (frame.output[place] - 1) * stride + 1
        length = max(span + (taps - 1) * dilation, begin + x.shape[axis])
        padded = np.full((*x.shape[:axis], length, *x.shape[axis + 1 :]), -np.inf, x.dtype)
        copy_into(context, padded[along(axis, slice(begin, begin + x.shape[axis]))], x)
        views = (padded[along(axis, slice(tap * dilation, tap * dilation + span, stride))] for tap in range(taps))
        x = functools.reduce(functools.partial(apply, context, maximum, x.dtype), views)
    return x


@kernel("MaxPool")
def bind_max_pool(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    stored, dtype = dtypes(call.inputs[0])
    _, channels, *spatial = shape_of(call.inputs[0])
    frame = window(call.attrs, spatial, call.attrs["kernel_shape"])
    pads_little = all(
        taps * dilation <= size for taps, dilation, size in zip(frame.kernel, frame.dilations, spatial, strict=True)
    )
    if channels <= _FEW_CHANNELS and pads_little and stored == np.float32 and len(call.wanted) == 1:
        return functools.partial(_maxima_axis_by_axis, context, frame)
    if stored.kind in "iu":
        dtype, lowest = stored, flat(np.full(2, np.iinfo(stored).min), stored)
    else:
        lowest = flat(np.array([-np.inf, np.finfo(dtype).min]), dtype)
    _, plan, slide = _plan(call, context, stencil.maxima, dtype)

    def pool(x: Array) -> tuple[Array | None, ...]:
        elements = to_channels_last(x, dtype)
        y = slide(elements, lowest)
        indices = to_channels_first(_indices(call, context, plan, elements, y)) if any(call.wanted[1:]) else None
        return (to_channels_first(y.astype(stored, copy=False)), indices)[: len(call.wanted)]

    return pool


def _window_sizes(frame: Window, spatial: tuple[int, ...], with_padding: bool) -> Array:
    """What each average is divided by, `[..., 1]`. The overhang that `ceil_mode` allows never counts."""
    if with_padding:
        spatial = tuple(sum(span) for span in zip(frame.begin, spatial, frame.end, strict=True))
        frame = dataclasses.replace(frame, begin=(0,) * len(spatial))
    counts = functools.reduce(np.multiply.outer, [reach.count for reach in window_reaches(frame, spatial)])
    return np.maximum(counts, 1)[..., None]


@kernel("AveragePool")
def bind_average_pool(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    stored, dtype = dtypes(call.inputs[0])
    frame, _, slide = _plan(call, context, stencil.sums, dtype)
    counts = _window_sizes(frame, shape_of(call.inputs[0])[2:], call.attrs.get("count_include_pad", 0)).astype(dtype)

    def pool(x: Array) -> Array:
        y = slide(to_channels_last(x, dtype), 0, nothing(dtype))
        return to_channels_first(np.divide(y, counts, out=y).astype(stored, copy=False))

    return pool


@kernel("LpPool")
def bind_lp_pool(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    stored, dtype = dtypes(call.inputs[0])
    _, _, slide = _plan(call, context, stencil.sums, dtype)
    p = call.attrs["p"]

    def pool(x: Array) -> Array:
        y = slide(flat(np.abs(to_channels_last(x, dtype)) ** p, dtype), 0, nothing(dtype))
        return to_channels_first((y ** (1 / p)).astype(stored, copy=False))

    return pool


@jit
def _reduce_pixels(start: int, stop: int, x: Array, largest: bool, y: Array) -> None:
    """The maximum or the sum of `x [image, pixel, channel]`, onto the float64 `y [image, channel]`."""
    blocks = -(-x.shape[2] // _CHANNELS_PER_TASK)
    for task in range(start, stop):
        image, first = task // blocks, task % blocks * _CHANNELS_PER_TASK
        totals = y[image, first : first + _CHANNELS_PER_TASK]
        for pixel in range(x.shape[1]):
            values = x[image, pixel, first : first + _CHANNELS_PER_TASK]
            if largest:
                for channel in range(len(totals)):
                    value, best = values[channel], totals[channel]
                    totals[channel] = value if (value > best) | (value != value) else best
            else:
                for channel in range(len(totals)):
                    totals[channel] += values[channel]


@kernel("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def bind_global_pool(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    stored, dtype = dtypes(call.inputs[0])
    batch, channels, *spatial = shape_of(call.inputs[0])
    pixels, largest, p = math.prod(spatial), call.op == "GlobalMaxPool", call.attrs.get("p")
    tasks = batch * -(-channels // _CHANNELS_PER_TASK)

    def pool(x: Array) -> Array:
        elements = to_channels_last(x, dtype)
        if p is not None:
            elements = flat(np.abs(elements) ** p, dtype)
        y = np.full((batch, channels), -np.inf if largest else 0.0)
        context.parallel(_reduce_pixels, tasks, x.size // 2, elements.reshape(batch, pixels, channels), largest, y)
        if not largest:
            y = y / pixels if p is None else y ** (1 / p)
        return y.astype(stored).reshape(batch, channels, *(1 for _ in spatial))

    return pool
