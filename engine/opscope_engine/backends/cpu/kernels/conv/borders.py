"""Which terms each window of a dense convolution has inside its input, so that the input need not be padded."""

import itertools
import math

import numpy as np

from opscope_engine.backends.cpu.channels_last import element_strides, grid
from opscope_engine.backends.cpu.kernels.conv.stencil_plan import window_reaches
from opscope_engine.backends.cpu.kernels.matmul.sweeps import RowClass
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.ops.windows import Window
from opscope_engine.tensors import Array

_MOST_CLASSES = 64
_TILE_ROWS = 4
_SWEEP_TERMS = 16
"""Beginning and ending a tile takes about as long as this many terms."""
_WORTH_OF_NO_COPY = 1.1


def _spans(taps: Array, depth: int) -> list[tuple[int, int]]:
    """The ranges of terms for these taps, which are in order."""
    runs = np.split(taps, np.flatnonzero(np.diff(taps) > 1) + 1)
    return [(int(run[0]) * depth, (int(run[-1]) + 1) * depth) for run in runs if len(run)] or [(0, 0)]


def _cost(rows: int, spans: list[tuple[int, int]]) -> int:
    return -(-rows // _TILE_ROWS) * sum(last - first + _SWEEP_TERMS for first, last in spans)


def _classes_of_one_image(frame: Window, spatial: Ints, depth: int) -> list[RowClass]:
    axes: list[list[tuple[Array, Array]]] = []
    for reach, pixel, tap in zip(
        window_reaches(frame, spatial), element_strides(frame.output), element_strides(frame.kernel), strict=True
    ):
        firsts = np.where(reach.count > 0, reach.tap, 0)
        # Windows move one way, so those that use the same taps are neighbours.
        groups = np.split(np.arange(len(firsts)), np.flatnonzero(np.diff(firsts) | np.diff(reach.count)) + 1)
        if len(groups) * math.prod([len(axis) for axis in axes]) > _MOST_CLASSES:
            return []
        axes.append([(own * pixel, (firsts[own[0]] + np.arange(reach.count[own[0]])) * tap) for own in groups])
    classes = [
        RowClass(grid(*(pixels for pixels, _ in parts)), _spans(grid(*(taps for _, taps in parts)), depth))
        for parts in itertools.product(*axes)
    ]
    padded = _cost(math.prod(frame.output), [(0, math.prod(frame.kernel) * depth)])
    if sum(_cost(len(own.rows), list(own.spans)) for own in classes) > _WORTH_OF_NO_COPY * padded:
        return []
    return sorted(classes, key=lambda own: -len(own.rows))


def border_classes(frame: Window, x_shape: Ints, depth: int) -> list[RowClass]:
    """The windows, by the taps that they use; none if a padded copy is quicker. The batch has no say in that."""
    classes = [] if 0 in (*x_shape, *frame.output) else _classes_of_one_image(frame, x_shape[2:], depth)
    images = np.arange(x_shape[0]) * math.prod(frame.output)
    return [RowClass(grid(images, own.rows), own.spans) for own in classes]
