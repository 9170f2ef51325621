"""The one kernel of all integer convolutions and matrix products, and the plan that drives it.

A task takes a band of output rows. It stages the input rows that those read with their padding, so that every window
lies at the same offsets from its corner. Then it goes through the blocks of output channels. A matrix product is a
convolution of a picture one pixel wide.

Pairs of int16 have their zero points taken off beforehand. For quads of bytes that is done to the sums:

    Σ (x − x_zero)(w − w_zero) = Σ x w − x_zero Σ (w − w_zero) − w_zero Σ x
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opscope_engine.backends.cpu.context import CYCLES_PER_THREAD, Context, Launch
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import WORD, Address, ahead, elements, read, stack_space, words
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.quantised.fixed_packing import (
    QUAD_HEADER,
    Layout,
    mantissas_and_exponents,
    pack_ones,
)
from opscope_engine.backends.cpu.layouts import Ints
from opscope_engine.backends.cpu.operands import dtype_of, shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.simd import fixed_vectors
from opscope_engine.backends.cpu.simd.fixed_vectors import STREAMS, WIDTHS
from opscope_engine.memory import check_fits, check_room
from opscope_engine.ops.call import Value
from opscope_engine.ops.fixed.rescale import Rescale
from opscope_engine.ops.windows import Window
from opscope_engine.tensors import DType

_CHUNK = 120
"""Pixels whose sums are rescaled together, while they are still in the first cache."""

STAGING_BYTES = 1 << 19
"""The least that a thread gets. So its share of a buffer is the same in most layers, and stays in its own cache."""

_TILE_ROWS = 24
"""A multiple of the height of every tile."""

_LONG_JOB = 400_000
"""From this many cycles, threads have several tasks each, so that one which comes late holds nobody up."""

_NARROWEST, _BLOCK_WORDS = WIDTHS[0], WIDTHS[-1] // 2
_SUM_WORDS, _STREAM_WORDS = _CHUNK * _BLOCK_WORDS, STREAMS * _BLOCK_WORDS
_BAND_PIXELS, _BAND_BYTES = 512, 1 << 17
_SLACK = 2 * WIDTHS[-1]
"""A block of channels, or the last term of a run, may read this far past the staged rows. Its weights there are 0."""

_BYTE = np.dtype(np.uint8)
_X, _W, _REPEATS, _CHANNELS, _Y, _STAGED, _X_ZERO, _SCALES, _SHIFTS = range(9)
_SUMS, _RESCALED, _BYTES, _FLOATS = range(4)


@dataclass(frozen=True)
class Scaling:
    """The sums in float32, times a scale: then rounded to bytes round `zero`, or as floats plus a shift."""

    dtype: DType
    scales: int
    """How many there are: one, or one for each filter."""
    shifts: int = 1
    zero: int = 0


Ending: TypeAlias = Rescale | Scaling | None
"""What becomes of the sums."""


class _Staging(NamedTuple):
    """Lengths along a row count elements, not pixels."""

    height: int
    line: int
    item_size: int
    flip: int
    top: int
    left: int
    staged_line: int
    quads: int


class _Ending(NamedTuple):
    how: int = _SUMS
    out_size: int = 4
    low: int = 0
    high: int = 0
    zero: int = 0
    rectified: bool = False
    scale_step: int = 0
    shift_step: int = 0


class _Plan(NamedTuple):
    staging: Address
    ending: Address
    x_zero: int
    fed_zero: int
    own_bytes: int
    staged_bytes: int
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
    block_bytes: int
    pieces: int
    streams: int
    own_weights: int
    offsets: Address
    """Of a window's terms, from its corner."""
    windows: Address
    """The corners of a band's windows."""
    block_table: Address
    ones: Address
    """0, unless quads have weights with a zero point."""


def _ending(how: Ending) -> _Ending:
    if isinstance(how, Rescale):
        rectified = how.low >= how.zero and bool((mantissas_and_exponents(how)[1] < 0).all())
        return _Ending(_RESCALED, 1, how.low - how.zero, how.high - how.zero, how.zero, rectified)
    if how is None:
        return _Ending()
    if how.dtype == np.float32:
        return _Ending(_FLOATS, scale_step=how.scales > 1, shift_step=how.shifts > 1)
    limits = np.iinfo(how.dtype)
    return _Ending(_BYTES, 1, limits.min - how.zero, limits.max - how.zero, how.zero, scale_step=how.scales > 1)


