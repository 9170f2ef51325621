"""The tiled matrix product behind MatMul, Gemm and the convolutions.

A block computes 64 × 64 results, 16 terms at a time, from tiles of both sides in shared memory. Each thread keeps
4 × 4 sums in registers, and fetches its share of the next tiles while it works on the present ones.

The right side is never laid out as a matrix. Its element for a term and a column lies at the sum of two offsets
from tables, and is zero if two masks from those tables share a bit: that is a convolution's padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import cuda

from opscope_engine.backends.cuda.device import Grid
from opscope_engine.backends.cuda.jit.dialect import VECTOR_ALIGNMENT, ZERO, device_function, multiply_add, split, typed
from opscope_engine.backends.cuda.jit.signatures import Floats, Ints, Longs, device_kernel
from opscope_engine.backends.cuda.kernels.matmul.epilogue import Program, Step, finish, mapped, plan_program
from opscope_engine.backends.cuda.launching import ceiling, launched, prepare
from opscope_engine.backends.cuda.memory import FLOAT32, DeviceTensor, Fetch, Shape, table
from opscope_engine.tensors import Array

_TILE, _DEPTH, _OWN = 64, 16, 4
_THREADS = (_TILE // _OWN) ** 2
_PITCH = _TILE + 4
"""Of a tile `[term, line]` in shared memory. The gap spreads a line's terms over the banks."""
_RIGHT = _DEPTH * _PITCH

MASK_BITS = 29
# Every term and every column has a bit of its own kind, which the filling at the other table's end shares.
_A_TERM, _A_COLUMN = 1 << MASK_BITS, 2 << MASK_BITS

_ENOUGH_BLOCKS = 264
"""Two for each multiprocessor of a large GPU. It is a constant, so the order of a sum depends on shapes alone."""
_LEAST_STEPS = 4


@device_function
def _share(thread: int, along_terms: bool) -> tuple[int, int]:
    """The line of a tile that a thread fetches, and the first of its four terms. Neighbours read neighbours."""
    if along_terms:
        return thread >> 2, (thread & 3) * _OWN
    return thread & (_TILE - 1), (thread >> 6) * _OWN


@device_function
def _add_term(sums: Any, tiles: Floats, row: int, column: int, term: int) -> None:
    at = _RIGHT + term * _PITCH + column
    right = tiles[at], tiles[at + 1], tiles[at + 2], tiles[at + 3]
    for i in range(_OWN):
        left = tiles[term * _PITCH + row + i]
        for j in range(_OWN):
            sums[i, j] = multiply_add(left, right[j], sums[i, j])


