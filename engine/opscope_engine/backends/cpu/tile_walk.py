"""The one loop nest under every elementwise op and strided copy.

It cuts the two innermost loops into tiles. An op brings only a flat loop over contiguous operands, which is quick to
compile and to vectorise; an operand that is strided or broadcast is first copied into a buffer on the stack. The
buffer is reused while its source stays the same, so a scalar or a vector of channels is copied only once.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.layouts import Ints, coalesce
from opscope_engine.backends.cpu.pointers import address, call_at, entry_point, shifted, stack_space
from opscope_engine.backends.cpu.scalars import scalar
from opscope_engine.tensors import Array

MAX_OPERANDS = 3
_TILE = 1024
_BUFFER = _TILE * 8
_BUFFER_WORDS = _TILE * MAX_OPERANDS
_LONG_ROW = 128
_COPY_TILE = 4096

# The rows of a plan's table, whose columns are the output, the operands, and one for the loop's own numbers.
# The loops follow, innermost first: each array's step in bytes, and the length.
_ITEM, _COPIER, _COLUMNS, _ROWS, _OUTER = range(5)
_OWN = MAX_OPERANDS + 1


@dataclass(frozen=True)
class Walk:
    table: Array
    tile_rows: int
    tile_columns: int
    tiles: int
    work: int
    loop: int
    """The entry point of `loop(count, out, *operands)`, or 0 to copy the one operand."""


@jit
def _copy_tile(
    rows: int, columns: int, out: Any, out_row: int, out_step: int, x: Any, x_row: int, x_step: int, item: int
) -> None:
    """Copy a matrix whose steps are given in bytes."""
    if columns < 8 and rows > columns:
        rows, columns, out_row, out_step, x_row, x_step = columns, rows, out_step, out_row, x_step, x_row
    for row in range(rows):
        target, source = shifted(out, row * out_row), shifted(x, row * x_row)
        if out_step == item and x_step == item:
            for column in range(columns):
                target[column] = source[column]
        elif out_step == item and x_step == 0:
            value = source[0]
            for column in range(columns):
                target[column] = value
        else:
            for column in range(columns):
                shifted(target, column * out_step)[0] = shifted(source, column * x_step)[0]


@functools.cache
def _copier(itemsize: int) -> int:
    word, pointer = types.intp, types.CPointer(types.Integer.from_bitwidth(8 * itemsize, signed=False))
    return entry_point(_copy_tile, word, word, pointer, word, word, pointer, word, word, word)


@scalar
def _locate(table: Array, origins: Ints, outer: int, bases: Array) -> None:
    """Set `bases` to where each array's matrix number `outer` begins."""
    for array in range(_OWN):
        bases[array] = origins[array]
    for level in range(_OUTER, table.shape[0]):
        outer, position = divmod(outer, table[level, _OWN])
        for array in range(_OWN):
            bases[array] += position * table[level, array]


@jit
def _walk(
    start: int, stop: int, table: Array, tile_rows: int, tile_columns: int, loop: int, out: int, a: int, b: int, c: int
) -> None:
    buffers = stack_space(out, _BUFFER_WORDS)
    # For each array: its matrix, its tile, and the source and length of what its buffer holds.
    state = np.zeros((4, _OWN), np.int64)
    bases, tiles, held, held_count = state[0], state[1], state[2], state[3]
    all_rows, all_columns = table[_ROWS, _OWN], table[_COLUMNS, _OWN]
    across, down = (all_columns - 1) // tile_columns + 1, (all_rows - 1) // tile_rows + 1
    outer, row, column = start // (across * down), start // across % down * tile_rows, start % across * tile_columns
    _locate(table, (out, a, b, c), outer, bases)
    for _ in range(start, stop):
        rows, columns = min(tile_rows, all_rows - row), min(tile_columns, all_columns - column)
        count = rows * columns
        for array in range(_OWN):
            source = bases[array] + row * table[_ROWS, array] + column * table[_COLUMNS, array]
            tiles[array] = source
            if table[_COPIER, array]:
                item, down_step, step = table[_ITEM, array], table[_ROWS, array], table[_COLUMNS, array]
                if loop:
                    tiles[array] = buffers + (array - 1) * _BUFFER
                    if source == held[array] and count <= held_count[array]:
                        continue
                    held[array], held_count[array] = source, count
                    target = (tiles[array], columns * item, item)
                else:
                    target = (tiles[0], table[_ROWS, 0], table[_COLUMNS, 0])
                call_at(table[_COPIER, array], (rows, columns, *target, source, down_step, step, item))
        if loop:
            call_at(loop, (count, tiles[0], tiles[1], tiles[2], tiles[3]))
        column += tile_columns
        if column >= all_columns:
            row, column = row + tile_rows, 0
            if row >= all_rows:
                outer, row = outer + 1, 0
                _locate(table, (out, a, b, c), outer, bases)