def _cuts(layout: Layout, pictures: int, placed: Window, row_bytes: int, workers: int, cycles: int) -> tuple[int, int]:
    """The output rows in a band, and into how many pieces its blocks are cut."""
    height, width = placed.output
    bands = -(-height // max(min(_BAND_PIXELS // width, _BAND_BYTES // row_bytes), 1))
    # Each thread reads all of the operand that is not cut, so that should be the smaller.
    by_rows = layout.filters * layout.depth * layout.item_size < height * row_bytes and height >= workers
    if workers > 1 and by_rows and pictures < 4 * workers:
        bands = -(-bands // workers) * workers
    band = -(-height // bands)
    if width == 1 and not (workers > 1 and by_rows):
        band = min(-(-band // _TILE_ROWS) * _TILE_ROWS, height)
    wanted = 4 * workers if workers > 1 and cycles > _LONG_JOB and not by_rows else workers
    return band, min(-(-wanted // max(pictures * -(-height // band), 1)), len(layout.blocks()))


def plan_product(
    context: Context,
    layout: Layout,
    x: Value,
    placed: Window,
    x_zero: int | None,
    how: Ending,
    own: bool,
    sums_windows: bool,
) -> tuple[Launch, Ints]:
    """The launch takes the C-ordered `x [N, H, W, C]`, `Packed` weights, the channels, `y`, and bytes of this shape.

    Then follow the zero point of `x`, which is read if it is not given here, and a `Scaling`'s scales and shifts.
    With `own`, each picture has weights of its own. `sums_windows` is for quads whose weights have a zero point.
    """
    (pictures, height, width, channels), (out_height, out_width) = shape_of(x), placed.output
    # A few rows wait for their weights instead of for the multipliers.
    cycles = pictures * max(out_height * out_width, 4) * layout.filters * (layout.depth // 2 + 12) // 12
    # A short layer is shared too, or one thread would first have to fetch the other's half of the input.
    cycles = max(cycles, min(4 * cycles, 2 * CYCLES_PER_THREAD))
    workers, item = context.workers(cycles), layout.item_size
    staged_line, pixel = (placed.begin[1] + width + placed.end[1]) * channels, channels * item
    stride, span, row = placed.strides[0], (layout.kernel[0] - 1) * placed.dilations[0] + 1, staged_line * item
    band, pieces = _cuts(layout, pictures, placed, row * stride, workers, cycles)
    staged_bytes = -(-(((band - 1) * stride + span) * row + _SLACK) // 128) * 128
    check_room(check_fits("padded input", (workers, staged_bytes), _BYTE, 2 * workers * height * width * channels))

    runs = np.arange(1 if layout.adjacent else layout.kernel[1]) * placed.dilations[1] * pixel
    corners = np.add.outer(np.arange(layout.kernel[0]) * placed.dilations[0] * row, runs)
    offsets = np.add.outer(corners, np.arange(0, layout.run * item, 4))
    windows = np.add.outer(np.arange(band) * stride * row, np.arange(out_width) * placed.strides[1] * pixel)
    # After the staged rows, a thread lists the offsets of a block whose terms may each come twice.
    own_bytes = max(staged_bytes + 2 * offsets.nbytes * layout.quads, STAGING_BYTES)
    picture = (height, width * channels, dtype_of(x).itemsize, 128 if x.dtype == np.int8 else 0)
    staging = _Staging(*picture, placed.begin[0], placed.begin[1] * channels, staged_line, layout.quads)
    blocks, bands = layout.blocks() * (item, 1, 1), -(-out_height // band)
    is_one_row = layout.quads and out_height * out_width == layout.groups == 1
    streams = STREAMS if is_one_row and len(blocks) >= STREAMS * pieces else 1
    block_bytes = (offsets.size + QUAD_HEADER * layout.quads) * layout.width * (2 if layout.depthwise else 4)
    parts = np.array(staging, np.int64), np.array(_ending(how), np.int64), (x_zero or 0) + staging.flip, x_zero is None
    rows = own_bytes, staged_bytes, stride, span, band, bands, out_height, out_width
    sums = layout.filters, layout.depthwise, layout.width, offsets.size, len(blocks), block_bytes, pieces, streams, own
    plan = _Plan(*parts, *rows, *sums, offsets, windows, blocks, pack_ones(layout) if sums_windows else 0)
    return context.job(job_entry(_multiply, _BYTE), pictures * bands * pieces, cycles, plan), (workers, own_bytes)


@scalar
def _stage(how: _Staging, picture: int, first: int, count: int, x_zero: int, staged: int) -> None:
    """Rows `first` to `first + count` of the padded picture."""
    line, size = how.line, 1 if how.quads else 2
    # In 16 bits, or the loops would be vectorised in 64.
    flip, zero = np.int16(how.flip), np.int16(x_zero)
    top = min(max(how.top - first, 0), count)
    rows = min(max(how.top + how.height - first, top), count) - top
    if how.staged_line > line or rows < count:
        padding, filling = elements(np.uint8, staged), np.uint8(x_zero if how.quads else 0)
        for i in range(count * how.staged_line * size):
            padding[i] = filling
    source = elements(np.uint8, picture + (first + top - how.top) * line * how.item_size)
    target = staged + (top * how.staged_line + how.left) * size
    if how.staged_line == line:
        rows, line = 1, line * rows
    for _ in range(rows):
        as_bytes, as_shorts = elements(np.uint8, target), elements(np.int16, target)
        if how.quads:
            for i in range(line):
                as_bytes[i] = source[i] ^ flip
        elif how.item_size == 1:
            for i in range(line):
                as_shorts[i] = (source[i] ^ flip) - zero
        else:
            for i in range(line):
                as_shorts[i] = source[2 * i] + (source[2 * i + 1] << 8) - zero
        source, target = ahead(source, line * how.item_size), target + how.staged_line * size


@scalar
def _copy_rows(source: int, source_step: int, target: int, target_step: int, count: int, length: int) -> None:
    """The rows are too short for a loop of their own, so this goes down the columns."""
    for at in range(0, length - length % WORD, WORD):
        for row in range(count):
            words(target + row * target_step + at)[0] = words(source + row * source_step + at)[0]
    for at in range(length - length % WORD, length):
        for row in range(count):
            elements(np.uint8, target + row * target_step)[at] = elements(np.uint8, source + row * source_step)[at]


@scalar
def _block_of(floats: int, step: int, first: int, columns: int, width: int, room: int) -> int:
    """The address of a block's share of these floats. It is `room`, if they do not fill the block as they lie."""
    if step and columns == width:
        return floats + 4 * first
    for column in range(width):
        elements(np.float32, room)[column] = elements(np.float32, floats)[(first + min(column, columns - 1)) * step]
    return room


@scalar
def _finish(plan: _Plan, starts: Any, totals: int, count: int, factors: int, pixel: int, about: Any) -> None:
    """The sums of a block go to `y`, from this pixel on."""
    ending, width, first, columns = read(_Ending, plan.ending, 0), plan.width, about[1], about[2]
    size, limits = ending.out_size, (ending.low, ending.high, ending.zero)
    target, target_step = starts[_Y] + (pixel * plan.filters + first) * size, plan.filters * size
    # A block that is not full would write over its neighbour, so it is finished in place and then copied.
    direct = columns == width
    y, step = (target, target_step) if direct else (totals, 4 * width)
    if ending.how == _RESCALED:
        fixed_vectors.rescale_to_bytes(width, ending.rectified, totals, count, factors, limits, y, step)
    elif ending.how == _SUMS:
        fixed_vectors.store_sums(width, totals, count, y, step)
    else:
        scales = _block_of(starts[_SCALES], ending.scale_step, first, columns, width, stack_space(y, _BLOCK_WORDS))
        if ending.how == _BYTES:
            fixed_vectors.scale_to_bytes(width, totals, count, scales, limits, y, step)
        else:
            shifts = _block_of(starts[_SHIFTS], ending.shift_step, first, columns, width, stack_space(y, _BLOCK_WORDS))
            fixed_vectors.scale_to_floats(width, totals, count, scales, shifts, y, step)
    if not direct:
        _copy_rows(y, step, target, target_step, count, columns * size)


@scalar
def _weights_of(plan: _Plan, starts: Any, picture: int, block: int) -> tuple[int, Any, int]:
    """Where a block's weights begin, and which and how many of its terms come again."""
    repeats, own = words(starts[_REPEATS]), picture * plan.own_weights * plan.blocks + block
    w = starts[_W] + own * plan.block_bytes + (repeats[own] - repeats[0]) * 4 * plan.width
    return w, ahead(repeats, repeats[own]), repeats[own + 1] - repeats[own]


@scalar
def _sum_streams(plan: _Plan, starts: Any, picture: int, first: int, step: int, last: int, x: int, sums: int) -> None:
    """The bias and the usual terms of one row, for blocks that are `step` apart. The `last` stands in for any after."""
    streams, line = stack_space(x, _STREAM_WORDS), 4 * plan.width
    for stream in range(STREAMS):
        block = min(first + stream * step, last)
        words(streams)[2 * stream] = _weights_of(plan, starts, picture, block)[0] + QUAD_HEADER * line
        words(streams)[2 * stream + 1] = starts[_CHANNELS] + 4 * line * block
    fixed_vectors.streamed_quad_sums(plan.width, x, plan.offsets, plan.terms, streams, sums)


@scalar
def _sum_quads(plan: _Plan, x: int, shape: Any, weights: Any, bias: int, x_zero: int, listed: int, totals: int) -> None:
    """`listed` begins with the offsets of the usual terms. With several streams, `bias` includes those terms."""
    (w, repeated, repeats), width, line = weights, plan.width, 4 * plan.width
    zero_at, moved_bias, skipped = stack_space(x, 1), stack_space(x, _BLOCK_WORDS), plan.terms * (plan.streams > 1)
    elements(np.int32, zero_at)[0] = x_zero
    fixed_vectors.subtract_outer(width, bias, 1, zero_at, w, moved_bias)
    for place in range(repeats):
        words(listed)[plan.terms + place] = words(plan.offsets)[repeated[place]]
    offsets = (listed if repeats else plan.offsets) + skipped * WORD
    rest = (shape[0], shape[1], offsets, plan.terms + repeats - skipped)
    fixed_vectors.quad_sums(width, x, rest, w + (QUAD_HEADER + skipped) * line, moved_bias, totals)


@jit
def _multiply(start: int, stop: int, worker: int, record: int, arrays: int, kind: Any) -> None:
    plan, starts = read(_Plan, record, 0), words(arrays)
    staging, width, line = read(_Staging, plan.staging, 0), plan.width, 4 * plan.width
    staged, repeats = starts[_STAGED] + worker * plan.own_bytes, words(starts[_REPEATS])
    totals, window_sums = stack_space(record, _SUM_WORDS), stack_space(record, _SUM_WORDS)
    listed, streamed = staged + plan.staged_bytes, stack_space(record, _STREAM_WORDS)
    for term in range(plan.terms if repeats[repeats[0] - 1] > repeats[0] else 0):
        words(listed)[term] = words(plan.offsets)[term]
    x_zero = np.int64(elements(np.uint8, starts[_X_ZERO])[0]) ^ staging.flip if plan.fed_zero else plan.x_zero
    for task in range(start, stop):
        piece, row = task % plan.pieces, task // plan.pieces % plan.bands * plan.band
        picture, rows = task // plan.pieces // plan.bands, min(plan.band, plan.out_height - row)
        if piece == 0 or task == start:
            source = starts[_X] + picture * staging.height * staging.line * staging.item_size
            _stage(staging, source, row * plan.stride, (rows - 1) * plan.stride + plan.span, x_zero, staged)
        pixels, first_pixel = rows * plan.out_width, (picture * plan.out_height + row) * plan.out_width
        first, end = plan.blocks * piece // plan.pieces, plan.blocks * (piece + 1) // plan.pieces
        step = (end - first - 1) // plan.streams + 1
        for done in range(0, pixels, _CHUNK):
            count, summed = min(_CHUNK, pixels - done), 0
            shape = (plan.windows + done * WORD, count, plan.offsets, plan.terms)
            for leader in range(first, first + step):
                if plan.streams > 1:
                    _sum_streams(plan, starts, picture, leader, step, end - 1, staged, streamed)
                for stream, block in enumerate(range(leader, end, step)):
                    about, bias = words(plan.block_table + 3 * WORD * block), starts[_CHANNELS] + 4 * line * block
                    x, weights = staged + about[0], _weights_of(plan, starts, picture, block)
                    if plan.depthwise:
                        fixed_vectors.depthwise_sums(width, x, shape, weights[0], bias, totals)
                    elif staging.quads:
                        begun = streamed + stream * line if plan.streams > 1 else bias
                        _sum_quads(plan, x, shape, weights, begun, x_zero, listed, totals)
                    else:
                        fixed_vectors.pair_sums(width, x, shape, weights[0], bias, totals)
                    if plan.ones:
                        if summed != x:
                            summed, ones = x, plan.ones + 4 * _NARROWEST
                            fixed_vectors.narrow_quad_sums(_NARROWEST, x, shape, ones, plan.ones, window_sums)
                        fixed_vectors.subtract_outer(width, totals, count, window_sums, weights[0] + line, totals)
                    _finish(plan, starts, totals, count, bias + line, first_pixel + done, about)
