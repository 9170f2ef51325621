"""Conv and ConvTranspose, of any rank. They work channels-last, and give their result as a view of that."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.backends.cpu import stencil
from opscope_engine.backends.cpu.channels_last import (
    aligned_empty,
    dtypes,
    element_strides,
    flat,
    grid,
    nothing,
    to_channels_first,
    to_channels_last,
)
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.product import pack_bias, pack_weights, plan_product
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.cpu.stencil_plan import plan_stencil, transposed_reaches, window_reaches
from opscope_engine.backends.protocol import Kernel
from opscope_engine.memory import check_fits, check_room
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.windows import Window, transposed_window, window
from opscope_engine.tensors import Array, DType


@dataclass(frozen=True)
class Convolution:
    """A convolution planned for one set of shapes. The two packers take an array, the dtype and the groups."""

    pack_filters: Callable[[Array, DType, int], Array]
    pack_bias: Callable[[Array, DType, int], Array]
    run: Callable[[Array, Array, Array | None], Array]
    """From `x [N, C, ...]`, the packed filters and the packed bias, to a C-ordered `[N, ..., M]`."""


def _pack_dense(w: Array, dtype: DType, groups: int) -> Array:
    """`[M, C / groups, ...]` as a matrix for each group, whose terms are taps by channels."""
    by_tap = np.moveaxis(w, 1, -1).reshape(groups, w.shape[0] // groups, math.prod(w.shape[1:]))
    return pack_weights(by_tap.swapaxes(1, 2), dtype)


def _pack_depthwise(w: Array, dtype: DType, groups: int) -> Array:
    """`[M, 1, ...]` as `[tap, M]`."""
    return flat(np.moveaxis(w, 0, -1).copy(), dtype)


def _pack_transposed(w: Array, dtype: DType, groups: int) -> Array:
    """`[C, M / groups, ...]` as a matrix for each group, whose columns are taps by filters."""
    return pack_weights(np.moveaxis(w, 1, -1).reshape(groups, w.shape[0] // groups, math.prod(w.shape[1:])), dtype)


def _plain_bias(bias: Array, dtype: DType, groups: int) -> Array:
    return flat(bias.copy(), dtype)


def _plan_dense(
    context: Context, dtype: DType, x_shape: tuple[int, ...], filters: int, groups: int, frame: Window
) -> Convolution:
    """A product whose rows are the windows, read in place from the padded input."""
    batch, channels, *spatial = x_shape
    padded = [sum(span) for span in zip(frame.begin, spatial, frame.end, strict=True)]
    # Large strides or dilations give a small result from a padded input of any size.
    unpadded = math.prod(x_shape) * dtype.itemsize
    check_room(check_fits("padded input", (batch, channels, *padded), dtype, unpadded))
    image, *steps, _ = element_strides([batch, *padded, channels])
    windows = [np.arange(size) * (by * step) for size, by, step in zip(frame.output, frame.strides, steps, strict=True)]
    taps = [np.arange(size) * (by * step) for size, by, step in zip(frame.kernel, frame.dilations, steps, strict=True)]
    product = plan_product(
        context,
        dtype,
        items=np.outer(np.arange(groups), [channels // groups, 1, filters // groups]),
        sources=grid(np.arange(batch) * image, *windows),
        offsets=grid(*taps, np.arange(channels // groups)),
        columns=filters // groups,
        row_step=filters,
    )
    shape = (batch, *frame.output, filters)

    def run(x: Array, w: Array, bias: Array | None) -> Array:
        y = aligned_empty(shape, dtype)
        product(to_channels_last(x, dtype, frame.begin, frame.end), w, bias, y)
        return y

    return Convolution(_pack_dense, pack_bias, run)


def _plan_depthwise(
    context: Context, dtype: DType, x_shape: tuple[int, ...], filters: int, frame: Window
) -> Convolution:
    batch, channels, *spatial = x_shape
    plan = plan_stencil(window_reaches(frame, spatial), spatial, frame.kernel, filters, filters)
    shape = (batch, *frame.output, filters)
    slide = stencil.bind_stencil(context, stencil.weighted_sums, dtype, plan, math.prod(spatial) * filters, shape)

    def run(x: Array, w: Array, bias: Array | None) -> Array:
        elements = to_channels_last(x, dtype)
        if filters != channels:
            elements = flat(np.repeat(elements, filters // channels), dtype)
        return slide(elements, w, nothing(dtype) if bias is None else bias)

    return Convolution(_pack_depthwise, _plain_bias, run)


def plan_convolution(
    context: Context, dtype: DType, x_shape: tuple[int, ...], w_shape: tuple[int, ...], attrs: Mapping[str, Any]
) -> Convolution:
    frame, groups, filters = window(attrs, x_shape[2:], w_shape[2:]), attrs["group"], w_shape[0]
    # With many filters for each channel, a group fills a vector by itself.
    if groups == x_shape[1] > 1 and filters < 8 * groups:
        return _plan_depthwise(context, dtype, x_shape, filters, frame)
    return _plan_dense(context, dtype, x_shape, filters, groups, frame)


def _plan_transposed(
    context: Context, dtype: DType, x_shape: tuple[int, ...], w_shape: tuple[int, ...], attrs: Mapping[str, Any]
) -> Convolution:
    """One product gives what each input pixel adds through each tap. Each output pixel then gathers its shares."""
    batch, channels, *spatial = x_shape
    frame, groups = transposed_window(attrs, tuple(spatial), w_shape[2:]), attrs["group"]
    pixels, taps, filters = math.prod(spatial), math.prod(frame.kernel), w_shape[1] * groups
    columns = taps * w_shape[1]
    product = plan_product(
        context,
        dtype,
        items=np.outer(np.arange(groups), [channels // groups, 1, columns]),
        sources=np.arange(batch * pixels) * channels,
        offsets=np.arange(channels // groups),
        columns=columns,
        row_step=groups * columns,
    )
    plan = plan_stencil(transposed_reaches(frame, spatial), spatial, frame.kernel, taps * filters, filters)
    shape = (batch, *frame.output, filters)
    gather = stencil.bind_stencil(context, stencil.sums, dtype, plan, pixels * taps * filters, shape)

    def run(x: Array, w: Array, bias: Array | None) -> Array:
        shares = aligned_empty((batch * pixels, groups, taps, w_shape[1]), dtype)
        product(to_channels_last(x, dtype), w, None, shares)
        return gather(flat(shares.swapaxes(1, 2), dtype), filters, nothing(dtype) if bias is None else bias)

    return Convolution(_pack_transposed, _plain_bias, run)


@kernel("Conv", "ConvTranspose")
def bind_convolution(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    x, w, b = call.input(0), call.input(1), call.input(2)
    assert w is not None
    stored, dtype = dtypes(x)
    planner = plan_convolution if call.op == "Conv" else _plan_transposed
    plan = planner(context, dtype, shape_of(x), shape_of(w), call.attrs)
    filters = context.prepared(w, plan.pack_filters, dtype, call.attrs["group"])
    bias = (lambda b: None) if b is None else context.prepared(b, plan.pack_bias, dtype, call.attrs["group"])

    def convolve(x: Array, w: Array, b: Any = None) -> Array:
        return to_channels_first(plan.run(x, filters(w), bias(b)).astype(stored, copy=False))

    return convolve
