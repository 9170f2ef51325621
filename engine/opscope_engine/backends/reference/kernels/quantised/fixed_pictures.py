"""Fixed-point pooling and resizing."""

import numpy as np

from opscope_engine.backends.reference.kernels.conv.taps import taps
from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.ops.fixed.arithmetic import halved
from opscope_engine.ops.fixed.bilinear import neighbours
from opscope_engine.ops.windows import window
from opscope_engine.tensors import Array


@override("FixedPool")
def pool(use: Use, x: Array) -> Array:
    placed, (low, high) = window(use.attrs["window"], x.shape[1:3], use.attrs["kernel"]), use.attrs["limits"]
    start, combine = (0, np.add) if use.attrs["mean"] else (low, np.maximum)
    y, counts = np.full(use.shape, start, np.int64), np.zeros((*placed.output, 1), np.int64)
    for _, outputs, inputs in taps(placed, placed.output, x.shape[1:3]):
        y[*outputs, :] = combine(y[*outputs, :], x[*inputs, :])
        counts[*outputs, :] += 1
    if use.attrs["mean"]:
        y = np.sign(y) * ((abs(y) + counts // 2) // counts)
    return y.clip(low, high)


@override("FixedBilinear")
def bilinear(use: Use, x: Array) -> Array:
    rows, down = neighbours(use.attrs, x.dtype, x.shape[1], use.shape[1])
    columns, across = neighbours(use.attrs, x.dtype, x.shape[2], use.shape[2])
    y = np.zeros(use.shape, down.dtype)
    for column, row in np.ndindex(2, 2):
        y += x[:, rows[:, row]][:, :, columns[:, column]] * down[:, row, None, None] * across[:, column, None]
    return y + np.float32(0.5) if x.dtype == np.uint8 else halved(y, 20)