def _tile_shape(rows: int, columns: int, buffered: bool, contiguous: bool) -> tuple[int, int]:
    if buffered:
        return (1, min(columns, _TILE)) if columns >= _LONG_ROW and contiguous else _block(rows, columns, _TILE)
    if contiguous:
        return max(1, 4 * _COPY_TILE // columns), min(columns, 4 * _COPY_TILE)
    width = min(columns, max(64, _COPY_TILE // rows))
    return max(1, _COPY_TILE // width), width


def _block(rows: int, columns: int, size: int) -> tuple[int, int]:
    """Whole rows or a part of one, so that the tile is contiguous in the output."""
    return min(rows, max(1, size // columns)), min(columns, size)


def plan_walk(shape: Ints, order: Ints, strides: Sequence[Ints], itemsizes: Sequence[int], loop: int) -> Walk:
    """`strides` and `itemsizes` are the output's, then the operands'. With a `loop` the output is dense in `order`."""
    sizes, steps = coalesce(shape, order, strides)
    while len(sizes) < 2:
        sizes.insert(0, 1)
        steps.insert(0, list(itemsizes))
    table = np.zeros((_COLUMNS + len(sizes), _OWN + 1), np.int64)
    table[_ITEM, : len(itemsizes)] = itemsizes
    table[_COLUMNS:, : len(itemsizes)] = steps[::-1]
    table[_COLUMNS:, _OWN] = sizes[::-1]
    if 0 in sizes:
        return Walk(table, 1, 1, 0, 0, loop)
    *outer, rows, columns = sizes
    contiguous = all(step in (0, item) for step, item in zip(steps[-1], itemsizes, strict=True))
    tile_rows, tile_columns = _tile_shape(rows, columns, bool(loop), contiguous)
    for array, item in enumerate(itemsizes[1:], 1):
        in_place = steps[-1][array] == item and (tile_rows == 1 or steps[-2][array] == columns * item)
        if not (loop and in_place):
            table[_COPIER, array] = _copier(item)
    tiles = math.prod(outer) * -(-rows // tile_rows) * -(-columns // tile_columns)
    return Walk(table, tile_rows, tile_columns, tiles, 2 * math.prod(sizes), loop)


def _walk_arrays(
    start: int, stop: int, walk: Walk, out: Array, a: Array, b: Array | None = None, c: Array | None = None
) -> None:
    # This frame keeps the arrays alive, even if the thread that asked for the work is interrupted.
    second, third = 0 if b is None else address(b), 0 if c is None else address(c)
    _walk(
        start, stop, walk.table, walk.tile_rows, walk.tile_columns, walk.loop, address(out), address(a), second, third
    )


def run_walk(context: Context, walk: Walk, out: Array, *operands: Array) -> None:
    """The arrays must have the shapes, strides and item sizes that the walk was planned for."""
    context.parallel(_walk_arrays, walk.tiles, walk.work, walk, out, *operands)
