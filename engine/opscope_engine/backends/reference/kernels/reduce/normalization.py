"""Normalisations, and the softmax family."""

import math

import numpy as np

from opscope_engine.backends.reference.overrides import Use, along, override, wide
from opscope_engine.tensors import Array


@override("Softmax", "LogSoftmax", "Hardmax")
def softmax(use: Use, x: Array) -> Array:
    if not x.size:
        return x
    x, axis = wide(x), use.attrs["axis"]
    if use.call.opset < 13:
        x, axis = x.reshape(math.prod(x.shape[:axis]), -1), 1
    is_largest = along(np.arange(x.shape[axis]), axis, x.ndim) == x.argmax(axis, keepdims=True)
    if use.call.op == "Hardmax":
        return is_largest.reshape(use.shape)
    shifted = x - x.max(axis, keepdims=True)
    powers = np.exp(shifted)
    if use.call.op == "Softmax":
        return (powers / powers.sum(axis, keepdims=True)).reshape(use.shape)
    # The largest term is 1, and is kept out of the sum so that it does not swallow tiny ones.
    return (shifted - np.log1p((powers - is_largest).sum(axis, keepdims=True))).reshape(use.shape)


@override("BatchNormalization")
def batch_normalization(use: Use, x: Array, *parameters: Array) -> list[Array]:
    """Before opset 14 a node trains if it has further outputs. The last two are then as ONNX Runtime gives them."""
    x, shape = wide(x), parameters[0].shape
    scale, bias, mean, variance = (wide(p).reshape(shape + (1,) * (x.ndim - 1 - len(shape))) for p in parameters)
    running = []
    if use.attrs.get("training_mode") or any(use.call.wanted[1:]):
        axes, momentum = (0, *range(1 + len(shape), x.ndim)), use.attrs["momentum"]
        seen = x.mean(axes).reshape(mean.shape), x.var(axes).reshape(mean.shape)
        running = [old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), seen, strict=True)]
        mean, variance = seen
    inverse = 1 / np.sqrt(variance + use.attrs["epsilon"])
    return [(x - mean) * (scale * inverse) + bias, *(each.reshape(shape) for each in (*running, mean, inverse))]


def _standardized(use: Use, x: Array, first_axis: int) -> list[Array]:
    """The result, the mean, and the inverse of the standard deviation."""
    x, axes = wide(x), tuple(range(first_axis % x.ndim, x.ndim))
    mean = x.mean(axes, keepdims=True)
    inverse = 1 / np.sqrt(np.square(x - mean).mean(axes, keepdims=True) + use.attrs["epsilon"])
    return [(x - mean) * inverse, mean, inverse]


@override("LayerNormalization")
def layer_normalization(use: Use, x: Array, scale: Array, bias: Array | None = None) -> list[Array]:
    y, mean, inverse = _standardized(use, x, use.attrs["axis"])
    return [y * wide(scale) + (0 if bias is None else wide(bias)), mean, inverse]


@override("RMSNormalization")
def rms_normalization(use: Use, x: Array, scale: Array) -> Array:
    x, axes = wide(x), tuple(range(use.attrs["axis"] % x.ndim, x.ndim))
    return x / np.sqrt(np.square(x).mean(axes, keepdims=True) + use.attrs["epsilon"]) * wide(scale)


@override("InstanceNormalization", "GroupNormalization")
def group_normalization(use: Use, x: Array, scale: Array, bias: Array) -> Array:
    if not x.size:
        return x
    y, _, _ = _standardized(use, x.reshape(len(x), use.attrs.get("num_groups", x.shape[1]), -1), 2)
    return (y.reshape(len(x), len(scale), -1) * wide(scale)[:, None] + wide(bias)[:, None]).reshape(x.shape)


@override("MeanVarianceNormalization")
def mean_variance_normalization(use: Use, x: Array) -> Array:
    if not x.size:
        return x
    x, axes = wide(x), use.attrs["axes"] or None
    return (x - x.mean(axes, keepdims=True)) / (x.std(axes, keepdims=True) + use.attrs.get("epsilon", 1e-9))


@override("LpNormalization")
def lp_normalization(use: Use, x: Array) -> Array:
    norm = np.linalg.norm(wide(x), use.attrs["p"], use.attrs["axis"], keepdims=True)
    return np.where(norm == 0, 0, wide(x) / norm)


@override("LRN")
def lrn(use: Use, x: Array) -> Array:
    x, size = wide(x), use.attrs["size"]
    sums = np.empty_like(x)
    for channel in range(x.shape[1]):
        sums[:, channel] = np.square(x[:, max(channel - (size - 1) // 2, 0) : channel + size // 2 + 1]).sum(1)
    return x / (use.attrs["bias"] + use.attrs["alpha"] / size * sums) ** use.attrs["beta"]
