"""Pools."""

import math

import numpy as np

from opscope_engine.backends.reference.kernels.conv.taps import taps
from opscope_engine.backends.reference.overrides import Use, along, override, wide
from opscope_engine.ops.windows import window
from opscope_engine.tensors import Array


@override("MaxPool")
def max_pool(use: Use, x: Array) -> list[Array]:
    sizes = x.shape[2:]
    placed = window(use.attrs, sizes, use.attrs["kernel_shape"])
    y = np.full(use.shape, np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf, x.dtype)
    for _, outputs, inputs in taps(placed, placed.output, sizes):
        y[outputs] = np.maximum(y[outputs], x[inputs])
    if not any(use.call.wanted[1:]):
        return [y]
    plane = np.arange(math.prod(sizes)).reshape(sizes, order="F" if use.attrs["storage_order"] else "C")
    places = np.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *[1] * len(sizes)) * plane.size + plane
    indices = np.full(use.shape, -1)
    for _, outputs, inputs in taps(placed, placed.output, sizes):
        seen = x[inputs]
        first = (indices[outputs] < 0) & ((seen == y[outputs]) | np.isnan(seen))
        np.copyto(indices[outputs], places[inputs], where=first)
    return [y, indices]


def _window_sums(use: Use, x: Array) -> Array:
    placed, y = window(use.attrs, x.shape[2:], use.attrs["kernel_shape"]), np.zeros(use.shape)
    for _, outputs, inputs in taps(placed, placed.output, x.shape[2:]):
        y[outputs] += x[inputs]
    return y


@override("AveragePool")
def average_pool(use: Use, x: Array) -> Array:
    placed, y = window(use.attrs, x.shape[2:], use.attrs["kernel_shape"]), _window_sums(use, wide(x))
    for axis, size in enumerate(x.shape[2:]):
        starts = np.arange(placed.output[axis]) * placed.strides[axis] - placed.begin[axis]
        # What ceil_mode adds past the padding never counts.
        bounds = (-placed.begin[axis], size + placed.end[axis]) if use.attrs["count_include_pad"] else (0, size)
        first, stop = (np.clip(-((starts - at) // placed.dilations[axis]), 0, placed.kernel[axis]) for at in bounds)
        y /= along(stop - first, axis + 2, y.ndim)
    return y


@override("LpPool")
def lp_pool(use: Use, x: Array) -> Array:
    return _window_sums(use, np.abs(wide(x)) ** use.attrs["p"]) ** (1 / use.attrs["p"])


@override("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(use: Use, x: Array) -> Array:
    x, axes = wide(x), tuple(range(2, x.ndim))
    if use.call.op == "GlobalLpPool":
        return (np.abs(x) ** use.attrs["p"]).sum(axes, keepdims=True) ** (1 / use.attrs["p"])
    return x.max(axes, keepdims=True) if use.call.op == "GlobalMaxPool" else x.mean(axes, keepdims=True)
