"""Conv and ConvTranspose, of any rank. They work channels-last, and give their result as a view of that."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.channels_last import aligned_empty, channels_last_order, dtypes, grid
from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.kernels.conv import stencil, winograd
from opscope_engine.backends.cpu.kernels.conv.borders import border_classes
from opscope_engine.backends.cpu.kernels.conv.stencil_plan import transposed_reaches, window_reaches
from opscope_engine.backends.cpu.kernels.elementwise.mapping import operand_of
from opscope_engine.backends.cpu.kernels.matmul.epilogue import BARE, Epilogue, Result, Tail, plan_epilogue
from opscope_engine.backends.cpu.kernels.matmul.heads import Head, head_kernel, rounding, weighted
from opscope_engine.backends.cpu.kernels.matmul.product import Product, pack_weights, plan_product
from opscope_engine.backends.cpu.kernels.matmul.sweeps import RowClass
from opscope_engine.backends.cpu.kernels.movement.copying import plan_copy
from opscope_engine.backends.cpu.kernels.movement.padding import framed_pieces
from opscope_engine.backends.cpu.layouts import Ints, by_strides, dense_strides, memory_order
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.protocol import Kernel, named
from opscope_engine.memory import check_fits, check_room
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.windows import Window, transposed_window, window
from opscope_engine.tensors import Array, DType

_FEW_PLANES = 16
"""Up to this many channels, as a first layer has, are read where they lie however far apart that is."""


@dataclass(frozen=True)
class Convolution:
    """A convolution planned for one set of shapes. `pack_filters` takes an array, the dtype and the groups."""

    name: str
    pack_filters: Callable[[Array, DType, int], Array]
    run: Callable[..., Array]
    """From `x [N, C, ...]`, the packed filters and the epilogue's operands, to `[N, M, ...]`."""


