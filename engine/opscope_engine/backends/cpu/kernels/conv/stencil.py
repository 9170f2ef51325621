"""Kernels that slide a window over each channel on its own, with a vector across channels.

A task is one band of one image. Where the width of a tile does not divide the channels, the last one overlaps the
one before, and computes some channels again.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import channels_last_order, element_strides
from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import WORD, Address, call_at, read, words
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.conv.stencil_plan import Reach, Steps, plan_stencil
from opscope_engine.backends.cpu.kernels.matmul.epilogue import BARE, Epilogue, Finish, W, X, Y, finished, located
from opscope_engine.backends.cpu.kernels.matmul.heads import Head
from opscope_engine.backends.cpu.kernels.movement.copying import relayer
from opscope_engine.backends.cpu.layouts import Ints, by_strides, dense_strides
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.simd import vector_code, vectors
from opscope_engine.tensors import Array, DType

WEIGHTED_SUMS, SUMS, MAXIMA, SHARES = range(4)
"""`Σ x × w[tap, channel]`; `Σ x`; `max x`, from `w[0]` on, or `w[1]` for a window that holds only padding;
and `Σ x` of an input whose pixels hold a set of channels for each tap."""

NO_WEIGHTS = np.empty(0)


class _Plan(NamedTuple):
    band_count: int
    bands: Address
    tiles: Address
    taps: Address
    channels: int
    slides: int
    x_pixel: int
    x_image: int
    y_image: int
    finish: Address


class _Band(NamedTuple):
    x: int
    y: int
    size: int
    first_tile: int
    last_tile: int


class _Taps(NamedTuple):
    first_line: int
    last_line: int
    first: int
    last: int
    repeats: int


_TAPS_WORDS = len(_Taps._fields)


class _Tap(NamedTuple):
    x: int
    w: int


@scalar
def _slide_along(
    kind: DType, plan: _Plan, taps: _Taps, finish: Finish, x: int, w: int, y: int, at: int, targets: int
) -> None:
    """Weighted sums for a row of tiles, in the same order as any other tile's, with fewer loads and no tables."""
    pixels, width, item = vectors.measures(kind)
    pixel, last = plan.channels * item, (plan.channels - width) * item
    channel, end = 0, at + taps.repeats * pixels * pixel
    while at < end:
        tile, index = vectors.zeros(kind), taps.first
        while index < taps.last:
            tap = read(_Tap, plan.taps, index)
            tile = vectors.slide(tile, plan.slides, x + channel + tap.x, plan.x_pixel, w + channel + tap.w, pixel)
            index += plan.slides
        tile = finished(kind, tile, finish, channel, at + channel, targets, width)
        vectors.store_spaced(tile, y + at + channel + words(targets)[0], pixel)
        if channel < last:
            channel = min(channel + width * item, last)
        else:
            channel, x, at = 0, x + pixels * plan.x_pixel, at + pixels * pixel


