"""Convolutions, as one matrix product for each tap of the kernel."""

import math

import numpy as np

from opscope_engine.backends.reference.kernels.conv.taps import taps
from opscope_engine.backends.reference.kernels.quantised.quantization import centred, requantized
from opscope_engine.backends.reference.overrides import Use, along, override, wide
from opscope_engine.ops.windows import transposed_window, window
from opscope_engine.tensors import Array


def _mix(weights: Array, pixels: Array) -> Array:
    """`[groups, out, in]` applied to `[N, groups × in, ...]` gives `[N, groups × out, ...]`."""
    groups, outputs, inputs = weights.shape
    batch, _, *sizes = pixels.shape
    columns = pixels.reshape(batch, groups, inputs, math.prod(sizes))
    mixed = weights * columns if inputs == 1 else np.ascontiguousarray(weights) @ np.ascontiguousarray(columns)
    return mixed.reshape(batch, groups * outputs, *sizes)


@override("Conv")
def conv(use: Use, x: Array, weight: Array, bias: Array | None = None) -> Array:
    x, placed = wide(x), window(use.attrs, x.shape[2:], weight.shape[2:])
    grouped = wide(weight).reshape(use.attrs["group"], -1, *weight.shape[1:])
    y = np.zeros(use.shape)
    for tap, outputs, inputs in taps(placed, placed.output, x.shape[2:]):
        y[outputs] += _mix(grouped[tap], x[inputs])
    return y if bias is None else y + along(wide(bias), 1, y.ndim)


@override("ConvTranspose")
def conv_transpose(use: Use, x: Array, weight: Array, bias: Array | None = None) -> Array:
    x, placed = wide(x), transposed_window(use.attrs, x.shape[2:], weight.shape[2:])
    grouped = wide(weight).reshape(use.attrs["group"], -1, *weight.shape[1:]).swapaxes(1, 2)
    y = np.zeros(use.shape)
    for tap, inputs, outputs in taps(placed, x.shape[2:], placed.output):
        y[outputs] += _mix(grouped[tap], x[inputs])
    return y if bias is None else y + along(wide(bias), 1, y.ndim)


@override("ConvInteger")
def conv_integer(use: Use, x: Array, weight: Array, x_zero: Array | None = None, w_zero: Array | None = None) -> Array:
    # float64 holds these sums exactly.
    weight = centred(weight, None if w_zero is None else along(w_zero, 0, weight.ndim))
    return conv(use, centred(x, x_zero), weight).astype(np.int64)


@override("QLinearConv")
def qlinear_conv(use: Use, *inputs: Array) -> Array:
    x, x_scale, x_zero, weight, w_scale, w_zero, y_scale, y_zero, bias, *_ = *inputs, None
    sums = conv_integer(use, x, weight, x_zero, w_zero)
    if bias is not None:
        sums += along(bias, 1, sums.ndim)
    return requantized(sums, along(x_scale * w_scale / y_scale, 1, sums.ndim), y_zero)


@override("Col2Im")
def col2im(use: Use, x: Array, image_shape: Array, block_shape: Array) -> Array:
    placed, y = window(use.attrs, use.shape[2:], block_shape.ravel().tolist()), np.zeros(use.shape, wide(x).dtype)
    by_block = np.moveaxis(wide(x).reshape(*use.shape[:2], math.prod(placed.kernel), x.shape[2]), 2, 3)
    by_block = by_block.reshape(*use.shape[:2], *placed.output, *placed.kernel)
    for tap, blocks, pixels in taps(placed, placed.output, use.shape[2:]):
        y[pixels] += by_block[tap][blocks]
    return y
