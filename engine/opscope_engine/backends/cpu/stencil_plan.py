"""Which input pixels each output pixel reads, for the ops that keep channels apart.

Output pixels that use the same taps of the window form a class: the inside, each edge, each corner. A tile holds
pixels of one class, so a kernel tests no border and the input is not copied to pad it.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.backends.cpu.channels_last import element_strides, grid
from opscope_engine.ops.windows import Window
from opscope_engine.tensors import Array

TILE_PIXELS = 4

_LISTED_TAPS = 64
"""Up to this many, a class lists all its taps. Such lists grow with the square of the window, so beyond it the last
axis has lists of its own, which all lines share."""


@dataclass(frozen=True)
class Reach:
    """On one axis, output `o` reads taps `tap[o] + i × tap_step` at `source[o] + i × source_step`, `i < count[o]`."""

    tap: Array
    count: Array
    source: Array
    tap_step: int
    source_step: int


@dataclass(frozen=True)
class Stencil:
    """Tables for one image. Offsets count elements of channels-last arrays."""

    sources: Array
    """For each pixel of each tile, where its first tap lies in the input."""
    targets: Array
    """For each pixel of each tile, where it lies in the output. A short tile repeats its last pixel."""
    tiles: Array
    """For each tile, two ranges of rows in `taps`: its lines, and the taps of each line. A tap adds a row of each."""
    taps: Array
    """Rows of (offset from the pixel's first tap, index of the tap in the window)."""

    def reads(self) -> int:
        """The taps of all pixels together."""
        return int(np.diff(self.tiles)[:, ::2].prod(axis=1).sum()) * TILE_PIXELS


@dataclass(frozen=True)
class _Class:
    sources: Array
    targets: Array
    tap_rows: tuple[int, int]


def window_reaches(window: Window, spatial: Sequence[int]) -> list[Reach]:
    """Of a convolution or a pool: the taps that fall inside the input."""
    reaches = []
    for axis, size in enumerate(spatial):
        dilation = window.dilations[axis]
        origin = np.arange(window.output[axis]) * window.strides[axis] - window.begin[axis]
        first = np.maximum(-(origin // dilation), 0)
        stop = np.minimum(-((origin - size) // dilation), window.kernel[axis])
        reaches.append(Reach(first, np.maximum(stop - first, 0), origin + first * dilation, 1, dilation))
    return reaches


def transposed_reaches(window: Window, spatial: Sequence[int]) -> list[Reach]:
    """Of a transposed convolution: the taps `t` and inputs `i` with `i × stride + t × dilation = o + begin`."""
    reaches = []
    for axis, size in enumerate(spatial):
        stride, dilation = window.strides[axis], window.dilations[axis]
        shared = math.gcd(stride, dilation)
        tap_step, back = stride // shared, dilation // shared
        position = np.arange(window.output[axis]) + window.begin[axis]
        tap = position // shared % tap_step * pow(back, -1, tap_step) % tap_step
        source = (position - tap * dilation) // stride
        past_the_end = np.maximum(-((size - 1 - source) // back), 0)
        tap, source = tap + past_the_end * tap_step, source - past_the_end * back
        count = np.minimum(-((tap - window.kernel[axis]) // tap_step), source // back + 1)
        reaches.append(Reach(tap, np.where(position % shared, 0, np.maximum(count, 0)), source, tap_step, -back))
    return reaches


def _classes(reach: Reach, source_stride: int, tap_stride: int, target_stride: int) -> list[tuple[Array, ...]]:
    """For each class along one axis: its pixels' sources and targets, and its taps' offsets and indices."""
    keys = np.where(reach.count > 0, reach.tap * (reach.count.max(initial=0) + 1) + reach.count, 0)
    order = np.argsort(keys, kind="stable")
    classes: list[tuple[Array, ...]] = []
    for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        steps = np.arange(reach.count[members[0]])
        taps = (reach.tap[members[0]] + steps * reach.tap_step) * tap_stride
        offsets = steps * (reach.source_step * source_stride)
        classes.append((reach.source[members] * source_stride, members * target_stride, offsets, taps))
    return classes


def _joined_classes(axes: Sequence[list[tuple[Array, ...]]], first_row: int) -> tuple[list[_Class], Array]:
    """The classes of several axes together, and their taps, which will lie in the table from `first_row` on."""
    classes, taps = [], []
    for combination in itertools.product(*axes):
        sources, targets, *columns = (grid(*(own[field] for own in combination)) for field in range(4))
        taps.append(np.stack(columns, axis=1))
        classes.append(_Class(sources, targets, (first_row, first_row + len(taps[-1]))))
        first_row += len(taps[-1])
    return classes, np.concatenate(taps)


def plan_stencil(
    reaches: Sequence[Reach], spatial: Sequence[int], kernel: Sequence[int], source_step: int, target_step: int
) -> Stencil:
    """The steps are the elements from one pixel to the next, in the input and in the output."""
    output = [len(reach.count) for reach in reaches]
    if 0 in output:
        return Stencil(*(np.empty(shape, np.int64) for shape in (0, 0, (0, 4), (0, 2))))
    strides = element_strides([*spatial, source_step]), element_strides(kernel), element_strides([*output, target_step])
    axes = [_classes(*axis) for axis in zip(reaches, *strides, strict=False)]
    cut = 0 if math.prod(kernel) <= _LISTED_TAPS else len(axes) - 1
    outer_classes, line_taps = _joined_classes(axes[:cut], 0)
    inner_classes, taps = _joined_classes(axes[cut:], len(line_taps))
    sources, targets, tiles = [], [], []
    for outer, inner in itertools.product(outer_classes, inner_classes):
        source, target = grid(outer.sources, inner.sources), grid(outer.targets, inner.targets)
        count = -(-len(source) // TILE_PIXELS)
        pixels = np.minimum(np.arange(count * TILE_PIXELS), len(source) - 1).reshape(count, TILE_PIXELS)
        sources.append(source[pixels])
        targets.append(target[pixels])
        tiles.append(np.full((count, 4), outer.tap_rows + inner.tap_rows, np.int64))
    all_targets = np.concatenate(targets)
    # In the order of the output, so that a tile finds most of its input in the cache.
    order = np.argsort(all_targets[:, 0], kind="stable")
    return Stencil(
        np.concatenate(sources)[order].ravel(),
        all_targets[order].ravel(),
        np.concatenate(tiles)[order],
        np.concatenate([line_taps, taps]),
    )