@functools.cache
def _kernel(how: int) -> Any:
    def slide(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
        plan, (pixels, width, item) = read(_Plan, record, 0), vectors.measures(kind)
        finish, w, y = located(plan.finish, arrays), words(arrays)[W], words(arrays)[Y]
        for task in range(start, stop):
            image, band = task // plan.band_count, read(_Band, plan.bands, task % plan.band_count)
            x, at = words(arrays)[X] + image * plan.x_image + band.x, image * plan.y_image + band.y
            for index in range(band.first_tile, band.last_tile):
                row = plan.tiles + index * (_TAPS_WORDS + 2 * pixels) * WORD
                taps, sources = read(_Taps, row, 0), row + _TAPS_WORDS * WORD
                targets = sources + pixels * WORD
                if how == WEIGHTED_SUMS and taps.repeats:
                    _slide_along(kind, plan, taps, finish, x + words(sources)[0], w, y, at, targets)
                    continue
                for step in range(0, plan.channels, width):
                    channel, tile = min(step, plan.channels - width) * item, vectors.zeros(kind)
                    if how == MAXIMA:
                        is_empty = taps.first_line == taps.last_line or taps.first == taps.last
                        tile = vectors.repeat(kind, w + is_empty * item)
                    for line_index in range(taps.first_line, taps.last_line):
                        line = read(_Tap, plan.taps, line_index)
                        for tap_index in range(taps.first, taps.last):
                            tap = read(_Tap, plan.taps, tap_index)
                            values = vectors.load_shifted(kind, x + channel + line.x, sources, tap.x)
                            if how == WEIGHTED_SUMS:
                                weights = vectors.load_row(kind, w + channel + line.w + tap.w)
                                tile = vectors.multiply_add(tile, values, weights)
                            elif how == SUMS:
                                tile = vectors.add(tile, values)
                            else:
                                tile = vectors.maximum(tile, values)
                    if how != MAXIMA:
                        tile = finished(kind, tile, finish, channel, at + channel, targets, width)
                    vectors.store(tile, y + at + channel, targets)
            if finish.entry:
                call_at(finish.entry, (at, at + band.size, worker, finish.program, arrays, 0))

    slide.__qualname__ = f"slide_{how}"
    return jit(slide)


def _tile_size(dtype: DType, channels: int) -> tuple[int, int]:
    """The pixels and the width of the tile that gets through this many channels soonest."""
    lanes = vector_code.VECTOR_BYTES // dtype.itemsize
    widths = [width for width in (2 * lanes, lanes, lanes // 2, min(lanes, 4), 1) if width <= channels]
    width = min(widths, key=lambda width: -(-channels // width) * (max(width / lanes, 1) + 0.3))
    return 4 if width > lanes else 8, width


def bind_stencil(
    context: Context,
    how: int,
    dtype: DType,
    x_shape: Ints,
    reaches: Sequence[Reach],
    window: Ints,
    epilogue: Epilogue = BARE,
) -> Callable[..., Array]:
    """A function from `x [N, C, ...]`, `w` and the epilogue's operands to a result that lies channels-last."""
    channels, item = x_shape[1] // (math.prod(window) if how == SHARES else 1), dtype.itemsize
    shape, order = (x_shape[0], channels, *(len(reach.count) for reach in reaches)), channels_last_order(len(x_shape))
    y_strides = dense_strides(shape, order, item)
    allocate, relay = context.allocator(shape, dtype, y_strides), relayer(context, x_shape, dtype, order)
    if 0 in shape:
        return lambda *arrays: allocate()
    pixels, width = _tile_size(dtype, channels)
    entry = job_entry(_kernel(SUMS if how == SHARES else how), vector_code.tile_kind(dtype, pixels, width))
    taps = math.prod(int(reach.count.max()) for reach in reaches)
    cycles = math.prod(shape) * (taps + 2 + epilogue.cycles) // min(width, vector_code.VECTOR_BYTES // item)
    slides = window[-1] * (how == WEIGHTED_SUMS and window[-1] in vectors.SLIDING_TAPS and reaches[-1].source_step == 1)
    tap_steps = [step * channels * item for step in element_strides(window)]

    def job(strides: Ints) -> Launch:
        steps = Steps(strides[2:], y_strides[2:], tap_steps, tap_steps if how == SHARES else [0] * len(window))
        own = plan_stencil(reaches, steps, pixels, -(-context.workers(cycles) // shape[0]), slides)
        tables = len(own.bands), own.bands, own.tiles, own.taps
        plan = _Plan(*tables, channels, slides, strides[-1], strides[0], y_strides[0], epilogue.record)
        return context.job(entry, shape[0] * len(own.bands), cycles, plan)

    @by_strides
    def plan(strides: Ints) -> Launch:
        if strides[1] == item or x_shape[1] == 1:
            return job(strides)
        launch = job(dense_strides(x_shape, order, item))
        return lambda x, *others: launch(relay(x), *others)

    return Head(dtype, allocate, plan)
