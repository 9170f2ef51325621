"""Pools of any rank, over windows or over the whole image. A maximum is NaN if anything in its window is."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import (
    channels_last_order,
    channels_last_view,
    element_strides,
    grid,
    to_channels_first,
)
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import ahead, elements, read, stack_space, words
from opscope_engine.backends.cpu.jit.scalars import like
from opscope_engine.backends.cpu.kernels.conv import stencil
from opscope_engine.backends.cpu.kernels.conv.stencil_plan import Reach, window_reaches
from opscope_engine.backends.cpu.kernels.elementwise.formulas import maximum
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply
from opscope_engine.backends.cpu.kernels.movement.copying import copy_into, relayer
from opscope_engine.backends.cpu.layouts import Ints, along, sealed
from opscope_engine.backends.cpu.operands import FLOAT64, dtype_of, numeric, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.protocol import Kernel, named, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.windows import Window, window
from opscope_engine.tensors import Array, DType

_CHANNELS_PER_TASK = 1024
_PIXELS_PER_SUM = 4
_FEW_CHANNELS = 3
_SEPARATE_FROM = 5
"""A maximum over a window of at least this size along each axis is quicker one axis at a time."""


def _frame(call: Call) -> Window:
    return window(call.attrs, shape_of(call.inputs[0])[2:], call.attrs["kernel_shape"])


def _slider(call: Call, context: Context, how: int, dtype: DType) -> Callable[[Array, Array], Array]:
    shape, frame = shape_of(call.inputs[0]), _frame(call)
    return stencil.bind_stencil(context, how, dtype, shape, window_reaches(frame, shape[2:]), frame.kernel)


@jit
def _find_maxima(start: int, stop: int, reaches: Array, steps: Array, x: Array, y: Array, found: Array) -> None:
    """The first input pixel of each window that holds its maximum `y`. Arrays are `[image, pixel, channel]`.

    `reaches [pixel, axis]` is how many taps fall inside, and last the first tap's pixel. `steps` lead to the next tap.
    """
    for task in range(start, stop):
        image, target = divmod(task, len(reaches))
        # Backwards, so that the first of equals is written last.
        for tap in range(np.prod(reaches[target, :-1]) - 1, -1, -1):
            pixel, rest = reaches[target, -1], tap
            for axis in range(len(steps) - 1, -1, -1):
                rest, position = divmod(rest, reaches[target, axis])
                pixel += position * steps[axis]
            for channel in range(x.shape[2]):
                value = x[image, pixel, channel]
                if value == y[image, target, channel] or value != value:
                    found[image, target, channel] = pixel


def _indices(call: Call, context: Context, x: Array, y: Array) -> Array:
    """MaxPool's second output: positions in the flat `[N, C, ...]`, or -1 for a window of padding."""
    batch, channels, *spatial = x.shape
    pixels, reaches = math.prod(spatial), window_reaches(_frame(call), spatial)
    found = np.full((batch, math.prod(y.shape[2:]), channels), -1, np.int64)
    if found.size:
        pairs = list(zip(reaches, element_strides(spatial), strict=True))
        counts = [count.ravel() for count in np.meshgrid(*(reach.count for reach in reaches), indexing="ij")]
        table = np.stack([*counts, grid(*(reach.source * step for reach, step in pairs))], axis=1)
        steps = np.array([reach.source_step * step for reach, step in pairs])
        arrays = [sealed(channels_last_view(array), y.dtype).reshape(batch, -1, channels) for array in (x, y)]
        work = found.size * math.prod(call.attrs["kernel_shape"])
        context.parallel(_find_maxima, batch * len(table), work, table, steps, *arrays, found)
        column_major = call.attrs.get("storage_order", 0)
        place = np.arange(pixels).reshape(spatial[::-1]).T.ravel()[found] if column_major else found
        found = np.where(found < 0, -1, place + np.arange(batch * channels).reshape(batch, 1, channels) * pixels)
    return to_channels_first(found.reshape(batch, *y.shape[2:], channels))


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


def _maximum_passes(context: Context, dtype: DType, shape: Ints, frame: Window) -> list[Callable[..., Array]]:
    reaches = window_reaches(frame, shape[2:])
    if min(frame.kernel) < _SEPARATE_FROM or not all(reach.count.all() for reach in reaches):
        return [stencil.bind_stencil(context, stencil.MAXIMA, dtype, shape, reaches, frame.kernel)]
    passes = []
    for axis in reversed(range(len(reaches))):
        own = [Reach(np.zeros(size, np.int64), np.ones(size, np.int64), np.arange(size), 1, 1) for size in shape[2:]]
        own[axis] = reaches[axis]
        passes.append(stencil.bind_stencil(context, stencil.MAXIMA, dtype, shape, own, frame.kernel))
        shape = (*shape[: axis + 2], frame.output[axis], *shape[axis + 3 :])
    return passes


