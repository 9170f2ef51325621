"""Which input pixels each output pixel reads, for the ops that keep channels apart.

Output pixels that use the same taps of the window form a class: the inside, each edge, each corner. A tile holds
pixels of one class, so a kernel tests no border and the input is not copied to pad it. A band is some whole
lines of the output. Bands that look alike share their tiles, so the tables stay small.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opscope_engine.backends.cpu.channels_last import element_strides, grid
from opscope_engine.ops.windows import Window
from opscope_engine.tensors import Array

_BAND_BYTES = 24 << 10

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
    """Tables for one image. Offsets count bytes."""

    bands: Array
    """Rows of (offset in the input, offset in the output, bytes of output, first tile, last tile)."""
    tiles: Array
    """For each tile, two ranges of rows in `taps`: its lines, and the taps of each line. A tap adds a row of each.

    Then a count, if it is the first of so many that slide: their pixels are all neighbours, and use whole lines of the
    window. The others of those are left out.
    Then for each of its pixels, where in the band its first tap lies; then where its result does.
    A short tile repeats its last pixel.
    """
    taps: Array
    """Rows of (offset from the pixel's first tap, offset of the tap's weights)."""


@dataclass(frozen=True)
class Steps:
    """The bytes from one pixel or tap to the next, along each axis."""

    source: Sequence[int]
    target: Sequence[int]
    weights: Sequence[int]
    shares: Sequence[int]
    """Within an input pixel, if that holds a share for each tap."""


@dataclass(frozen=True)
class _Axis:
    """Outputs `[o]` have a class; classes `[class, i]` have taps, of which the first few are real."""

    classes: Array
    sources: Array
    targets: Array
    real: Array
    offsets: Array
    weights: Array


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


def _axis(reach: Reach, steps: Steps, axis: int) -> _Axis:
    keys = np.where(reach.count > 0, reach.tap * (reach.count.max() + 1) + reach.count, 0)
    _, examples, classes = np.unique(keys, return_index=True, return_inverse=True)
    numbers = np.arange(reach.count.max())
    taps = reach.tap[examples, None] + numbers * reach.tap_step
    offsets = numbers * (reach.source_step * steps.source[axis]) + taps * steps.shares[axis]
    sources, targets = reach.source * steps.source[axis], np.arange(len(keys)) * steps.target[axis]
    return _Axis(classes, sources, targets, numbers < reach.count[examples, None], offsets, taps * steps.weights[axis])


def _joined_taps(axes: Sequence[_Axis]) -> tuple[Array, Array]:
    """The taps of the classes of several axes together, and where each class's begin and end."""

    def join(combine: np.ufunc, start: Array, tables: list[Array]) -> Array:
        for table in tables:
            both = combine(start[:, None, :, None], table[None, :, None, :])
            start = both.reshape(len(start) * len(table), start.shape[1] * table.shape[1])
        return start

    real, zero = join(np.logical_and, np.ones((1, 1), bool), [axis.real for axis in axes]), np.zeros((1, 1), np.int64)
    offsets = join(np.add, zero, [axis.offsets for axis in axes])[real]
    weights = join(np.add, zero, [axis.weights for axis in axes])[real]
    counts = real.sum(axis=1)
    return np.stack([offsets, weights], axis=1), np.stack([counts.cumsum() - counts, counts.cumsum()], axis=1)


def _tiles(axes: Sequence[_Axis], lines: Array, taps: Array, pixels: int, slides: int, step: int) -> Array:
    """Of one band. `lines` and `taps` are the ranges for each class of the outer and of the inner axes."""
    counts = [len(axis.real) for axis in axes]
    classes = grid(*(axis.classes * step for axis, step in zip(axes, element_strides(counts), strict=True)))
    order = np.argsort(classes, kind="stable")
    present, begins, sizes = np.unique(classes[order], return_index=True, return_counts=True)
    tiles = -(-sizes // pixels)
    owner = np.repeat(np.arange(len(present)), tiles)
    first = (np.arange(len(owner)) - (tiles.cumsum() - tiles)[owner]) * pixels
    members = order[begins[owner, None] + np.minimum(first[:, None] + np.arange(pixels), sizes[owner, None] - 1)]
    outer, inner = np.divmod(present[owner], len(taps))
    sources, targets = grid(*(axis.sources for axis in axes)), grid(*(axis.targets for axis in axes))
    sources, targets = sources[members], targets[members]
    is_whole = (axes[-1].real.sum(axis=1)[present[owner] % counts[-1]] == slides) & (slides > 0)
    sliding = is_whole & (np.diff(sources) == step).all(axis=1) & (np.diff(members) == 1).all(axis=1)
    goes_on = (np.diff(owner) == 0) & (np.diff(members[:, 0]) == pixels) & (np.diff(sources[:, 0]) == pixels * step)
    kept = np.flatnonzero(np.concatenate([[True], ~(sliding[:-1] & sliding[1:] & goes_on)]))
    repeats = np.diff(kept, append=len(owner)) * sliding[kept]
    table = np.column_stack([lines[outer[kept]], taps[inner[kept]], repeats, sources[kept], targets[kept]])
    # In the order of the output, so that a tile finds most of its input in the cache.
    return table[np.argsort(members[kept, 0])]


def _band_length(length: int, line_bytes: int, pixels: int, workers: int) -> int:
    """A multiple of `pixels` fills the tiles along the edges."""
    wanted = max(_BAND_BYTES // (line_bytes * pixels), 1) * pixels
    if length >= 4 * workers * wanted:
        return wanted
    bands = max(length // wanted // workers, 1) * workers
    return -(-length // bands)


def plan_stencil(reaches: Sequence[Reach], steps: Steps, pixels: int, workers: int, slides: int) -> Stencil:
    """For an output that is not empty, with `pixels` in a tile, to be shared by `workers` threads.

    `slides` is the width of the window, or 0 if the kernel has no way to slide it.
    """
    axes = [_axis(reach, steps, axis) for axis, reach in enumerate(reaches)]
    cut = 0 if math.prod(axis.real.shape[1] for axis in axes) <= _LISTED_TAPS else len(axes) - 1
    (line_taps, lines), (taps, ranges) = _joined_taps(axes[:cut]), _joined_taps(axes[cut:])
    slides = slides if cut == 0 else 0
    place = next((place for place, axis in enumerate(axes) if len(axis.classes) > 1), 0)
    whole, line_bytes = axes[place], steps.target[place]
    length = _band_length(len(whole.classes), line_bytes, pixels, workers)
    bands, tables, tile_count = [], [], 0
    seen: dict[tuple[bytes, bytes], tuple[int, int]] = {}
    for first in range(0, len(whole.classes), length):
        classes, sources = whole.classes[first : first + length], whole.sources[first : first + length]
        key = classes.tobytes(), (sources - sources[0]).tobytes()
        if key not in seen:
            targets = whole.targets[: len(classes)]
            axes[place] = replace(whole, classes=classes, sources=sources - sources[0], targets=targets)
            tables.append(_tiles(axes, lines, ranges + len(line_taps), pixels, slides, steps.source[-1]))
            seen[key] = tile_count, tile_count + len(tables[-1])
            tile_count += len(tables[-1])
        bands.append((sources[0], first * line_bytes, len(classes) * line_bytes, *seen[key]))
    return Stencil(np.array(bands, np.int64), np.concatenate(tables), np.concatenate([line_taps, taps]))
