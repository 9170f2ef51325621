"""The one kernel of all integer convolutions and matrix products, and the plan that drives it.

A task takes a band of output rows. It stages the input rows that those read as int16, less their zero point and with
zeros round them, so that every window lies at the same offsets from its corner. Then it goes through the blocks of
output channels. A matrix product is a convolution of a picture one pixel wide.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import aligned_empty
from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import Address, ahead, elements, read, stack_space, words
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.simd.fixed_vectors import WIDTHS, dense_sums, depthwise_sums, rescale_to_bytes
from opscope_engine.memory import check_fits, check_room
from opscope_engine.ops.call import Value
from opscope_engine.ops.fixed.rescale import Rescale
from opscope_engine.ops.windows import Window
from opscope_engine.tensors import Array

_CHUNK = 120
"""Pixels whose sums are rescaled together, while they are still in the first cache."""

_SUM_WORDS = _CHUNK * WIDTHS[-1] // 2
_BAND_PIXELS, _BAND_ELEMENTS = 512, 1 << 16
_SLACK = WIDTHS[-1]
"""A block of channels, or the last pair of an odd run, may read past the staged rows. Its weights there are zero."""

_SHORT = np.dtype(np.int16)


class _Plan(NamedTuple):
    """Lengths along a row count elements, not pixels."""

    height: int
    line: int
    item_size: int
    flip: int
    x_zero: int
    top: int
    left: int
    staged_line: int
    staged_size: int
    stride: int
    span: int
    band: int
    bands: int
    out_height: int
    out_width: int
    filters: int
    depthwise: int
    width: int
    terms: int
    blocks: int
    pieces: int
    own_weights: int
    offsets: Address
    """Of a window's terms, from its corner."""
    windows: Address
    """The corners of a band's windows."""
    block_table: Address
    out_size: int = 4
    low: int = 0
    high: int = 0
    zero: int = 0
    rectified: bool = False