@numeric("MaxPool")
def bind_max_pool(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype, shape, frame = dtype_of(call.inputs[0]), shape_of(call.inputs[0]), _frame(call)
    pads_little = all(
        taps * dilation <= size for taps, dilation, size in zip(frame.kernel, frame.dilations, shape[2:], strict=True)
    )
    if shape[1] <= _FEW_CHANNELS and pads_little and dtype == np.float32 and len(call.wanted) == 1:
        return named("max pool by rows", functools.partial(_maxima_axis_by_axis, context, frame))
    if dtype.kind in "iu":
        lowest = np.full(2, np.iinfo(dtype).min, dtype)
    else:
        lowest = np.array([-np.inf, np.finfo(dtype).min], dtype)
    passes = _maximum_passes(context, dtype, shape, frame)

    def pool(x: Array) -> Array | tuple[Array, Array | None]:
        y = x
        for slide in passes:
            y = slide(y, lowest)
        if len(call.wanted) == 1:
            return y
        return y, _indices(call, context, x, y) if call.wanted[1] else None

    return named("max pool", traceable(pool) if len(call.wanted) == 1 else pool)


def _window_sizes(frame: Window, spatial: tuple[int, ...], with_padding: bool) -> Array:
    """What each average is divided by. The overhang that `ceil_mode` allows never counts."""
    if with_padding:
        spatial = tuple(sum(span) for span in zip(frame.begin, spatial, frame.end, strict=True))
        frame = dataclasses.replace(frame, begin=(0,) * len(spatial))
    counts = functools.reduce(np.multiply.outer, [reach.count for reach in window_reaches(frame, spatial)])
    return np.maximum(counts, 1)


@numeric("AveragePool")
def bind_average_pool(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype = dtype_of(call.inputs[0])
    slide, with_padding = _slider(call, context, stencil.SUMS, dtype), call.attrs.get("count_include_pad", 0)
    counts = _window_sizes(_frame(call), shape_of(call.inputs[0])[2:], with_padding).astype(dtype)
    if (counts == counts.flat[0]).all():
        counts = np.array(counts.flat[0])

    def pool(x: Array) -> Array:
        return apply(context, operator.truediv, dtype, slide(x, stencil.NO_WEIGHTS), counts)

    return named("average pool", traceable(pool))


@numeric("LpPool")
def bind_lp_pool(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype = dtype_of(call.inputs[0])
    slide, p = _slider(call, context, stencil.SUMS, dtype), call.attrs["p"]

    def pool(x: Array) -> Array:
        y = slide(np.abs(x, dtype=dtype) ** p, stencil.NO_WEIGHTS)
        return y ** (1 / p)

    return pool


class _Images(NamedTuple):
    pixels: int
    channels: int
    block: int
    largest: int
    divisor: int


@jit
def _reduce_pixels(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    """The maximum of `x [image, pixel, channel]`, or its sum over a divisor. Sums of a few pixels add up in float64."""
    plan, x, y = read(_Images, record, 0), elements(dtype, words(arrays)[0]), elements(dtype, words(arrays)[1])
    totals, channels = elements(FLOAT64, stack_space(record, _CHANNELS_PER_TASK)), plan.channels
    blocks = (channels - 1) // plan.block + 1
    grouped = 0 if plan.largest else plan.pixels - plan.pixels % _PIXELS_PER_SUM
    for task in range(start, stop):
        image, first = task // blocks, task % blocks * plan.block
        count = min(plan.block, channels - first)
        for i in range(count):
            totals[i] = -np.inf if plan.largest else 0.0
        for pixel in range(0, grouped, _PIXELS_PER_SUM):
            row = ahead(x, (image * plan.pixels + pixel) * channels + first)
            for i in range(count):
                totals[i] += (row[i] + row[channels + i]) + (row[2 * channels + i] + row[3 * channels + i])
        for pixel in range(grouped, plan.pixels):
            row = ahead(x, (image * plan.pixels + pixel) * channels + first)
            for i in range(count):
                totals[i] = maximum(totals[i], like(totals[i], row[i])) if plan.largest else totals[i] + row[i]
        for i in range(count):
            y[image * channels + first + i] = totals[i] / plan.divisor


@numeric("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def bind_global_pool(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    dtype, shape, p = dtype_of(call.inputs[0]), shape_of(call.inputs[0]), call.attrs.get("p")
    pixels, cycles = math.prod(shape[2:]), math.prod(shape) // 4
    block = min(max(-(-shape[1] // (32 * context.workers(cycles))), 1) * 32, _CHANNELS_PER_TASK)
    plan = _Images(pixels, shape[1], block, call.op == "GlobalMaxPool", pixels if call.op == "GlobalAveragePool" else 1)
    launch = context.job(job_entry(_reduce_pixels, dtype), shape[0] * -(-shape[1] // block), cycles, plan)
    relay = relayer(context, shape, dtype, channels_last_order(len(shape)))
    allocate = context.allocator(shape_of(outputs[0]), dtype)

    def pool(x: Array) -> Array:
        y = allocate()
        launch(relay(x if p is None else np.abs(x, dtype=dtype) ** p), y)
        return y if p is None else y ** (1 / p)

    return named("global pool", traceable(pool))
