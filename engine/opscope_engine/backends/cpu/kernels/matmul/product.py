"""The register-tiled product under every dense convolution, matrix product and recurrent step.

    y[item, row, column] = Σ x[item's start + sources[row] + offsets[term]] × w[item, term, column]

A row is a matrix's row or a convolution's window, read in place through the two tables, whatever its strides.
The order of the terms depends on the shapes alone, so the bits do not change with the tile, the strides or the threads.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import aligned_empty
from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import WORD, Address, Record, call_at, read, words
from opscope_engine.backends.cpu.kernels.matmul.epilogue import Epilogue, W, X, Y, finished, located
from opscope_engine.backends.cpu.kernels.matmul.sweeps import PASS_TERMS, RowClass, Sweep, plan_sweeps
from opscope_engine.backends.cpu.kernels.movement.copying import copy_into
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.simd import vector_code, vectors
from opscope_engine.tensors import Array, DType

_CACHE_BYTES = 192 << 10
"""Of the second-level cache, for the rows of `x` that meet each panel in turn, or for results that await a program."""

_TILES = (
    [(6, 4, 1.0), (8, 3, 1.05), (8, 2, 1.1), (8, 1, 1.6)]
    if vector_code.REGISTERS >= 32
    else [(6, 2, 1.0), (4, 3, 1.05), (8, 1, 1.6)]
)
"""Rows, vectors in a row, and the relative time for a multiply-add. Sums and operands together fit the registers."""

_ONE_THREAD = Context(1)
_ZERO = np.zeros(1, np.int64)


@functools.cache
def tile_size(dtype: DType, columns: int) -> tuple[int, int]:
    """The rows and width of the tile that gets through this many columns soonest."""
    lanes = vector_code.VECTOR_BYTES // dtype.itemsize

    def time(tile: tuple[int, int, float]) -> float:
        _, across, pace = tile
        return -(-columns // (across * lanes)) * across * pace

    rows, across, _ = min(_TILES, key=time)
    return rows, across * lanes


def pack_weights(w: Array, dtype: DType, context: Context | None = None) -> Array:
    """`w [..., terms, columns]` as panels `[..., panel, terms, width]`, the last one filled up with zeros.

    Weights that are packed for one call only should name the `context`, for its threads and its memory.
    """
    *items, terms, columns = w.shape
    width = tile_size(dtype, columns)[1]
    whole, rest = divmod(columns, width)
    packed = (context.empty if context else aligned_empty)((*items, whole + bool(rest), terms, width), dtype)
    copy = functools.partial(copy_into, context or _ONE_THREAD)
    if whole:
        panels = w[..., : whole * width].reshape(*items, terms, whole, width).swapaxes(-2, -3)
        copy(packed[..., :whole, :, :], panels)
    if rest:
        last = packed[..., whole, :, :]
        copy(last, np.ndarray(last.shape, dtype, _ZERO, 0, (0,) * last.ndim))
        copy(last[..., :rest], w[..., whole * width :])
    return packed


class _Task(NamedTuple):
    """A block of rows by some panels of columns. The first four are offsets in bytes."""

    x: int
    w: int
    y: int
    channel: int
    first_sweep: int
    last_sweep: int
    rows: int
    columns: int


class _Plan(NamedTuple):
    tasks: Address
    sweeps: Address
    tables: Address
    offsets: Address
    terms: int
    spills: int
    row_step: int
    finish: Address


@jit
def _multiply(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
    plan, (height, width, item) = read(_Plan, record, 0), vectors.measures(kind)
    finish, line = located(plan.finish, arrays), width * item
    for index in range(start, stop):
        task = read(_Task, plan.tasks, index)
        x, panels = words(arrays)[X] + task.x, (task.columns - 1) // width + 1
        for turn in range(panels):
            # A narrow last panel goes first, and writes on into the rows below.
            panel = (turn - 1 if turn else panels - 1) if plan.spills else turn
            at, channel, columns = task.y + panel * line, task.channel + panel * line, task.columns - panel * width
            y = words(arrays)[Y] + at
            for number in range(task.first_sweep, task.last_sweep):
                sweep = read(Sweep, plan.sweeps, number)
                w = words(arrays)[W] + task.w + (panel * plan.terms + sweep.first_term) * line
                ahead, offsets = w + sweep.terms * line, plan.offsets + sweep.first_term * WORD
                for row in range(0, sweep.rows, height):
                    left = x, sweep.sources + row * WORD, sweep.rows - row, offsets, sweep.in_runs
                    tile = vectors.product(kind, left, (w, ahead, sweep.pace), sweep.terms)
                    ahead, targets = ahead + sweep.terms * sweep.pace, sweep.targets + row * WORD
                    if sweep.adds:
                        tile = vectors.add_loaded(tile, y, targets, columns)
                    if sweep.ends:
                        tile = finished(kind, tile, finish, channel, at, targets, columns)
                    if columns >= width or row <= sweep.last_spill:
                        vectors.store(tile, y, targets)
                    else:
                        vectors.store_part(tile, y, targets, columns)
        if finish.entry:
            size = task.rows * plan.row_step if task.columns * item == plan.row_step else task.columns * item
            for first in range(task.y, task.y + task.rows * plan.row_step, max(size, plan.row_step)):
                call_at(finish.entry, (first, first + size, worker, finish.program, arrays, 0))


@jit
def _multiply_row(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
    """The same for a single row. Four panels at a time keep the multipliers busy, as the rows of a tile would."""
    plan, (_, width, item) = read(_Plan, record, 0), vectors.measures(kind)
    finish, line = located(plan.finish, arrays), width * item
    for index in range(start, stop):
        task = read(_Task, plan.tasks, index)
        x, last, size = words(arrays)[X] + task.x, (task.columns - 1) // width, plan.terms * line
        targets = read(Sweep, plan.sweeps, task.first_sweep).targets
        for first in range(0, last + 1, 4):
            w = words(arrays)[W] + task.w + first * size
            # Past the last panel, that one is read again.
            more = last - first
            w1, w2, w3 = w + min(1, more) * size, w + min(2, more) * size, w + min(3, more) * size
            sum0 = sum1 = sum2 = sum3 = vectors.zeros(kind)
            for number in range(task.first_sweep, task.last_sweep):
                sweep = read(Sweep, plan.sweeps, number)
                part0 = part1 = part2 = part3 = vectors.zeros(kind)
                for term in range(sweep.first_term, sweep.first_term + sweep.terms):
                    value, at = vectors.repeat(kind, x + words(plan.offsets)[term]), term * line
                    part0 = vectors.multiply_add(part0, value, vectors.load_row(kind, w + at))
                    part1 = vectors.multiply_add(part1, value, vectors.load_row(kind, w1 + at))
                    part2 = vectors.multiply_add(part2, value, vectors.load_row(kind, w2 + at))
                    part3 = vectors.multiply_add(part3, value, vectors.load_row(kind, w3 + at))
                sum0, sum1 = vectors.add(sum0, part0), vectors.add(sum1, part1)
                sum2, sum3 = vectors.add(sum2, part2), vectors.add(sum3, part3)
            for panel in range(first, min(first + 4, last + 1)):
                at, columns = task.y + panel * line, task.columns - panel * width
                tile = finished(kind, sum0, finish, task.channel + panel * line, at, targets, columns)
                sum0, sum1, sum2 = sum1, sum2, sum3
                if columns >= width:
                    vectors.store(tile, words(arrays)[Y] + at, targets)
                else:
                    vectors.store_part(tile, words(arrays)[Y] + at, targets, columns)
        if finish.entry:
            call_at(finish.entry, (task.y, task.y + task.columns * item, worker, finish.program, arrays, 0))


@dataclass(frozen=True)
class Product:
    """`items` has a row for each independent product: its start in `x`, the index of its weights, its start in `y`,
    and its start in a vector of channels. The rows of one item's result lie `row_step` apart. All count bytes.
    """

    dtype: DType
    items: Array
    sources: Array
    offsets: Array
    columns: int
    row_step: int
    classes: Sequence[RowClass] = ()
    """By default, all rows use all terms."""


def _cuts(product: Product, workers: int, has_program: bool) -> tuple[int, int]:
    """Into how many blocks the rows are cut, and into how many parts the columns."""
    item, rows, terms = product.dtype.itemsize, len(product.sources), len(product.offsets)
    height, width = tile_size(product.dtype, product.columns)
    tiles, panels = -(-rows // height), -(-product.columns // width)
    block_tiles = min(max(_CACHE_BYTES // max(terms * item * height, 1), 16), 32)
    blocks = -(-tiles // block_tiles)
    parts = -(-(rows // blocks) * product.columns * item // _CACHE_BYTES) if has_program else 1
    if workers > 1 and len(product.items) * blocks < 8 * workers:
        # Each thread reads all of the operand that is not cut, so that should be the smaller. But where the two
        # are near, whole rows win: they are still in the cache of the thread that made them.
        if (2 * rows < product.columns and panels >= workers) or tiles < workers:
            parts = max(parts, 4 * workers)
        else:
            blocks = -(-max(blocks, min(tiles // 8, 2 * workers)) // workers) * workers
    return min(blocks, tiles), max(min(parts, panels), 1)


def product_job(product: Product, epilogue: Epilogue, workers: int) -> tuple[int, int, _Plan]:
    """The kernel, its number of tasks, and its plan, for a product that is not empty."""
    item, rows, terms = product.dtype.itemsize, len(product.sources), len(product.offsets)
    height, width = tile_size(product.dtype, product.columns)
    tiles, panels = -(-rows // height), -(-product.columns // width)
    blocks, parts = _cuts(product, workers, bool(epilogue.finish.entry))
    steps = np.arange(blocks + 1)
    # Many blocks are of one size, to share their tables. A few are as even as can be, to share the work.
    block_edges = steps * -(-tiles // blocks) if blocks > 16 * workers else steps * tiles // blocks
    edges = np.unique(np.minimum(block_edges * height, rows))
    firsts, counts = edges[:-1], np.diff(edges)
    spills = parts == 1 and product.columns * item == product.row_step and product.columns % width > 0
    sweeps = plan_sweeps(
        product.classes or [RowClass(np.arange(rows), [(0, terms)])],
        product.sources,
        product.offsets,
        edges,
        row_step=product.row_step,
        item=item,
        height=height,
        ahead=width * item if len(product.items) * panels > 1 or terms > PASS_TERMS else 0,
        spill=(width - 1) // product.columns + 1 if spills else None,
    )
    bounds = np.minimum(np.arange(parts + 1) * panels // parts * width, product.columns)[:, None]
    column = bounds[:-1] * item
    x, w, y, channel = np.asarray(product.items).T[..., None, None]
    # Those of `_Task`, each `[item, part, block]` or what broadcasts to that.
    fields = (
        x + product.sources[firsts],
        (w * panels * width * item + column) * terms,
        y + column + firsts * product.row_step,
        channel + column,
        sweeps.bounds[:-1],
        sweeps.bounds[1:],
        counts,
        np.diff(bounds, axis=0),
    )
    tasks = np.empty((len(product.items), parts, len(firsts), len(fields)), np.int64)
    for place, field in enumerate(fields):
        tasks[..., place] = field
    offsets, tables = product.offsets.astype(np.int64), Record(sweeps.rows)
    plan = _Plan(tasks, sweeps.table, tables, offsets, terms, spills, product.row_step, epilogue.record)
    multiply, height = (_multiply_row, 1) if rows == 1 else (_multiply, height)
    return job_entry(multiply, vector_code.tile_kind(product.dtype, height, width)), tasks[..., 0].size, plan


def product_cycles(product: Product, epilogue: Epilogue) -> int:
    height, width = tile_size(product.dtype, product.columns)
    # A single row waits for its weights instead of for the multipliers.
    rows = 3 if len(product.sources) == 1 else max(len(product.sources), height)
    columns = -(-product.columns // width) * width
    results = len(product.items) * rows * columns * product.dtype.itemsize // vector_code.VECTOR_BYTES
    return results * (len(product.offsets) // 2 + 4 + epilogue.cycles)


def plan_product(context: Context, product: Product, epilogue: Epilogue) -> Launch:
    """The launch takes `x`, `w` from `pack_weights`, `y`, and the epilogue's operands."""
    if not (len(product.items) and len(product.sources) and product.columns):
        return lambda *arrays: None
    cycles = product_cycles(product, epilogue)
    entry, tasks, plan = product_job(product, epilogue, context.workers(cycles))
    return context.job(entry, tasks, cycles, plan)
