"""Copies between arrays of any strides. One launch can copy many pieces, as Concat and Pad do."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from numba import types

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit import entry_point, jit
from opscope_engine.backends.cpu.jit.pointers import Address, call_at, elements, read, words
from opscope_engine.backends.cpu.layouts import Ints, by_strides, coalesce, dense_strides, lie_alike, memory_order
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.backends.cpu.simd import vectors
from opscope_engine.backends.cpu.simd.vector_code import VECTOR_BYTES, tile_kind
from opscope_engine.tensors import Array, DType

SMALL = 2048
"""Up to this many elements NumPy copies as quickly, and needs nothing compiled."""

_TILE_BYTES = 8 << 10
_RUN_BYTES = min(VECTOR_BYTES, 32)
_RUN = tile_kind(np.dtype(np.uint8), 1, _RUN_BYTES)
_FEW = 8


@jit
def _copy_matrix(
    rows: int, columns: int, out: int, out_row: int, out_step: int, x: int, x_row: int, x_step: int, square: DType
) -> None:
    """Steps count bytes. Where a vector does not divide a length, the last one overlaps the one before."""
    side, _, item = vectors.measures(square)
    if out_step == item and x_step == item and columns * item >= _RUN_BYTES:
        last = columns * item - _RUN_BYTES
        for row in range(rows):
            target, source = out + row * out_row, x + row * x_row
            for at in range(0, last, _RUN_BYTES):
                vectors.store_spaced(vectors.load_row(_RUN, source + at), target + at, 0)
            vectors.store_spaced(vectors.load_row(_RUN, source + last), target + last, 0)
    elif out_step == item and x_step == 0 and columns >= side:
        for row in range(rows):
            filling = vectors.repeat(square, x + row * x_row)
            for column in range(0, columns, side):
                vectors.store_spaced(filling, out + row * out_row + min(column, columns - side) * item, 0)
    elif out_step == item and x_step == 2 * item and columns > side:
        # A vector of pairs reads one element past its last, so the very last is copied by itself.
        for row in range(rows):
            target, source = out + row * out_row, x + row * x_row
            for step in range(0, columns - 1, side):
                at = min(step, columns - 1 - side) * item
                vectors.store_spaced(vectors.load_alternate(square, source + 2 * at), target + at, 0)
            elements(square, target)[columns - 1] = elements(square, source)[2 * (columns - 1)]
    elif out_step == item and x_row == item and min(rows, columns) >= side:
        for down in range(0, rows, side):
            for across in range(0, columns, side):
                row, column = min(down, rows - side), min(across, columns - side)
                block = vectors.load_spaced(square, x + row * item + column * x_step, x_step)
                vectors.store_spaced(vectors.transposed(block), out + row * out_row + column * item, out_row)
    else:
        if columns < _FEW and rows > columns:
            rows, columns, out_row, out_step, x_row, x_step = columns, rows, out_step, out_row, x_step, x_row
        for row in range(rows):
            target, source = out + row * out_row, x + row * x_row
            for column in range(columns):
                elements(square, target + column * out_step)[0] = elements(square, source + column * x_step)[0]


@functools.cache
def matrix_copier(itemsize: int) -> int:
    """The entry point of `_copy_matrix` for elements of this size. Its last argument means nothing there."""
    side = min(8, VECTOR_BYTES // itemsize)
    square = numba.from_dtype(tile_kind(np.dtype(f"u{itemsize}"), side, side))
    return entry_point(_copy_matrix, *[types.intp] * 8, types.DType(square))


class _Loop(NamedTuple):
    length: int
    out_step: int
    x_step: int


class _Nest(NamedTuple):
    """One piece. Its loops are the columns, the rows, and then the others from the inside out."""

    source: int
    out_at: int
    tile_rows: int
    tile_columns: int
    tiles: int
    first_loop: int
    last_loop: int


class _Plan(NamedTuple):
    copier: int
    tasks: int
    pieces: int
    nests: Address
    loops: Address


@jit
def _copy(start: int, stop: int, worker: int, record: int, arrays: int, kind: DType) -> None:
    """A task is the same fraction of each piece, so pieces that interleave in the output are written together."""
    plan = read(_Plan, record, 0)
    for task in range(start, stop):
        for piece in range(plan.pieces):
            nest = read(_Nest, plan.nests, piece)
            columns, rows = read(_Loop, plan.loops, nest.first_loop), read(_Loop, plan.loops, nest.first_loop + 1)
            across, down = (columns.length - 1) // nest.tile_columns + 1, (rows.length - 1) // nest.tile_rows + 1
            for tile in range(nest.tiles * task // plan.tasks, nest.tiles * (task + 1) // plan.tasks):
                column, row = tile % across * nest.tile_columns, tile // across % down * nest.tile_rows
                out = words(arrays)[0] + nest.out_at + row * rows.out_step + column * columns.out_step
                x = words(arrays)[nest.source] + row * rows.x_step + column * columns.x_step
                outer = tile // (across * down)
                for level in range(nest.first_loop + 2, nest.last_loop):
                    loop = read(_Loop, plan.loops, level)
                    outer, position = divmod(outer, loop.length)
                    out, x = out + position * loop.out_step, x + position * loop.x_step
                height, width = min(nest.tile_rows, rows.length - row), min(nest.tile_columns, columns.length - column)
                target, source = (out, rows.out_step, columns.out_step), (x, rows.x_step, columns.x_step)
                call_at(plan.copier, (height, width, *target, *source, 0))


@dataclass(frozen=True)
class Piece:
    """A box that is copied from a launch's array number `source` into its first. Offsets and strides count bytes."""

    shape: Ints
    out_strides: Ints
    strides: Ints
    source: int = 1
    out_at: int = 0


