"""The ways to write a box as four numbers."""

from dataclasses import dataclass

import numpy as np

from opscope_engine.ops.nms.rules import CENTRE_AND_SIZE, CORNER_AND_SIZE, CORNERS
from opscope_engine.tensors import Array

_OTHER_AXIS_FIRST = [1, 0, 3, 2]


@dataclass(frozen=True)
class BoxFormat:
    encoding: int
    y_first: bool
    columns: tuple[str, str, str, str]


BOX_FORMATS = {
    "xyxy": BoxFormat(CORNERS, False, ("x0", "y0", "x1", "y1")),
    "yxyx": BoxFormat(CORNERS, True, ("y0", "x0", "y1", "x1")),
    "xywh": BoxFormat(CORNER_AND_SIZE, False, ("x", "y", "w", "h")),
    "yxhw": BoxFormat(CORNER_AND_SIZE, True, ("y", "x", "h", "w")),
    "cxcywh": BoxFormat(CENTRE_AND_SIZE, False, ("cx", "cy", "w", "h")),
    "cycxhw": BoxFormat(CENTRE_AND_SIZE, True, ("cy", "cx", "h", "w")),
}


def to_xyxy(boxes: Array, box_format: str) -> Array:
    """`[boxes, 4]` as `x0, y0, x1, y1`. A flipped box stays flipped."""
    stated = BOX_FORMATS[box_format]
    first, second = boxes[:, :2], boxes[:, 2:]
    with np.errstate(all="ignore"):
        if stated.encoding == CORNER_AND_SIZE:
            second = first + second
        elif stated.encoding == CENTRE_AND_SIZE:
            first, second = first - second / 2, first + second / 2
    corners = np.hstack([first, second])
    return corners[:, _OTHER_AXIS_FIRST] if stated.y_first else corners


def from_xyxy(corners: Array, box_format: str) -> Array:
    wanted = BOX_FORMATS[box_format]
    if wanted.y_first:
        corners = corners[:, _OTHER_AXIS_FIRST]
    first, second = corners[:, :2], corners[:, 2:]
    if wanted.encoding == CORNER_AND_SIZE:
        second = second - first
    elif wanted.encoding == CENTRE_AND_SIZE:
        first, second = (first + second) / 2, second - first
    return np.hstack([first, second])