@device_kernel
def tiled_product(
    y: Floats,
    a: Floats,
    b: Floats,
    starts: Ints,
    term_table: Longs,
    column_table: Longs,
    program: Program,
    items: int,
    rows: int,
    columns: int,
    terms: int,
    row_stride: int,
    term_stride: int,
    b_along_terms: int,
    part_terms: int,
) -> None:
    """`y[part, item, row, column] = program(Σ a[item, row, term] × b[item, term, column])` over the part's terms.

    `starts` is `[item, (in a, in b)]`. A table's entry is `offset × 2**32 + mask`; both are filled to whole tiles.
    """
    tiles = typed(cuda.shared.array(0, FLOAT32, alignment=VECTOR_ALIGNMENT), np.float32)
    sums = cuda.local.array((_OWN, _OWN), np.float32)
    next_a = cuda.local.array(_OWN, np.float32)
    next_b = cuda.local.array(_OWN, np.float32)
    entries = cuda.local.array(_OWN, np.int64)
    thread = cuda.threadIdx.x
    rest, across = split(cuda.blockIdx.x, (columns + _TILE - 1) >> 6)
    slab, down = split(rest, (rows + _TILE - 1) >> 6)
    part, item = split(slab, items)
    top, left = down * _TILE, across * _TILE
    row, column = (thread >> 4) * _OWN, (thread & 15) * _OWN

    a_line, a_term = _share(thread, term_stride == 1)
    b_line, b_term = _share(thread, b_along_terms != 0)
    a_start = starts[2 * item] + (top + a_line) * row_stride
    b_start = starts[2 * item + 1] + (column_table[left + b_line] >> 32)
    b_mask = column_table[left + b_line] & 0xFFFF_FFFF
    for i in range(_OWN):
        for j in range(_OWN):
            sums[i, j] = ZERO

    # A turn fetches the terms from `first` on, and multiplies those that the turn before it fetched.
    begin = part * part_terms
    end = min(begin + part_terms, terms)
    for first in range(begin, end + _DEPTH, _DEPTH):
        if first < end:
            # All four at once, so that the thread waits for memory only once.
            for i in range(_OWN):
                entries[i] = term_table[first + b_term + i]
            for i in range(_OWN):
                term = first + a_term + i
                next_a[i] = a[a_start + term * term_stride] if top + a_line < rows and term < terms else ZERO
            for i in range(_OWN):
                next_b[i] = ZERO if entries[i] & b_mask else b[b_start + (entries[i] >> 32)]
        if first > begin and top + row < rows and left + column < columns:
            for term in range(0, min(_DEPTH, end + _DEPTH - first), _OWN):
                # Written out, since the compiler would not unroll it, and each term would wait for its loads.
                _add_term(sums, tiles, row, column, term)
                _add_term(sums, tiles, row, column, term + 1)
                _add_term(sums, tiles, row, column, term + 2)
                _add_term(sums, tiles, row, column, term + 3)
        cuda.syncthreads()
        if first < end:
            for i in range(_OWN):
                tiles[(a_term + i) * _PITCH + a_line] = next_a[i]
                tiles[_RIGHT + (b_term + i) * _PITCH + b_line] = next_b[i]
            cuda.syncthreads()

    # The sums pass through shared memory, so that neighbours store neighbours, and the program is compiled once.
    for i in range(_OWN):
        for j in range(_OWN):
            tiles[(row + i) * _PITCH + column + j] = sums[i, j]
    cuda.syncthreads()
    place = thread & (_TILE - 1)
    if left + place < columns:
        for line in range(thread >> 6, min(_TILE, rows - top), _THREADS // _TILE):
            index = (slab * rows + top + line) * columns + left + place
            y[index] = finish(program, index, tiles[line * _PITCH + place])


@dataclass(frozen=True, eq=False)
class Product:
    """Where the two sides' elements lie. The result is dense: `[item, row, column]`."""

    a_starts: Array
    b_starts: Array
    """For each item."""
    rows: int
    row_stride: int
    term_stride: int
    """These three describe the left side, and the rest the right."""
    term_offsets: Array
    column_offsets: Array
    term_masks: Array | int = 0
    column_masks: Array | int = 0


def _entries(offsets: Array, masks: Array | int, tile: int, own_bit: int, other_bit: int) -> DeviceTensor:
    entries = np.full((ceiling(len(offsets), tile) * tile, 2), (own_bit | other_bit, 0), np.int64)
    entries[: len(offsets), 0], entries[: len(offsets), 1] = masks | own_bit, offsets
    return table(entries)


def multiplied(a: Fetch, b: Fetch, product: Product, steps: Sequence[Step], shape: Shape) -> Fetch:
    """With too few tiles to fill a GPU, the terms are cut into parts, which a second kernel adds up and finishes."""
    items, terms, columns = len(product.a_starts), len(product.term_offsets), len(product.column_offsets)
    tiles, turns = items * ceiling(product.rows, _TILE) * ceiling(columns, _TILE), max(1, ceiling(terms, _DEPTH))
    part_turns = ceiling(turns, max(1, min(_ENOUGH_BLOCKS // tiles, turns // _LEAST_STEPS)))
    parts = ceiling(turns, part_turns)
    tables = (
        table(np.stack([product.a_starts, product.b_starts], axis=1)),
        _entries(product.term_offsets, product.term_masks, _DEPTH, _A_TERM, _A_COLUMN),
        _entries(product.column_offsets, product.column_masks, _TILE, _A_COLUMN, _A_TERM),
    )
    b_along_terms = columns > 1 and product.column_offsets[1] - product.column_offsets[0] >= terms
    launch = prepare(
        tiled_product,
        Grid(tiles * parts, _THREADS, shared_bytes=4 * _TILE * _PITCH),
        *(items, product.rows, columns, terms),
        *(product.row_stride, product.term_stride, int(b_along_terms), part_turns * _DEPTH),
    )
    program, stored = (plan_program(steps, shape), shape) if parts == 1 else (plan_program((), ()), (parts, *shape))
    run = launched(launch, [a, b], stored, rest=lambda inputs: [*tables, *program(inputs)])
    return run if parts == 1 else mapped(run, steps, shape, parts)
