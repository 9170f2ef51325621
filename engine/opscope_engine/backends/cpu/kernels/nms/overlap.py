"""Boxes as NMS kernels hold them, and the overlap of two, in float32 and in each runtime's order of operations.

`corners` is float32 `[boxes, 4]`: the first corner, then the second. No formula cares which axis comes first.
"""

from typing import TypeAlias

import numpy as np

from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.layouts import sealed
from opscope_engine.ops.nms.rules import CENTRE_AND_SIZE, CLOSED_PIXELS, CORNER_AND_SIZE, PRODUCT, QUOTIENT, Rules
from opscope_engine.tensors import Array

Box: TypeAlias = tuple[np.float32, np.float32, np.float32, np.float32]

ZERO, ONE, TWO, NAN = np.float32(0), np.float32(1), np.float32(2), np.float32("nan")


def corners_of(boxes: Array, chosen: Array, encoding: int, rules: Rules) -> Array:
    """The corners of `boxes[chosen]`. A box with a NaN or Inf becomes all NaN, and so overlaps nothing."""
    corners = np.empty((len(chosen), 4), np.float32)
    _decode(sealed(boxes), sealed(chosen), encoding, rules.reorders_corners, corners)
    return corners


@jit
def _decode(boxes: Array, chosen: Array, encoding: int, reorder: bool, corners: Array) -> None:
    for place in range(len(chosen)):
        x0, y0, x1, y1 = box_at(boxes, chosen[place])
        if encoding == CENTRE_AND_SIZE:
            x0, y0, x1, y1 = x0 - x1 / TWO, y0 - y1 / TWO, x0 + x1 / TWO, y0 + y1 / TWO
        elif encoding == CORNER_AND_SIZE:
            x1, y1 = x0 + x1, y0 + y1
        if not (np.isfinite(x0) and np.isfinite(y0) and np.isfinite(x1) and np.isfinite(y1)):
            x0 = y0 = x1 = y1 = NAN
        elif reorder and encoding != CENTRE_AND_SIZE and encoding != CORNER_AND_SIZE:
            x0, y0, x1, y1 = min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
        put_box(corners, place, (x0, y0, x1, y1))


@scalar
def box_at(corners: Array, place: int) -> Box:
    return corners[place, 0], corners[place, 1], corners[place, 2], corners[place, 3]


@scalar
def put_box(corners: Array, place: int, box: Box) -> None:
    corners[place, 0], corners[place, 1], corners[place, 2], corners[place, 3] = box


@scalar
def signed_area(box: Box) -> np.float32:
    return (box[2] - box[0]) * (box[3] - box[1])


@scalar
def meet(a: Box, b: Box) -> bool:
    """Whether they overlap or touch. It has one branch, which is seldom taken, where `and` would have four."""
    return bool((b[0] <= a[2]) & (b[2] >= a[0]) & (b[1] <= a[3]) & (b[3] >= a[1]))


@scalar
def _shared_sides(a: Box, b: Box) -> tuple[np.float32, np.float32]:
    return min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])


@scalar
def _intersection(a: Box, b: Box) -> np.float32:
    width, height = _shared_sides(a, b)
    return max(width, ZERO) * max(height, ZERO)


@scalar
def _closed_area(box: Box, extra: np.float32) -> np.float32:
    if box[2] < box[0] or box[3] < box[1]:
        return ZERO
    return (box[2] - box[0] + extra) * (box[3] - box[1] + extra)


@scalar
def iou(a: Box, b: Box, formula: int) -> np.float32:
    if not meet(a, b):
        return ZERO
    if formula in (QUOTIENT, PRODUCT):
        shared = _intersection(a, b)
        return shared / (signed_area(a) + signed_area(b) - shared) if shared > ZERO else ZERO
    extra = ONE if formula == CLOSED_PIXELS else ZERO
    width, height = _shared_sides(a, b)
    shared = (width + extra) * (height + extra)
    return shared / (_closed_area(a, extra) + _closed_area(b, extra) - shared)


@scalar
def suppresses(a: Box, b: Box, formula: int, threshold: np.float32) -> bool:
    if formula == PRODUCT:
        shared = _intersection(a, b)
        return bool(shared > (signed_area(a) + signed_area(b) - shared) * threshold)
    if formula == QUOTIENT:
        return bool(iou(a, b, formula) > threshold)
    return not iou(a, b, formula) <= threshold


def pair_ious(first: Array, second: Array, formula: int) -> Array:
    """The IoU of each box of `first` with the box at the same place in `second`, which is as long."""
    overlaps = np.empty(len(first), np.float32)
    _pair_ious(sealed(first), sealed(second), formula, overlaps)
    return overlaps


@jit
def _pair_ious(first: Array, second: Array, formula: int, overlaps: Array) -> None:
    for place in range(len(overlaps)):
        overlaps[place] = iou(box_at(first, place), box_at(second, place), formula)
