"""The one kernel of all integer convolutions and matrix products, and the plan that drives it.

A task takes a band of output rows. It stages the input rows that those read as int16, less their zero point and with
zeros round them, so that every window lies at the same offsets from its corner. Then it goes through the blocks of
output channels. A matrix product is a convolution of a picture one pixel wide.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import carray

from opscope_engine.backends.cpu.channels_last import aligned_empty
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.fixed_vectors import WIDTHS, dense_sums, depthwise_sums, pointer_at, rescale_to_bytes
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.pointers import address, ahead, pointer_to, stack_space
from opscope_engine.backends.cpu.scalars import scalar
from opscope_engine.memory import check_fits, check_room
from opscope_engine.ops.call import Value
from opscope_engine.ops.fixed.rescale import Rescale
from opscope_engine.ops.windows import Window
from opscope_engine.tensors import Array, DType

_CHUNK = 120
"""Pixels whose sums are rescaled together, while they are still in the first cache."""

_SUM_WORDS = _CHUNK * WIDTHS[-1] // 2
_BAND_PIXELS, _BAND_ELEMENTS = 512, 1 << 16
_BLOCKS_PER_TASK = 16
_OBJECT_HEADER = object.__basicsize__
_SLACK = WIDTHS[-1]
"""A block of channels, or the last pair of an odd run, may read past the staged rows. Its weights there are zero."""

_FIELDS = """height line item_size flip x_zero top left staged_line stride span band bands out_height out_width filters
    depthwise width terms blocks pieces own_weights out_size low high zero rectified rows_at blocks_at
    tables weights channels"""
_HEADER = np.dtype([(name, np.int64) for name in _FIELDS.split()])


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
    def run(self) -> int:
        return self.per_group * (self.kernel[1] if self.adjacent else 1)

    def blocks(self) -> Array:
        """For each block: its first input channel, its first filter, and its number of filters."""
        share = self.filters // self.sections
        section, start = np.meshgrid(np.arange(self.sections), np.arange(0, share, self.width), indexing="ij")
        channel = start if self.depthwise else section * self.per_group
        return np.stack([channel, section * share + start, np.minimum(share - start, self.width)], -1).reshape(-1, 3)


@dataclass(frozen=True, eq=False)
class Plan:
    header: Array
    tables: Array
    """The offsets of a window's terms, then those of a band's windows, then `Layout.blocks`."""
    tasks_per_picture: int


def loaded(context: Context, plan: Plan, weights: Array, channels: Array, y: Value) -> Callable[..., Array]:
    """The kernel for packed operands. It ignores all its inputs but the first."""
    header = plan.header.copy()
    header["tables"], header["weights"], header["channels"] = map(address, (plan.tables, weights, channels))
    at, held, shape, dtype = address(header), (header, plan.tables, weights, channels), shape_of(y), dtype_of(y)
    outputs, fields = math.prod(shape), header[0]
    tasks = int(outputs // (fields["out_height"] * fields["out_width"] * fields["filters"]) * plan.tasks_per_picture)
    work = outputs * (int(fields["terms"]) + 16) // 8
    alone = context.threads == 1

    def run(x: Array, w: Array, bias: Array | None = None) -> Array:
        x, result = np.ascontiguousarray(x), np.empty(shape, dtype)
        if alone:
            _multiply(0, tasks, at, id(x), id(result))
        else:
            context.parallel(_multiply_holding, tasks, work, at, x, result, held)
        return result

    return run


def _multiply_holding(start: int, stop: int, header: int, x: Array, y: Array, held: object) -> None:
    """After an interrupt a thread may run on alone, and must itself keep alive what it reads."""
    _multiply(start, stop, header, id(x), id(y))


def _shifts(how: Rescale) -> tuple[Array, Array]:
    """A factor of zero may have any exponent, and one below zero allows the quick rounding."""
    mantissas, exponents = how.parts()
    return mantissas, np.where(mantissas == 0, -1, exponents)


def plan_product(
    layout: Layout, sizes: tuple[int, ...], dtype: DType, placed: Window, x_zero: int, how: Rescale | None, own: bool
) -> Plan:
    """For pictures of `sizes` (height and width) and `dtype`. With `own`, each picture has weights of its own."""
    channels, (out_height, out_width) = layout.per_group * layout.groups, placed.output
    staged_line = (placed.begin[1] + sizes[1] + placed.end[1]) * channels
    stride, span = placed.strides[0], (layout.kernel[0] - 1) * placed.dilations[0] + 1
    most = max(min(_BAND_PIXELS // out_width, _BAND_ELEMENTS // (staged_line * stride)), 1)
    bands = -(-out_height // most)
    band = -(-out_height // bands)
    staged = ((band - 1) * stride + span, staged_line)
    check_room(check_fits("padded input", staged, np.dtype(np.int16), 2 * sizes[0] * sizes[1] * channels))

    runs = np.arange(1 if layout.adjacent else layout.kernel[1]) * placed.dilations[1] * channels
    corners = np.add.outer(np.arange(layout.kernel[0]) * placed.dilations[0] * staged_line, runs)
    offsets = np.add.outer(corners, np.arange(0, layout.run, 2))
    rows = np.add.outer(np.arange(band) * stride * staged_line, np.arange(out_width) * placed.strides[1] * channels)
    blocks = layout.blocks()
    pieces = -(-len(blocks) // _BLOCKS_PER_TASK) if bands < 4 else 1
    flip = 128 if dtype == np.int8 else 0

    header = np.zeros(1, _HEADER)
    fields = {
        "height": sizes[0],
        "line": sizes[1] * channels,
        "item_size": dtype.itemsize,
        "flip": flip,
        "x_zero": x_zero + flip,
        "top": placed.begin[0],
        "left": placed.begin[1] * channels,
        "staged_line": staged_line,
        "stride": stride,
        "span": span,
        "band": band,
        "bands": bands,
        "out_height": out_height,
        "out_width": out_width,
        "filters": layout.filters,
        "depthwise": layout.depthwise,
        "width": layout.width,
        "terms": offsets.size,
        "blocks": len(blocks),
        "pieces": pieces,
        "own_weights": own,
        "out_size": 4,
        "rows_at": offsets.size,
        "blocks_at": offsets.size + rows.size,
    }
    if how is not None:
        fields.update(out_size=1, low=how.low - how.zero, high=how.high - how.zero, zero=how.zero)
        fields.update(rectified=how.low >= how.zero and bool((_shifts(how)[1] < 0).all()))
    for name, value in fields.items():
        header[name] = value
    return Plan(header, np.concatenate([offsets, rows, blocks], axis=None).astype(np.int64), bands * pieces)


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
    depth = layout.kernel[0] * layout.kernel[1] * layout.per_group
    centred = w.reshape(-1, layout.filters, depth) - np.array(zero, np.int16).reshape(-1, 1)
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


@scalar
def _data_of(array_id: int) -> Any:
    """`pointers.address`, in compiled code."""
    return pointer_at(pointer_at(array_id + _OBJECT_HEADER, np.intp)[0], np.uint8)


@jit
def _multiply(start: int, stop: int, header: int, x_id: int, y_id: int) -> None:
    """`x` and `y` are C-ordered, and come by `id`: on a small layer, unpacking arrays takes as long as the sums."""
    plan = carray(pointer_at(header, _HEADER), 1)[0]
    width, terms, filters, out_size = plan.width, plan.terms, plan.filters, plan.out_size
    x, y, offsets = _data_of(x_id), _data_of(y_id), pointer_at(plan.tables, np.int64)
    w, channels = pointer_at(plan.weights, np.int16), pointer_at(plan.channels, np.int32)
    # `staged` is used in every round of the loop, which keeps it alive for the pointers into it.
    staged = np.empty(((plan.band - 1) * plan.stride + plan.span) * plan.staged_line + _SLACK, np.int16)
    totals, spare, limits = stack_space(y, _SUM_WORDS), stack_space(y, _SUM_WORDS), (plan.low, plan.high, plan.zero)
    for task in range(start, stop):
        piece, row = task % plan.pieces, task // plan.pieces % plan.bands * plan.band
        picture, rows = task // plan.pieces // plan.bands, min(plan.band, plan.out_height - row)
        if piece == 0 or task == start:
            source = ahead(x, picture * plan.height * plan.line * plan.item_size)
            _stage(plan, source, row * plan.stride, (rows - 1) * plan.stride + plan.span, pointer_to(staged, 0))
        pixels, first_pixel = rows * plan.out_width, (picture * plan.out_height + row) * plan.out_width
        blocks = range(plan.blocks * piece // plan.pieces, plan.blocks * (piece + 1) // plan.pieces)
        for done in range(0, pixels, _CHUNK):
            count, windows = min(_CHUNK, pixels - done), ahead(offsets, plan.rows_at + done)
            for block in blocks:
                about, bias = ahead(offsets, plan.blocks_at + 3 * block), ahead(channels, 4 * width * block)
                inputs, columns = pointer_to(staged, about[0]), about[2]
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
