"""RoiAlign. It works channels-last, so that each sample reads four contiguous runs."""

import math

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import pointer_to
from opscope_engine.backends.cpu.jit.scalars import like, scalar
from opscope_engine.backends.cpu.kernels.elementwise.formulas import maximum
from opscope_engine.backends.cpu.kernels.movement.copying import contiguous
from opscope_engine.backends.cpu.kernels.movement.indices import check_range
from opscope_engine.backends.cpu.layouts import sealed
from opscope_engine.backends.cpu.operands import dtype_of, numeric, shape_of
from opscope_engine.backends.protocol import Kernel
from opscope_engine.backends.regions import bins_of
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


@scalar
def _neighbours(position: float, size: int) -> tuple[int, int, float, float]:
    """The two pixels round a position, and their weights: none, if it is more than a pixel outside."""
    zero, one = like(position, 0), like(position, 1)
    if not -1 <= position <= size:
        return 0, 0, zero, zero
    position = min(max(position, zero), like(position, size - 1))
    low = int(position)
    share = position - like(position, low)
    return min(low, size - 1), min(low + 1, size - 1), one - share, share


@jit
def _pool(start: int, stop: int, x: Array, images: Array, boxes: Array, samples: Array, peak: bool, out: Array) -> None:
    """`x` is NHWC, and `out`, which begins as zeros, is `[rois, rows, columns, channels]`.

    For each roi `boxes` holds its origin and its bins' size, and `samples` the samples along a bin, x before y.
    """
    _, height, width, channels = x.shape
    _, rows, columns, _ = out.shape
    for task in range(start, stop):
        roi, row, column = task // (rows * columns), task // columns % rows, task % columns
        left, top, bin_width, bin_height = boxes[roi, 0], boxes[roi, 1], boxes[roi, 2], boxes[roi, 3]
        across, down = samples[roi, 0], samples[roi, 1]
        target, image = pointer_to(out, task * channels), images[roi] * height
        for sample in range(across * down):
            at_y = top + like(top, row) * bin_height + like(top, sample // across + 0.5) * bin_height / like(top, down)
            at_x = (
                left + like(top, column) * bin_width + like(top, sample % across + 0.5) * bin_width / like(top, across)
            )
            y0, y1, above, below = _neighbours(at_y, height)
            x0, x1, before, after = _neighbours(at_x, width)
            upper, lower = (image + y0) * width, (image + y1) * width
            p00, p01 = pointer_to(x, (upper + x0) * channels), pointer_to(x, (upper + x1) * channels)
            p10, p11 = pointer_to(x, (lower + x0) * channels), pointer_to(x, (lower + x1) * channels)
            for i in range(channels):
                a, b = above * before * p00[i], above * after * p01[i]
                c, d = below * before * p10[i], below * after * p11[i]
                if peak:
                    # ONNX takes the highest of the weighted corners, not of the interpolated samples.
                    highest = maximum(maximum(a, b), maximum(c, d))
                    target[i] = maximum(target[i], highest) if sample else highest
                else:
                    target[i] += a + b + c + d
        if not peak:
            for i in range(channels):
                target[i] /= like(top, max(across * down, 1))


@numeric("RoiAlign")
def bind_roi_align(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    (count, channels, rows, columns), dtype = shape_of(outputs[0]), dtype_of(outputs[0])
    peak = call.attrs["mode"] == "max"

    def run(x: Array, rois: Array, images: Array) -> Array:
        check_range(images, 0, len(x) - 1, "batch index", f"a batch of {len(x)}")
        origins, bins, samples = bins_of(call, rois)
        out = np.zeros((count, rows, columns, channels), dtype)
        if x.size:
            pixels = sealed(contiguous(context, x.transpose(0, 2, 3, 1)))
            boxes = sealed(np.concatenate([origins, bins], axis=1))
            settings = sealed(images, np.int64), boxes, sealed(samples), peak
            context.parallel(_pool, math.prod(out.shape[:3]), 8 * out.size, pixels, *settings, out)
        return out.transpose(0, 3, 1, 2)

    return run
