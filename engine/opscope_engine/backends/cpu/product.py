"""The register-tiled product under every dense convolution, matrix product and recurrent step.

    y[item, row, column] = Σ x[item's start + sources[row] + run's offset + k] × w[item, term, column] + bias[column]

The terms of a sum are runs of adjacent elements of `x`: one run for a matrix's row, one for each line of a window.
Their order depends on the shapes alone, so the bits do not change with the tile, the strides or the threads.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.backends.cpu import vectors
from opscope_engine.backends.cpu.channels_last import aligned_zeros, flat, nothing
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.tensors import Array, DType

_PASS_TERMS = 1024
"""A long sum is made in passes, whose weights fit the second-level cache. That also keeps its rounding error small."""

_BLOCK_BYTES = 128 * 1024
"""The share of that cache for the rows of `x` that meet every panel of weights in turn."""

_TILES = {4: 6, 3: 8, 2: 12, 1: 12} if vectors.REGISTERS >= 32 else {2: 6, 1: 12}
"""Rows for each number of vectors in a row: the sums fill the registers, less those for the operands."""


@functools.cache
def tile_size(dtype: DType, columns: int) -> tuple[int, int]:
    """The rows and width of the tile that wastes least on this many columns; the widest, where they are close."""
    lanes = vectors.VECTOR_BYTES // dtype.itemsize

    def cost(count: int) -> float:
        computed = -(-columns // (count * lanes)) * count
        return computed * (1 + 0.25 / count)

    count = min(_TILES, key=cost)
    return _TILES[count], count * lanes


def pack_weights(w: Array, dtype: DType) -> Array:
    """`w [..., terms, columns]` as flat panels `[..., panel, terms, width]`, the last one filled up with zeros."""
    *items, terms, columns = w.shape
    width = tile_size(dtype, columns)[1]
    whole, rest = divmod(columns, width)
    packed = aligned_zeros((*items, whole + bool(rest), terms, width), dtype)
    packed[..., :whole, :, :] = w[..., : whole * width].reshape(*items, terms, whole, width).swapaxes(-2, -3)
    if rest:
        packed[..., whole, :, :rest] = w[..., whole * width :]
    return flat(packed, dtype)


def pack_bias(bias: Array, dtype: DType, groups: int = 1) -> Array:
    """Each group's share of `bias`, filled up to whole panels."""
    return pack_weights(bias.reshape(groups, 1, bias.size // groups), dtype)


@jit
def _multiply(
    start: int,
    stop: int,
    kind: DType,
    geometry: tuple[int, int, int, int, int, int],
    items: Array,
    sources: Array,
    targets: Array,
    runs: Array,
    passes: Array,
    x: Array,
    w: Array,
    bias: Array,
    y: Array,
) -> None:
    """A task is one panel of columns for one block of rows of one item. `plan_product` has made the tables."""
    rows, columns, terms, height, width, block_rows = geometry
    panels, blocks = -(-columns // width), -(-rows // block_rows)
    for task in range(start, stop):
        panel, block, item = task % panels, task // panels % blocks, task // panels // blocks
        column = panel * width
        x_at, y_at = items[item, 0], items[item, 2] + column
        panel_at = (items[item, 1] * panels + panel) * width
        first_row = block * block_rows
        for sweep in range(len(passes) - 1):
            first_run, last_run = passes[sweep], passes[sweep + 1]
            # The first four tiles each fetch a quarter of the weights that the next pass will read.
            span = (runs[last_run, 2] - runs[first_run, 2]) * width
            ahead = panel_at * terms + runs[last_run, 2] * width
            limit = ahead + span
            for row in range(first_row, min(first_row + block_rows, rows), height):
                tile = vectors.zeros(kind)
                for run in range(first_run, last_run):
                    depth, w_at = runs[run, 1], panel_at * terms + runs[run, 2] * width
                    source = x_at + runs[run, 0]
                    tile = vectors.accumulate(
                        tile, x, source, sources, row, rows - row, w, w_at, depth, min(ahead, limit)
                    )
                    ahead += depth * (width // 4)
                if sweep > 0:
                    tile = vectors.add(vectors.load_part(kind, y, y_at, targets, row, columns - column), tile)
                # The epilogue. The sum is complete and rounded, so each step gives the bits of the separate op.
                if sweep == len(passes) - 2 and len(bias):
                    tile = vectors.add(tile, vectors.load_row(kind, bias, panel_at))
                if column + width <= columns:
                    vectors.store(tile, y, y_at, targets, row)
                else:
                    vectors.store_part(tile, y, y_at, targets, row, columns - column)


@dataclass(frozen=True)
class Product:
    """A product planned for one set of shapes."""

    context: Context
    dtype: DType
    tasks: int
    work: int
    tables: tuple[object, ...]

    def __call__(self, x: Array, w: Array, bias: Array | None, y: Array) -> None:
        """`x` comes from `flat`, `w` from `pack_weights` and `bias` from `pack_bias`. `y` is C-ordered."""
        bias = nothing(self.dtype) if bias is None else bias
        self.context.parallel(_multiply, self.tasks, self.work, *self.tables, x, w, bias, y.ravel())


def _cut_into_passes(runs: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
    """Rows of (offset, length, first term) with an empty one to end them, and the row at which each pass begins."""
    table: list[tuple[int, int, int]] = []
    passes, term, pass_term = [0], 0, 0
    for offset, length in runs:
        pieces = -(-length // _PASS_TERMS)
        for piece in range(pieces):
            begin, end = length * piece // pieces, length * (piece + 1) // pieces
            if term + end - begin - pass_term > _PASS_TERMS:
                passes.append(len(table))
                pass_term = term
            table.append((offset + begin, end - begin, term))
            term += end - begin
    return np.array([*table, (0, 0, term)], np.int64), np.array([*passes, len(table)], np.int64)


def plan_product(
    context: Context,
    dtype: DType,
    *,
    items: Array,
    sources: Array,
    runs: Sequence[tuple[int, int]],
    columns: int,
    row_step: int,
) -> Product:
    """`items` has a row for each independent product: its start in `x`, the index of its weights, its start in `y`.

    `runs` are pairs of offset and length. The rows of one item's result lie `row_step` apart.
    """
    rows, terms = len(sources), sum(length for _, length in runs)
    height, width = tile_size(dtype, columns)
    tiles = -(-rows // height)
    # The last tile repeats the last row, which it then writes more than once, with the same values.
    padded = np.minimum(np.arange(tiles * height, dtype=np.int64), rows - 1)
    # Neighbouring windows overlap, so a row brings little more than one run into the cache.
    row_bytes = dtype.itemsize * max((length for _, length in runs), default=0)
    block_tiles = min(max(_BLOCK_BYTES // max(row_bytes * height, 1), 12), 24)
    blocks = -(-tiles // block_tiles)
    block_rows = -(-tiles // max(blocks, 1)) * height
    tables = (
        vectors.tile_kind(dtype, height, width),
        (rows, columns, terms, height, width, block_rows),
        np.array(items, np.int64, order="C"),
        sources[padded].astype(np.int64),
        padded * row_step,
        *_cut_into_passes(runs),
    )
    panels = -(-columns // width)
    work = len(items) * tiles * height * panels * width * (terms + 4) * dtype.itemsize // vectors.VECTOR_BYTES
    return Product(context, dtype, len(items) * blocks * panels, work, tables)
