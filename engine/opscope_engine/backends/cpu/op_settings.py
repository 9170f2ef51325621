"""What an op's attributes and small inputs ask for, as plain numbers. The CUDA backend reads them the same way."""

import numpy as np

from opscope_engine.backends.cpu.kernels.nms.ranking import lowest_passing
from opscope_engine.backends.cpu.kernels.resample.resize_tables import Stretch
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.operands import integers, shape_of
from opscope_engine.errors import InvalidError
from opscope_engine.ops.call import Call
from opscope_engine.ops.nms.rules import ONNX
from opscope_engine.tensors import Array, DType


def _scales(call: Call, axes: list[int], sizes: Ints) -> list[float | None]:
    """The scale of each of `axes`; `None` where the sizes give it."""
    given, wanted = call.input(2 if call.op == "Resize" and call.opset >= 11 else 1), call.input(3)
    scales = call.attrs.get("scales") if given is None else given.data
    if scales is not None and len(scales):
        return [float(scale) for scale in scales]
    policy = call.attrs.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch" or wanted is None or wanted.data is None:
        return [None] * len(axes)
    ratios = [new_size / sizes[axis] for axis, new_size in zip(axes, wanted.data.tolist(), strict=True)]
    return [min(ratios) if policy == "not_larger" else max(ratios)] * len(axes)


def stretches_of(call: Call, shape: Ints, roi: tuple[float, ...], precision: DType) -> dict[int, Stretch]:
    """The axes that change, last first: that fixes the order of the roundings, whatever the order in memory."""
    sizes = shape_of(call.inputs[0])
    axes = [axis % len(sizes) for axis in call.attrs.get("axes") or range(len(sizes))]
    roi = roi or (0.0,) * len(axes) + (1.0,) * len(axes)
    stretches = {}
    for place, (axis, scale) in enumerate(zip(axes, _scales(call, axes, sizes), strict=True)):
        stretch = Stretch(sizes[axis], shape[axis], scale, (roi[place], roi[place + len(axes)]), precision)
        if stretch.factor != 1 or stretch.roi != (0, 1):
            stretches[axis] = stretch
    return dict(sorted(stretches.items(), reverse=True))


def pad_widths(call: Call, rank: int) -> list[tuple[int, int]]:
    pads = integers(call, 1, "pads") or []
    axes = integers(call, 3, "axes")
    widths = [(0, 0)] * rank
    for place, axis in enumerate(range(rank) if axes is None else axes):
        widths[axis] = pads[place], pads[place + len(pads) // 2]
    return widths


def pad_sources(mode: str, positions: Array, size: int) -> Array:
    """For positions outside an axis of `size` elements, the positions inside that they repeat."""
    if mode == "wrap":
        return positions % size
    if mode == "edge" or size == 1:
        return positions.clip(0, size - 1)
    return size - 1 - abs(positions % (2 * size - 2) - (size - 1))


def reduced_axes(call: Call) -> Ints:
    rank = len(shape_of(call.inputs[0]))
    if given := integers(call, 1, "axes"):
        return tuple(sorted({axis % rank for axis in given}))
    return () if call.attrs.get("noop_with_empty_axes") else tuple(range(rank))


def _setting(given: Array | None) -> float | None:
    return None if given is None or given.size == 0 else given.item(0)


def nms_settings(most: Array | None, iou: Array | None, floor: Array | None) -> tuple[int, float, np.float32]:
    """From NonMaxSuppression's optional inputs: the limit for a class, the IoU threshold, and the least score."""
    threshold, limit = _setting(iou) or 0, max(0, int(_setting(most) or 0))
    if not 0 <= threshold <= 1:
        raise InvalidError(f"iou_threshold is {threshold}, but must be from 0 to 1")
    return limit, threshold, lowest_passing(_setting(floor), ONNX)


def slice_ranges(call: Call, lengths: Ints) -> list[range]:
    """For each axis, the positions that Slice takes. `lengths` is the shape of its result."""
    shape, starts = shape_of(call.inputs[0]), integers(call, 1, "starts") or []
    axes = integers(call, 3, "axes") or range(len(starts))
    steps = integers(call, 4, "steps") or [1] * len(starts)
    ranges = [range(size) for size in shape]
    for axis, start, step in zip(axes, starts, steps, strict=True):
        # Unlike Python, ONNX clamps a start that lies before the axis to its first element, whatever the step.
        first = max(0, min(start + shape[axis] if start < 0 else start, shape[axis] - 1))
        ranges[axis] = range(first, first + step * lengths[axis], step)
    return ranges