def _pack_dense(w: Array, dtype: DType, groups: int) -> Array:
    """`[M, C / groups, ...]` as a matrix for each group, whose terms are taps by channels."""
    by_tap = np.moveaxis(w, 1, -1).reshape(groups, w.shape[0] // groups, math.prod(w.shape[1:]))
    return pack_weights(by_tap.swapaxes(1, 2), dtype)


def _pack_depthwise(w: Array, dtype: DType, groups: int) -> Array:
    """`[M, 1, ...]` as `[tap, M]`."""
    packed = aligned_empty((*w.shape[1:], len(w)), dtype)
    packed[...] = np.moveaxis(w, 0, -1)
    return packed


def _pack_transposed(w: Array, dtype: DType, groups: int) -> Array:
    """`[C, M / groups, ...]` as a matrix for each group, whose columns are taps by filters."""
    return pack_weights(np.moveaxis(w, 1, -1).reshape(groups, w.shape[0] // groups, math.prod(w.shape[1:])), dtype)


def _windows(
    dtype: DType, x_shape: Ints, strides: Ints, filters: int, groups: int, frame: Window, classes: Sequence[RowClass]
) -> Product:
    """A product whose rows are the windows, read in place from an input with these strides.

    Without `classes` the input must have been padded.
    """
    (image, plane, *steps), depth, item = strides, x_shape[1] // groups, dtype.itemsize
    windows = [np.arange(size) * (by * step) for size, by, step in zip(frame.output, frame.strides, steps, strict=True)]
    taps = [np.arange(size) * (by * step) for size, by, step in zip(frame.kernel, frame.dilations, steps, strict=True)]
    items = np.outer(np.arange(groups), [depth * plane, 1, filters // groups * item, filters // groups * item])
    sources, offsets = grid(np.arange(x_shape[0]) * image, *windows), grid(*taps, np.arange(depth) * plane)
    if classes:
        sources -= np.dot(frame.begin, steps)
    return Product(dtype, items, sources, offsets, filters // groups, filters * item, classes)


def _plan_dense(
    context: Context, dtype: DType, x_shape: Ints, filters: int, groups: int, frame: Window, epilogue: Epilogue
) -> Callable[..., Array]:
    padded = (*x_shape[:2], *(sum(span) for span in zip(frame.begin, x_shape[2:], frame.end, strict=True)))
    # Large strides or dilations give a small result from a padded input of any size.
    check_room(check_fits("padded input", padded, dtype, math.prod(x_shape) * dtype.itemsize))
    classes = border_classes(frame, x_shape, x_shape[1] // groups) if padded != x_shape else []
    padded, before = (x_shape, (0,) * len(frame.begin)) if classes else (padded, frame.begin)
    shape, order, item = (x_shape[0], filters, *frame.output), channels_last_order(len(x_shape)), dtype.itemsize
    allocate, zero = context.allocator(shape, dtype, dense_strides(shape, order, item)), np.zeros(1, dtype)

    @by_strides
    def plan(strides: Ints) -> Launch:
        readable = x_shape[1] <= _FEW_PLANES or abs(strides[1]) <= 2 * item
        if readable and padded == x_shape:
            return plan_product(context, _windows(dtype, x_shape, strides, filters, groups, frame, classes), epilogue)
        own = dense_strides(padded, memory_order(x_shape, strides) if readable else order, item)
        pad = plan_copy(context, framed_pieces(x_shape, strides, padded, own, (0, 0, *before)), item)
        multiply = plan_product(context, _windows(dtype, x_shape, own, filters, groups, frame, classes), epilogue)
        allocate_padded = context.allocator(padded, dtype, own)

        def pad_and_multiply(x: Array, *others: Array) -> None:
            framed = allocate_padded()
            pad(framed, x, zero)
            multiply(framed, *others)

        return pad_and_multiply

    return Head(dtype, allocate, plan)


def _plan_depthwise(
    context: Context, dtype: DType, x_shape: Ints, filters: int, frame: Window, epilogue: Epilogue
) -> Callable[..., Array]:
    shape, reaches = (x_shape[0], filters, *x_shape[2:]), window_reaches(frame, x_shape[2:])
    slide = stencil.bind_stencil(context, stencil.WEIGHTED_SUMS, dtype, shape, reaches, frame.kernel, epilogue)
    if filters == x_shape[1]:
        return slide
    return lambda x, *others: slide(x.repeat(filters // x_shape[1], axis=1), *others)


def plan_convolution(
    context: Context, dtype: DType, x_shape: Ints, w_shape: Ints, attrs: Mapping[str, Any], epilogue: Epilogue = BARE
) -> Convolution:
    frame, groups, filters = window(attrs, x_shape[2:], w_shape[2:]), attrs["group"], w_shape[0]
    # With many filters for each channel, a group fills a vector by itself.
    if groups == x_shape[1] >= 1 and filters < (8 * groups if groups > 1 else 2):
        run = _plan_depthwise(context, dtype, x_shape, filters, frame, epilogue)
        return Convolution("depthwise convolution", _pack_depthwise, run)
    name = "direct convolution" if math.prod(frame.kernel) > 1 else "pointwise convolution"
    return Convolution(name, _pack_dense, _plan_dense(context, dtype, x_shape, filters, groups, frame, epilogue))


def _plan_transposed(
    context: Context, dtype: DType, x_shape: Ints, w_shape: Ints, attrs: Mapping[str, Any], epilogue: Epilogue
) -> Convolution:
    """One product gives what each input pixel adds through each tap. Each output pixel then gathers its shares."""
    (batch, _, *spatial), groups = x_shape, attrs["group"]
    frame, taps = transposed_window(attrs, spatial, w_shape[2:]), math.prod(w_shape[2:])
    shares_shape = (batch, groups * taps * w_shape[1], *spatial)
    each_pixel = window({}, spatial, [1] * len(spatial))
    multiply = _plan_dense(context, dtype, x_shape, shares_shape[1], groups, each_pixel, BARE)
    reaches = transposed_reaches(frame, spatial)
    gather = stencil.bind_stencil(context, stencil.SHARES, dtype, shares_shape, reaches, frame.kernel, epilogue)

    def run(x: Array, w: Array, *operands: Array) -> Array:
        shares = multiply(x, w)
        if groups > 1:
            shares = shares.reshape(batch, groups, taps, w_shape[1], *spatial).swapaxes(1, 2).reshape(shares_shape)
        return gather(shares, stencil.NO_WEIGHTS, *operands)

    return Convolution("transposed convolution", _pack_transposed, run)


def convolution_result(output: Value, dtype: DType) -> Result:
    return Result(shape_of(output), dtype, channels_last_order(len(shape_of(output))))


def _bind_plain(call: Call, context: Context, epilogue: Epilogue) -> Kernel:
    x, w = call.inputs[:2]
    assert w is not None
    dtype = dtypes(x)[1]
    planner = plan_convolution if call.op == "Conv" else _plan_transposed
    plan = planner(context, dtype, shape_of(x), shape_of(w), call.attrs, epilogue)
    filters = context.prepared(w, plan.pack_filters, dtype, call.attrs["group"])
    return named(plan.name + epilogue.name, head_kernel(call, plan.run, filters, epilogue))


def _bind_winograd(call: Call, context: Context, epilogue: Epilogue, frame: Window, side: int) -> Kernel:
    x, w = call.inputs[:2]
    assert w is not None
    dtype = dtypes(x)[1]
    run = winograd.plan_winograd(context, dtype, shape_of(x), shape_of(w)[0], frame, side, epilogue)
    filters = context.prepared(w, winograd.pack_filters, dtype, side)
    plain = functools.cache(lambda: _bind_plain(call, context, epilogue))

    def convolve(*inputs: Array) -> Array:
        y = run(inputs[0], filters(inputs[1]), *epilogue.operands(inputs))
        # An infinity or a NaN would have spread to outputs that do not read it.
        return plain()(*inputs) if y is None else y

    return named(f"Winograd F({side}×{side}, 3×3){epilogue.name}", convolve)


@weighted("Conv", "ConvTranspose")
def bind_convolution(call: Call, outputs: tuple[Value, ...], context: Context, tail: Tail | None = None) -> Kernel:
    x_shape, w_shape, b = shape_of(call.inputs[0]), shape_of(call.inputs[1]), call.input(2)
    dtype = dtypes(call.inputs[0])[1]
    bias = operand_of(b, 2)
    epilogue = plan_epilogue(context, convolution_result(outputs[0], dtype), bias, tail or rounding(outputs[0]))
    if call.op == "Conv" and call.attrs["group"] == 1 and dtype == np.float32 and x_shape[0]:
        frame = window(call.attrs, x_shape[2:], w_shape[2:])
        if side := winograd.best_side(x_shape[1], w_shape[0], frame):
            return _bind_winograd(call, context, epilogue, frame, side)
    return _bind_plain(call, context, epilogue)