@dataclass(frozen=True)
class Layout:
    """How filters `[filters, kernel height, kernel width, per_group]` are cut into blocks and terms."""

    filters: int
    kernel: tuple[int, ...]
    per_group: int
    groups: int
    adjacent: bool
    """Whether a row of a window is one run in memory."""

    @property
    def depthwise(self) -> bool:
        return self.per_group == 1 and self.groups == self.filters > 1

    @property
    def sections(self) -> int:
        """Runs of filters that share no block."""
        return 1 if self.depthwise else self.groups

    @property
    def width(self) -> int:
        return next((width for width in WIDTHS if width >= self.filters // self.sections), WIDTHS[-1])

    @property
    def depth(self) -> int:
        return self.kernel[0] * self.kernel[1] * self.per_group

    @property
    def run(self) -> int:
        return self.per_group * (self.kernel[1] if self.adjacent else 1)

    def blocks(self) -> Array:
        """For each block: its first input channel, its first filter, and its number of filters."""
        share = self.filters // self.sections
        section, start = np.meshgrid(np.arange(self.sections), np.arange(0, share, self.width), indexing="ij")
        channel = start if self.depthwise else section * self.per_group
        return np.stack([channel, section * share + start, np.minimum(share - start, self.width)], -1).reshape(-1, 3)


def _shifts(how: Rescale) -> tuple[Array, Array]:
    """A factor of zero may have any exponent, and one below zero allows the quick rounding."""
    mantissas, exponents = how.parts()
    return mantissas, np.where(mantissas == 0, -1, exponents)


def plan_product(
    context: Context, layout: Layout, x: Value, placed: Window, x_zero: int, how: Rescale | None, own: bool
) -> tuple[Launch, Ints]:
    """The launch takes the C-ordered `x [N, H, W, C]`, packed weights and channels, `y`, and int16 of this shape.

    With `own`, each picture has weights of its own.
    """
    (pictures, height, width, channels), (out_height, out_width) = shape_of(x), placed.output
    cycles = pictures * out_height * out_width * layout.filters * (layout.depth // 2 + 12) // 12
    workers, staged_line = context.workers(cycles), (placed.begin[1] + width + placed.end[1]) * channels
    stride, span = placed.strides[0], (layout.kernel[0] - 1) * placed.dilations[0] + 1
    bands = -(-out_height // max(min(_BAND_PIXELS // out_width, _BAND_ELEMENTS // (staged_line * stride)), 1))
    band, blocks = -(-out_height // bands), layout.blocks()
    # Threads need a few tasks each. Pieces of a band stage it again, so they are the second choice.
    pieces = 1 if workers == 1 else min(-(-2 * workers // max(pictures * bands, 1)), len(blocks))
    staged_size = ((band - 1) * stride + span) * staged_line + _SLACK
    check_room(check_fits("padded input", (workers, staged_size), _SHORT, 2 * workers * height * width * channels))

    runs = np.arange(1 if layout.adjacent else layout.kernel[1]) * placed.dilations[1] * channels
    corners = np.add.outer(np.arange(layout.kernel[0]) * placed.dilations[0] * staged_line, runs)
    offsets = np.add.outer(corners, np.arange(0, layout.run, 2))
    windows = np.add.outer(np.arange(band) * stride * staged_line, np.arange(out_width) * placed.strides[1] * channels)
    flip = 128 if x.dtype == np.int8 else 0
    picture = (height, width * channels, dtype_of(x).itemsize, flip, x_zero + flip)
    staging = (placed.begin[0], placed.begin[1] * channels, staged_line, staged_size, stride, span, band, bands)
    sums = (out_height, out_width, layout.filters, layout.depthwise, layout.width, offsets.size, len(blocks))
    plan = _Plan(*picture, *staging, *sums, pieces, own, offsets, windows, blocks)
    if how is not None:
        rectified = how.low >= how.zero and bool((_shifts(how)[1] < 0).all())
        low, high = how.low - how.zero, how.high - how.zero
        plan = plan._replace(out_size=1, low=low, high=high, zero=how.zero, rectified=rectified)
    return context.job(job_entry(_multiply, _SHORT), pictures * bands * pieces, cycles, plan), (workers, staged_size)


def _in_blocks(values: Array, layout: Layout) -> Array:
    """`[..., filters, n]` as `[..., blocks, n, width]`, filled up with zeros."""
    share, length = layout.filters // layout.sections, values.shape[-1]
    values = values.reshape(-1, share, length)
    if share % layout.width:
        values = np.pad(values, ((0, 0), (0, -share % layout.width), (0, 0)))
    return values.reshape(-1, layout.width, length).swapaxes(1, 2)


def pack_weights(w: Array, zero: Any, layout: Layout) -> Array:
    """One or more sets of filters, less their zero point (one, or one each), as int16.

    They lie as `[blocks, terms, width, 2]`, or if depthwise as `[blocks, terms, width]`.
    """
    centred = w.reshape(-1, layout.filters, layout.depth) - np.array(zero, np.int16).reshape(-1, 1)
    if layout.depthwise:
        return _aligned(_in_blocks(centred, layout))
    runs = centred.reshape(len(centred), layout.filters, -1, layout.run)
    if layout.run % 2:
        runs = np.pad(runs, ((0, 0), (0, 0), (0, 0), (0, 1)))
    pairs = np.ascontiguousarray(runs).reshape(len(runs), layout.filters, -1).view(np.int32)
    return _aligned(_in_blocks(pairs, layout)).view(np.int16)


def pack_channels(bias: Array | None, how: Rescale | None, layout: Layout) -> Array:
    """int32 `[blocks, 4, width]`: the bias, the mantissa, and the shifts left and right."""
    table = np.zeros((layout.filters, 4), np.int32)
    if bias is not None:
        table[:, 0] = bias
    if how is not None:
        mantissas, exponents = _shifts(how)
        table[:, 1], table[:, 2], table[:, 3] = mantissas, np.maximum(exponents, 0), np.maximum(-exponents, 0)
    return _aligned(_in_blocks(table, layout))


def _aligned(values: Array) -> Array:
    copy = aligned_empty(values.shape, values.dtype)
    copy[...] = values
    return copy.ravel()


@scalar
def _stage(plan: Any, picture: Any, first: int, count: int, staged: Any) -> None:
    """Rows `first` to `first + count` of the padded picture, which is given as bytes."""
    line, staged_line, left = plan.line, plan.staged_line, plan.left
    # In 16 bits, or the loops would be vectorised in 64.
    flip, zero = np.int16(plan.flip), np.int16(plan.x_zero)
    top = min(max(plan.top - first, 0), count)
    bottom = min(max(plan.top + plan.height - first, top), count)
    rows, step = bottom - top, staged_line
    if staged_line > line or rows < count:
        for i in range(count * staged_line):
            staged[i] = 0
    source = ahead(picture, (first + top - plan.top) * line * plan.item_size)
    target = ahead(staged, top * staged_line + left)
    if staged_line == line:
        rows, line = 1, line * rows
    for _ in range(rows):
        if plan.item_size == 1:
            for i in range(line):
                target[i] = (source[i] ^ flip) - zero
        else:
            for i in range(line):
                target[i] = source[2 * i] + (source[2 * i + 1] << 8) - zero
        source, target = ahead(source, line * plan.item_size), ahead(target, step)


@scalar
def _copy_rows(source: Any, source_step: int, target: Any, target_step: int, count: int, length: int) -> None:
    for _ in range(count):
        for i in range(length):
            target[i] = source[i]
        source, target = ahead(source, source_step), ahead(target, target_step)


@jit
def _multiply(start: int, stop: int, worker: int, plan_at: int, arrays: int, kind: Any) -> None:
    plan, starts = read(_Plan, plan_at, 0), words(arrays)
    width, terms, filters, out_size = plan.width, plan.terms, plan.filters, plan.out_size
    x, w, channels = elements(np.uint8, starts[0]), elements(kind, starts[1]), elements(np.int32, starts[2])
    y, staged = elements(np.uint8, starts[3]), ahead(elements(kind, starts[4]), worker * plan.staged_size)
    offsets = words(plan.offsets)
    totals, spare, limits = stack_space(y, _SUM_WORDS), stack_space(y, _SUM_WORDS), (plan.low, plan.high, plan.zero)
    for task in range(start, stop):
        piece, row = task % plan.pieces, task // plan.pieces % plan.bands * plan.band
        picture, rows = task // plan.pieces // plan.bands, min(plan.band, plan.out_height - row)
        if piece == 0 or task == start:
            source = ahead(x, picture * plan.height * plan.line * plan.item_size)
            _stage(plan, source, row * plan.stride, (rows - 1) * plan.stride + plan.span, staged)
        pixels, first_pixel = rows * plan.out_width, (picture * plan.out_height + row) * plan.out_width
        blocks = range(plan.blocks * piece // plan.pieces, plan.blocks * (piece + 1) // plan.pieces)
        for done in range(0, pixels, _CHUNK):
            count, windows = min(_CHUNK, pixels - done), ahead(words(plan.windows), done)
            for block in blocks:
                about, bias = ahead(words(plan.block_table), 3 * block), ahead(channels, 4 * width * block)
                inputs, columns = ahead(staged, about[0]), about[2]
                before = (picture * plan.own_weights * plan.blocks + block) * terms * width
                if plan.depthwise:
                    depthwise_sums(width, inputs, windows, count, offsets, terms, ahead(w, before), bias, totals)
                else:
                    dense_sums(width, inputs, windows, count, offsets, terms, ahead(w, 2 * before), bias, totals)
                target = ahead(y, ((first_pixel + done) * filters + about[1]) * out_size)
                # A block that is not full would write over its neighbour, so it goes by way of `spare`.
                direct = out_size == 1 and columns == width
                results, step = (target, filters) if direct else (spare if out_size == 1 else totals, width * out_size)
                if out_size == 1:
                    rescale_to_bytes(width, plan.rectified, totals, count, ahead(bias, width), limits, results, step)
                if not direct:
                    _copy_rows(results, step, target, filters * out_size, count, columns * out_size)
