"""A window that slides over each channel by itself, along up to three axes."""

import math
from collections.abc import Sequence

import numpy as np
from numba import cuda

from opscope_engine.backends.cuda.jit.dialect import INFINITY, ZERO, add, multiply_add, split
from opscope_engine.backends.cuda.jit.signatures import Floats, Ints, device_kernel
from opscope_engine.backends.cuda.kernels.elementwise.formulas import maximum
from opscope_engine.backends.cuda.kernels.matmul.epilogue import Program, Step, finish, plan_program
from opscope_engine.backends.cuda.kernels.movement.rearranging import dense_strides
from opscope_engine.backends.cuda.launching import launched, one_each, prepare
from opscope_engine.backends.cuda.memory import Fetch, Shape, fixed, table
from opscope_engine.ops.windows import Window
from opscope_engine.tensors import Array

MOST_AXES = 3
WEIGHTED_SUM, SUM, HIGHEST = range(3)
OUTSIDE = -1

_LOWEST = np.finfo(np.float32).min


@device_kernel
def stencil(
    y: Floats,
    x: Floats,
    weights: Floats,
    reaches: Ints,
    program: Program,
    count: int,
    how: int,
    channels: int,
    copies: int,
    plane_size: int,
    depth: int,
    height: int,
    width: int,
    layers: int,
    lines: int,
    taps: int,
) -> None:
    """`y[plane, d, h, w]` from `x[plane // copies]`, with `weights[channel, layer, line, tap]` if `how` needs them.

    `reaches` holds, for each axis in turn, `[position, tap]` offsets into a plane, or `OUTSIDE`.
    """
    index = cuda.grid(1)
    if index >= count:
        return
    rest, w = split(index, width)
    rest, h = split(rest, height)
    plane, d = split(rest, depth)
    start = split(plane, copies)[0] * plane_size
    own_weights = split(plane, channels)[1] * layers * lines * taps
    own_lines, own_taps = depth * layers + h * lines, depth * layers + height * lines + w * taps
    value, is_empty = -INFINITY if how == HIGHEST else ZERO, True
    for layer in range(layers):
        layer_offset = reaches[d * layers + layer]
        for line in range(lines):
            line_offset = reaches[own_lines + line]
            if layer_offset == OUTSIDE or line_offset == OUTSIDE:
                continue
            for tap in range(taps):
                offset = reaches[own_taps + tap]
                if offset == OUTSIDE:
                    continue
                element, is_empty = x[start + layer_offset + line_offset + offset], False
                if how == WEIGHTED_SUM:
                    value = multiply_add(element, weights[own_weights + (layer * lines + line) * taps + tap], value)
                elif how == SUM:
                    value = add(value, element)
                else:
                    value = maximum(value, element)
    y[index] = finish(program, index, _LOWEST if is_empty and how == HIGHEST else value)


def tap_positions(frame: Window, axis: int) -> Array:
    """`[output, tap]` positions along an axis of the input. Those in the padding lie outside it."""
    outputs, taps = np.arange(frame.output[axis]), np.arange(frame.kernel[axis])
    return outputs[:, None] * frame.strides[axis] + taps * frame.dilations[axis] - frame.begin[axis]


def window_reaches(frame: Window, sizes: Shape) -> list[Array]:
    reaches = []
    for axis, (size, stride) in enumerate(zip(sizes, dense_strides(sizes), strict=True)):
        positions = tap_positions(frame, axis)
        reaches.append(np.where((positions >= 0) & (positions < size), positions * stride, OUTSIDE))
    return reaches


def slid(
    x: Fetch,
    how: int,
    reaches: Sequence[Array],
    plane_size: int,
    steps: Sequence[Step],
    shape: Shape,
    weights: Fetch | None = None,
    copies: int = 1,
) -> Fetch:
    """The result has `shape`. Each plane of `x` gives `copies` of its planes."""
    reaches = [np.zeros((1, 1), np.int64)] * (MOST_AXES - len(reaches)) + list(reaches)
    lengths, taps = zip(*(reach.shape for reach in reaches), strict=True)
    offsets, program, count = table(*reaches), plan_program(steps, shape), math.prod(shape)
    launch = prepare(stencil, one_each(count), count, how, shape[1], copies, plane_size, *lengths, *taps)
    # A kernel without weights never reads them, so any tensor can stand in.
    return launched(launch, [x, weights or fixed(offsets), fixed(offsets)], shape, rest=program)
