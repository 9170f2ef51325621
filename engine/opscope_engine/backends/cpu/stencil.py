"""Kernels that slide a window over each channel on its own, with a vector across channels.

A task is one tile of pixels of one image. Where the width of a tile does not divide the channels, the last one
overlaps the one before, and computes some channels again.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.backends.cpu import vectors
from opscope_engine.backends.cpu.channels_last import aligned_empty
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.scalars import scalar
from opscope_engine.backends.cpu.stencil_plan import TILE_PIXELS, Stencil
from opscope_engine.tensors import Array, DType

Geometry: TypeAlias = tuple[int, int, int, int]
"""The channels, a tile's width, and the elements in one image of the input and of the output."""


@scalar
def rows_of(tiles: Array, index: int, column: int) -> range:
    """One of a tile's two ranges. Unsigned, since Numba tests each signed index for counting from the end."""
    return range(np.uint64(tiles[index, column]), np.uint64(tiles[index, column + 1]))


@jit
def weighted_sums(
    start: int,
    stop: int,
    kind: DType,
    geometry: Geometry,
    sources: Array,
    targets: Array,
    tiles: Array,
    taps: Array,
    x: Array,
    y: Array,
    w: Array,
    bias: Array,
) -> None:
    """`y = Σ x × w[tap, channel] + bias[channel]`. `bias` may be empty."""
    channels, width, x_image, y_image = geometry
    image, index = divmod(start, len(tiles))
    for _ in range(start, stop):
        first, lines, line_taps = index * TILE_PIXELS, rows_of(tiles, index, 0), rows_of(tiles, index, 2)
        for step in range(0, channels, width):
            channel = min(step, channels - width)
            tile = vectors.zeros(kind)
            for line in lines:
                x_at, w_at = image * x_image + channel + taps[line, 0], taps[line, 1] * channels + channel
                for tap in line_taps:
                    values = vectors.load(kind, x, x_at + taps[tap, 0], sources, first)
                    weights = vectors.load_row(kind, w, w_at + taps[tap, 1] * channels)
                    tile = vectors.multiply_add(tile, values, weights)
            if len(bias):
                tile = vectors.add(tile, vectors.load_row(kind, bias, channel))
            vectors.store(tile, y, image * y_image + channel, targets, first)
        index += 1
        if index == len(tiles):
            image, index = image + 1, 0


@jit
def sums(
    start: int,
    stop: int,
    kind: DType,
    geometry: Geometry,
    sources: Array,
    targets: Array,
    tiles: Array,
    taps: Array,
    x: Array,
    y: Array,
    tap_step: int,
    bias: Array,
) -> None:
    """`y = Σ x + bias[channel]`, where tap `t` reads `t × tap_step` elements into its pixel. `bias` may be empty."""
    channels, width, x_image, y_image = geometry
    for task in range(start, stop):
        image, index = divmod(task, len(tiles))
        first, lines, line_taps = index * TILE_PIXELS, rows_of(tiles, index, 0), rows_of(tiles, index, 2)
        for step in range(0, channels, width):
            channel = min(step, channels - width)
            tile = vectors.zeros(kind)
            for line in lines:
                line_at = image * x_image + channel + taps[line, 0] + taps[line, 1] * tap_step
                for tap in line_taps:
                    at = line_at + taps[tap, 0] + taps[tap, 1] * tap_step
                    tile = vectors.add(tile, vectors.load(kind, x, at, sources, first))
            if len(bias):
                tile = vectors.add(tile, vectors.load_row(kind, bias, channel))
            vectors.store(tile, y, image * y_image + channel, targets, first)


@jit
def maxima(
    start: int,
    stop: int,
    kind: DType,
    geometry: Geometry,
    sources: Array,
    targets: Array,
    tiles: Array,
    taps: Array,
    x: Array,
    y: Array,
    lowest: Array,
) -> None:
    """`y = max x`, starting from `lowest[0]`. A window that holds only padding gives `lowest[1]`."""
    channels, width, x_image, y_image = geometry
    for task in range(start, stop):
        image, index = divmod(task, len(tiles))
        first, lines, line_taps = index * TILE_PIXELS, rows_of(tiles, index, 0), rows_of(tiles, index, 2)
        for step in range(0, channels, width):
            channel = min(step, channels - width)
            tile = vectors.repeat(kind, lowest, 0 if len(lines) and len(line_taps) else 1)
            for line in lines:
                at = image * x_image + channel + taps[line, 0]
                for tap in line_taps:
                    tile = vectors.maximum(tile, vectors.load(kind, x, at + taps[tap, 0], sources, first))
            vectors.store(tile, y, image * y_image + channel, targets, first)


def bind_stencil(
    context: Context, slide: Callable[..., None], dtype: DType, stencil: Stencil, x_image: int, shape: tuple[int, ...]
) -> Callable[..., Array]:
    """One of the kernels above, as a function from flat `x` and its own arguments to a channels-last `shape`."""
    channels, lanes = shape[-1], vectors.VECTOR_BYTES // dtype.itemsize
    width = max(width for width in (2 * lanes, lanes, lanes // 2, 1) if width <= max(channels, 1))
    geometry = (channels, width, x_image, int(np.prod(shape[1:])))
    kind = vectors.tile_kind(dtype, TILE_PIXELS, width)
    tables = (kind, geometry, stencil.sources, stencil.targets, stencil.tiles, stencil.taps)
    reads = shape[0] * stencil.reads() * channels
    tasks, work = shape[0] * len(stencil.tiles), 2 * reads // min(width, lanes)

    def run(x: Array, *args: Any) -> Array:
        y = aligned_empty(shape, dtype)
        context.parallel(slide, tasks, work, *tables, x, y.ravel(), *args)
        return y

    return run