def _loops(piece: Piece, itemsize: int) -> list[_Loop]:
    order = memory_order(piece.shape, piece.out_strides)
    sizes, steps = coalesce(piece.shape, order, (piece.out_strides, piece.strides))
    columns, *outer = [_Loop(size, *step) for size, step in zip(sizes, steps, strict=True)][::-1] or [_Loop(1, 0, 0)]
    if not outer:
        return [columns, _Loop(1, 0, 0)]
    # The rows are a loop that reads neighbours if the columns do not, and else the innermost that is not short.
    gathers = abs(columns.x_step) > 2 * itemsize
    rows = max(outer, key=lambda loop: (gathers and loop.x_step == itemsize, min(loop.length, _FEW)))
    outer.remove(rows)
    return [columns, rows, *outer]


def plan_copy(context: Context, pieces: Sequence[Piece], itemsize: int) -> Launch:
    """The launch takes the output and then the sources, none of which may overlap it."""
    nests: list[_Nest] = []
    loops: list[_Loop] = []
    size, room = 0, _TILE_BYTES // itemsize
    for piece in (piece for piece in pieces if 0 not in piece.shape):
        columns, rows, *outer = own = _loops(piece, itemsize)
        gathers = abs(columns.x_step) > 2 * itemsize
        width = min(columns.length, max(64, room // rows.length) if gathers else room)
        height = min(rows.length, room // width)
        tiles = math.prod(loop.length for loop in outer) * -(-rows.length // height) * -(-columns.length // width)
        nests.append(_Nest(piece.source, piece.out_at, height, width, tiles, len(loops), len(loops) + len(own)))
        loops += own
        size += math.prod(piece.shape) * itemsize
    tasks = size // (2 * _TILE_BYTES) + 1
    plan = _Plan(matrix_copier(itemsize), tasks, len(nests), np.array(nests, np.int64), np.array(loops, np.int64))
    return context.job(job_entry(_copy, np.dtype(np.uint8)), tasks, size // 8, plan)


def is_small(context: Context, elements: int) -> bool:
    """Whether to leave a copy to NumPy, which has no place in a replay."""
    return elements <= SMALL and not context.tracers


def can_copy(dtype: DType) -> bool:
    return dtype.itemsize in (1, 2, 4, 8) and not dtype.hasobject


def _plan_whole(context: Context, shape: Ints, out_strides: Ints, strides: Ints, itemsize: int) -> Launch:
    return plan_copy(context, [Piece(shape, out_strides, strides)], itemsize)


def copy_into(context: Context, out: Array, x: Array) -> None:
    """`out[...] = x`, for arrays that do not overlap."""
    if is_small(context, x.size) or x.shape != out.shape or x.dtype != out.dtype or not can_copy(x.dtype):
        out[...] = x
    else:
        context.planned(_plan_whole, x.shape, out.strides, x.strides, x.itemsize)(out, x)


def relayer(context: Context, shape: Ints, dtype: DType, order: Ints) -> Callable[[Array], Array]:
    """A function that gives an array with its axes in this order in memory and no gaps: itself, if it lies so."""
    wanted = dense_strides(shape, order, dtype.itemsize)
    allocate = context.allocator(shape, dtype, wanted)
    lies_so = by_strides(functools.partial(lie_alike, shape, wanted))

    def relay(x: Array) -> Array:
        if lies_so(x.strides) and x.dtype == dtype:
            return x
        out = allocate()
        copy_into(context, out, x)
        return out

    return relay


def contiguous(context: Context, x: Array) -> Array:
    """`x` in C order: itself, if it is so already."""
    if x.flags.c_contiguous:
        return x
    out = context.empty(x.shape, x.dtype)
    copy_into(context, out, x)
    return out
