"""Conv and ConvTranspose. A product reads the windows in place, and the weights as the file has them."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.backends.cpu.channels_last import grid
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cuda.kernels.conv.stencil import (
    MOST_AXES,
    OUTSIDE,
    SUM,
    WEIGHTED_SUM,
    slid,
    tap_positions,
    window_reaches,
)
from opscope_engine.backends.cuda.kernels.elementwise.formulas import ADD
from opscope_engine.backends.cuda.kernels.matmul.epilogue import Step, operand_of
from opscope_engine.backends.cuda.kernels.matmul.product import MASK_BITS, Product, multiplied
from opscope_engine.backends.cuda.kernels.movement.movement import padded
from opscope_engine.backends.cuda.kernels.movement.rearranging import dense_strides
from opscope_engine.backends.cuda.memory import FLOAT32, Fetch, Shape, fixed, on_device
from opscope_engine.backends.cuda.registry import head, input_of, rank_of
from opscope_engine.ops.call import Call
from opscope_engine.ops.windows import Window, transposed_window, window
from opscope_engine.tensors import Array

_FILTERS_FOR_A_TILE = 8
"""With this many filters for each channel, a depthwise convolution is better off as a product."""


def _with_bias(call: Call, shape: Shape, tail: Sequence[Step]) -> list[Step]:
    bias, by_filter = call.input(2), (shape[1], *[1] * (len(shape) - 2))
    return [Step(ADD, operand_of(bias, 2, by_filter)), *tail] if bias else list(tail)


def _padding_masks(frame: Window, sizes: Shape, channels: int) -> tuple[Array, Array]:
    """Each tap of each axis has a bit. A term has those of its taps, and a pixel those that fall in the padding."""
    of_terms, of_pixels, used = [np.zeros(channels, np.int64)], [], 0
    for axis, size in enumerate(sizes):
        positions, bits = tap_positions(frame, axis), 1 << (used + np.arange(frame.kernel[axis]))
        of_terms.append(bits)
        of_pixels.append(((positions < 0) | (positions >= size)) @ bits)
        used += len(bits)
    return grid(*of_terms), grid(*of_pixels)


def _windows_product(x_shape: Shape, filters: int, groups: int, frame: Window) -> Product:
    """An item is an image and a group, a row a filter, a term a channel and a tap, and a column a pixel."""
    batch, channels, sizes = x_shape[0], x_shape[1] // groups, x_shape[2:]
    pixels, terms, rows = math.prod(sizes), channels * math.prod(frame.kernel), filters // groups
    axes = list(enumerate(dense_strides(sizes)))
    taps = [np.arange(frame.kernel[axis]) * (frame.dilations[axis] * stride) for axis, stride in axes]
    corners = [(np.arange(frame.output[at]) * frame.strides[at] - frame.begin[at]) * stride for at, stride in axes]
    term_masks, column_masks = _padding_masks(frame, sizes, channels) if any(frame.begin + frame.end) else (0, 0)
    return Product(
        a_starts=np.tile(np.arange(groups) * (rows * terms), batch),
        b_starts=np.arange(batch * groups) * (channels * pixels),
        rows=rows,
        row_stride=terms,
        term_stride=1,
        term_offsets=grid(np.arange(channels) * pixels, *taps),
        column_offsets=grid(*corners),
        term_masks=term_masks,
        column_masks=column_masks,
    )


def _is_depthwise(call: Call) -> bool:
    weights, groups = call.inputs[1], call.attrs["group"]
    if weights is None or weights.shape is None or not isinstance(filters := weights.shape[0], int):
        return False
    return groups > 1 and weights.shape[1] == 1 and filters < _FILTERS_FOR_A_TILE * groups and _has_few_axes(call)


def _has_few_axes(call: Call) -> bool:
    return rank_of(call) <= 2 + MOST_AXES


@head("stencil", "Conv", when=_is_depthwise)
def bind_depthwise(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    x_shape = shape_of(call.inputs[0])
    sizes, steps = x_shape[2:], _with_bias(call, shape, tail)
    reaches = window_reaches(window(call.attrs, sizes, shape_of(call.inputs[1])[2:]), sizes)
    x, weights, copies = input_of(call, 0), input_of(call, 1), shape[1] // x_shape[1]
    return slid(x, WEIGHTED_SUM, reaches, math.prod(sizes), steps, shape, weights, copies)


@head("tiled_product", "Conv")
def bind_convolution(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    x, x_shape = input_of(call, 0), shape_of(call.inputs[0])
    frame = window(call.attrs, x_shape[2:], shape_of(call.inputs[1])[2:])
    if sum(frame.kernel) > MASK_BITS and any(frame.begin + frame.end):
        # There are more taps than a mask has bits.
        widths, none = [(0, 0), (0, 0), *zip(frame.begin, frame.end, strict=True)], (0,) * len(frame.begin)
        x = padded(x, x_shape, widths, FLOAT32, fixed(on_device(np.zeros((), FLOAT32))))
        x_shape = tuple(size + sum(width) for size, width in zip(x_shape, widths, strict=True))
        frame = dataclasses.replace(frame, begin=none, end=none)
    product = _windows_product(x_shape, shape[1], call.attrs["group"], frame)
    return multiplied(input_of(call, 1), x, product, _with_bias(call, shape, tail), shape)


def _share_reaches(frame: Window, sizes: Shape) -> list[Array]:
    """Where, in a plane `[taps..., sizes...]`, each output finds what an input added to it through each tap."""
    strides, reaches = dense_strides(frame.kernel + sizes), []
    for axis, size in enumerate(sizes):
        outputs, taps = np.arange(frame.output[axis]), np.arange(frame.kernel[axis])
        sources, rest = divmod(outputs[:, None] + frame.begin[axis] - taps * frame.dilations[axis], frame.strides[axis])
        offsets = taps * strides[axis] + sources * strides[len(sizes) + axis]
        reaches.append(np.where((rest == 0) & (sources >= 0) & (sources < size), offsets, OUTSIDE))
    return reaches


@head("tiled_product, stencil", "ConvTranspose", when=_has_few_axes)
def bind_transposed(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    """A product gives what each input pixel adds through each tap. Each output pixel then gathers its shares."""
    x_shape, w_shape, groups = shape_of(call.inputs[0]), shape_of(call.inputs[1]), call.attrs["group"]
    batch, terms, sizes = x_shape[0], x_shape[1] // groups, x_shape[2:]
    rows, pixels, frame = math.prod(w_shape[1:]), math.prod(sizes), transposed_window(call.attrs, sizes, w_shape[2:])
    product = Product(
        a_starts=np.tile(np.arange(groups) * (terms * rows), batch),
        b_starts=np.arange(batch * groups) * (terms * pixels),
        rows=rows,
        row_stride=1,
        term_stride=rows,
        term_offsets=np.arange(terms) * pixels,
        column_offsets=np.arange(pixels),
    )
    shares = multiplied(input_of(call, 1), input_of(call, 0), product, (), (batch, groups * rows, pixels))
    plane_size = math.prod(frame.kernel) * pixels
    return slid(shares, SUM, _share_reaches(frame, sizes), plane_size, _with_bias(call, shape, tail), shape)
