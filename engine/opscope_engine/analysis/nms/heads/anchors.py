"""The anchors of well-known detectors, and those that a user gives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from opscope_engine.analysis.nms.heads.attempt import Misfit
from opscope_engine.analysis.nms.heads.levels import Size, cell_count
from opscope_engine.tensors import Array


@dataclass(frozen=True)
class AnchorSet:
    title: str
    strides: tuple[int, ...]
    sizes: Callable[[Size], Sequence[Any]]
    """For an input's size, the anchors of each stride in pixels."""
    from_tensorflow: bool = False
    """Then y comes first, cells divide the input evenly, and each class has a sigmoid of its own."""


def _mobilenet_sizes(size: Size) -> list[list[tuple[float, float]]]:
    """Scales from 0.2 to 0.95 of the shorter side. The finest level has three anchors, and the others six."""
    levels = [
        [(scale, ratio) for ratio in (1, 2, 1 / 2, 3, 1 / 3)] + [(math.sqrt(scale * larger), 1)]
        for scale, larger in pairwise([*np.linspace(0.2, 0.95, 6).tolist(), 1])
    ]
    levels[0] = [(0.1, 1), (0.2, 2), (0.2, 1 / 2)]
    return [[(s * min(size) * ratio**0.5, s * min(size) / ratio**0.5) for s, ratio in level] for level in levels]


ANCHOR_SETS = {
    "ultraface": AnchorSet("UltraFace", (8, 16, 32, 64), lambda _: ((10, 16, 24), (32, 48), (64, 96), (128, 192, 256))),
    "retinaface": AnchorSet("RetinaFace", (8, 16, 32), lambda _: ((16, 32), (64, 128), (256, 512))),
    "ssd_mobilenet": AnchorSet("TensorFlow's SSD MobileNet", (16, 32, 64, 128, 256, 512), _mobilenet_sizes, True),
}

MEDIAPIPE_LAYOUTS = (((8, 16), (2, 6)), ((4,), (1,)), ((16, 32), (2, 6)), ((8, 16, 32), (2, 2, 6)))
"""Strides, and the anchors in a cell of each: short-range face and palm, full-range face, back-camera face, pose."""


def anchor_sizes(anchors: Any, strides: Sequence[int]) -> list[Array]:
    """`[anchors, 2]` widths and heights for each stride. One number is the side of a square."""
    try:
        levels = [np.array([np.broadcast_to(np.float32(size), 2) for size in level]) for level in anchors]
    except (TypeError, ValueError):
        levels = []
    if len(levels) != len(strides) or not all(level.size and (level > 0).all() for level in levels):
        raise Misfit(f"anchors must list, for each of the strides {strides}, sides or (width, height) pairs in pixels")
    return levels


def sizes_by_row(size: Size, strides: Sequence[int], levels: Sequence[Array]) -> Array:
    counts = [cell_count(size, stride) for stride in strides]
    return np.concatenate([np.tile(level, (count, 1)) for level, count in zip(levels, counts, strict=True)])


def row_count(size: Size, strides: Sequence[int], per_cell: Sequence[int]) -> int:
    return sum(cell_count(size, stride) * count for stride, count in zip(strides, per_cell, strict=True))
