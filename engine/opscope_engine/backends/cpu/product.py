"""The register-tiled product under every dense convolution, matrix product and recurrent step.

    y[item, row, column] = Σ x[item's start + sources[row] + offsets[term]] × w[item, term, column] + bias[column]

A row is a matrix's row or a convolution's window, read in place through the two tables.
The order of the terms depends on the shapes alone, so the bits do not change with the tile, the strides or the threads.
"""

import functools
from dataclasses import dataclass

import numpy as np

from opscope_engine.backends.cpu import vectors
from opscope_engine.backends.cpu.channels_last import aligned_empty, flat, nothing
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.tensors import Array, DType

_PASS_TERMS = 1024
"""A long sum is made in passes, whose weights fit the second-level cache. That also keeps its rounding error small."""

_BLOCK_BYTES = 128 * 1024
"""The share of that cache for the rows of `x` that meet every panel of weights in turn."""

_TILES = (
    [(6, 4, 1.0), (8, 3, 1.05), (8, 2, 1.1), (8, 1, 1.6)]
    if vectors.REGISTERS >= 32
    else [(6, 2, 1.0), (4, 3, 1.05), (8, 1, 1.6)]
)
"""Rows, vectors in a row, and the relative time for a multiply-add. Sums and operands together fit the registers."""


@functools.cache
def tile_size(dtype: DType, columns: int) -> tuple[int, int]:
    """The rows and width of the tile that gets through this many columns soonest."""
    lanes = vectors.VECTOR_BYTES // dtype.itemsize

    def time(tile: tuple[int, int, float]) -> float:
        _, across, pace = tile
        return -(-columns // (across * lanes)) * across * pace

    rows, across, _ = min(_TILES, key=time)
    return rows, across * lanes


def pack_weights(w: Array, dtype: DType) -> Array:
    """`w [..., terms, columns]` as flat panels `[..., panel, terms, width]`, the last one filled up with zeros."""
    *items, terms, columns = w.shape
    width = tile_size(dtype, columns)[1]
    whole, rest = divmod(columns, width)
    packed = aligned_empty((*items, whole + bool(rest), terms, width), dtype)
    packed[..., :whole, :, :] = w[..., : whole * width].reshape(*items, terms, whole, width).swapaxes(-2, -3)
    if rest:
        packed[..., whole, :, rest:] = 0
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
    offsets: Array,
    x: Array,
    w: Array,
    bias: Array,
    y: Array,
) -> None:
    """A task is one panel of columns for one block of rows of one item. `plan_product` has made the tables."""
    rows, columns, pass_terms, height, width, block_rows = geometry
    terms, panels, blocks = len(offsets), -(-columns // width), -(-rows // block_rows)
    for task in range(start, stop):
        panel, block, item = task % panels, task // panels % blocks, task // panels // blocks
        column = panel * width
        x_at, y_at = items[item, 0], items[item, 2] + column
        panel_at = (items[item, 1] * panels + panel) * width
        first_row = block * block_rows
        for first_term in range(0, max(terms, 1), pass_terms):
            last_term = min(first_term + pass_terms, terms)
            # The first four tiles each fetch a quarter of the weights that the next pass will read.
            ahead, quarter = panel_at * terms + last_term * width, pass_terms * (width // 4)
            last_quarter = ahead + 3 * quarter
            for row in range(first_row, min(first_row + block_rows, rows), height):
                left = (x, x_at, sources, row, rows - row, offsets)
                tile = vectors.product(kind, left, (w, panel_at * terms, ahead), first_term, last_term)
                ahead = min(ahead + quarter, last_quarter)
                if first_term > 0:
                    tile = vectors.add(vectors.load_part(kind, y, y_at, targets, row, columns - column), tile)
                # The epilogue. The sum is complete and rounded, so each step gives the bits of the separate op.
                if last_term == terms and len(bias):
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


def plan_product(
    context: Context,
    dtype: DType,
    *,
    items: Array,
    sources: Array,
    offsets: Array,
    columns: int,
    row_step: int,
) -> Product:
    """`items` has a row for each independent product: its start in `x`, the index of its weights, its start in `y`.

    The rows of one item's result lie `row_step` apart.
    """
    rows, terms = len(sources), len(offsets)
    height, width = tile_size(dtype, columns)
    tiles = -(-rows // height)
    # The last tile repeats the last row, which it then writes more than once, with the same values.
    padded = np.minimum(np.arange(tiles * height, dtype=np.int64), rows - 1)
    row_bytes = dtype.itemsize * terms
    passes = max(-(-terms // _PASS_TERMS), 1)
    block_tiles = min(max(_BLOCK_BYTES // max(row_bytes * height, 1), 16), 32)
    blocks = -(-tiles // block_tiles)
    block_rows = -(-tiles // max(blocks, 1)) * height
    tables = (
        vectors.tile_kind(dtype, height, width),
        (rows, columns, max(-(-terms // passes), 1), height, width, block_rows),
        np.array(items, np.int64, order="C"),
        sources[padded].astype(np.int64),
        padded * row_step,
        offsets.astype(np.int64),
    )
    panels = -(-columns // width)
    work = len(items) * tiles * height * panels * width * (terms + 4) * dtype.itemsize // vectors.VECTOR_BYTES
    return Product(context, dtype, len(items) * blocks * panels, work, tables)
