"""Fixed-point convolutions and matrix products. float64 holds their sums exactly."""

import numpy as np

from opscope_engine.backends.reference.kernels.conv.taps import taps
from opscope_engine.backends.reference.overrides import Use, along, override
from opscope_engine.ops.windows import window
from opscope_engine.tensors import Array


def _centred(use: Use, x: Array, w: Array, filter_axis: int) -> tuple[Array, Array]:
    w_zero = along(np.asarray(use.attrs["w_zero"]), filter_axis, w.ndim)
    return x.astype(np.float64) - use.attrs["x_zero"], w.astype(np.float64) - w_zero


def _finished(use: Use, sums: Array, bias: Array | None) -> Array:
    total = (sums.astype(np.int64) + (0 if bias is None else bias)).astype(np.int32)
    return total if use.attrs["rescale"] is None else use.attrs["rescale"](total)


@override("FixedConv")
def conv(use: Use, x: Array, w: Array, bias: Array | None = None) -> Array:
    placed = window(use.attrs["window"], x.shape[1:3], w.shape[1:3])
    x, w = _centred(use, x, w, 0)
    groups, per_group = x.shape[3] // w.shape[3], w.shape[3]
    # [groups, channels, filters, taps...]
    grouped = w.reshape(groups, -1, *w.shape[1:]).transpose(0, 4, 1, 2, 3)
    sums = np.zeros(use.shape)
    for tap, outputs, inputs in taps(placed, placed.output, x.shape[1:3]):
        pixels = x[*inputs, :]
        by_group = pixels.reshape(-1, groups, per_group).swapaxes(0, 1)
        mixed = by_group * grouped[tap] if per_group == 1 else by_group @ np.ascontiguousarray(grouped[tap])
        sums[*outputs, :] += mixed.swapaxes(0, 1).reshape(*pixels.shape[:3], len(w))
    return _finished(use, sums, bias)


@override("FixedMatMul")
def matmul(use: Use, x: Array, w: Array, bias: Array | None = None) -> Array:
    x, w = _centred(use, x, w, -2)
    return _finished(use, x @ w.swapaxes(-1, -2), bias)
