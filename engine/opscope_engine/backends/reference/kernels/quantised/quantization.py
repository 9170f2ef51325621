"""Quantisation to whole bytes. `onnx.reference` has the narrower types, but lacks the older opsets."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, along, override
from opscope_engine.ops.rules.operands import operand
from opscope_engine.tensors import Array, DType


def centred(x: Array, zero: Array | None) -> Array:
    if zero is None:
        return x.astype(np.float64)
    return x.astype(np.float64) - (zero.reshape(()) if zero.size == 1 else zero).astype(np.float64)


def _saturated(x: Array, dtype: DType) -> Array:
    limits = np.iinfo(dtype)
    return np.fmin(np.fmax(x, limits.min), limits.max).astype(dtype)


def requantized(sums: Array, scale: Array, zero: Array) -> Array:
    """The product is rounded to float32 first, as in ONNX Runtime."""
    return _saturated(np.rint(sums.astype(np.float32) * scale.astype(np.float32)) + zero.item(), zero.dtype)


def _spread(use: Use, parameter: Array, x: Array) -> Array:
    if parameter.size == 1:
        return parameter.reshape(())
    axis = use.attrs["axis"]
    if block := use.attrs.get("block_size"):
        return parameter.take(np.arange(x.shape[axis]) // block, axis)
    return along(parameter, axis, x.ndim)


@override("QuantizeLinear", when=lambda use: use.dtype.kind in "iu" and not use.attrs.get("precision"))
def quantize_linear(use: Use, x: Array, scale: Array, zero: Array | None = None) -> Array:
    steps = np.rint(x.astype(np.float32) / _spread(use, scale, x).astype(np.float32))
    return _saturated(steps if zero is None else steps + _spread(use, zero, x), use.dtype)


@override("DequantizeLinear", when=lambda use: np.dtype(operand(use.call, 0).dtype).kind in "iu")
def dequantize_linear(use: Use, x: Array, scale: Array, zero: Array | None = None) -> Array:
    steps = centred(x, None if zero is None else _spread(use, zero, x))
    return steps.astype(np.float32) * _spread(use, scale, x).astype(np.float32)


@override("DynamicQuantizeLinear")
def dynamic_quantize_linear(use: Use, x: Array) -> list[Array]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.array(1 if low == high else (high - low) / np.float32(255), np.float32)
    zero = _saturated(np.rint(-low / scale), use.dtype)
    return [quantize_linear(use, x, scale, zero), scale, zero]
