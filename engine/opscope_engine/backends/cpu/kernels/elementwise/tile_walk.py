"""The one loop nest under every elementwise op, and every chain of them.

It cuts the two innermost loops into tiles, and runs a program on each. A program wants contiguous operands, so one
that is strided or broadcast is first copied into a buffer on the stack. The buffer is reused while its source stays
the same, so a vector of channels is copied only once.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import WORD, Address, call_at, read, stack_space, words
from opscope_engine.backends.cpu.kernels.elementwise.programs import (
    BUFFER_BYTES,
    BUFFER_WORDS,
    MAX_SLOTS,
    Operand,
    Step,
    assemble,
    run_program,
)
from opscope_engine.backends.cpu.kernels.movement.copying import matrix_copier
from opscope_engine.backends.cpu.layouts import Ints, coalesce
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry
from opscope_engine.tensors import DType

_LONG_ROW = 64


class _Array(NamedTuple):
    """Steps count bytes. With a `copier`, its tiles go through buffer number `buffer`."""

    item: int
    column_step: int
    row_step: int
    copier: int
    buffer: int


class _Plan(NamedTuple):
    array_count: int
    arrays: Address
    levels: int
    loops: Address
    """For each outer loop, from the inside out: its length, and each array's step."""
    rows: int
    columns: int
    tile_rows: int
    tile_columns: int
    temporaries: int
    length: int
    instructions: Address


@jit
def _walk(start: int, stop: int, worker: int, record: int, origins: int, kind: DType) -> None:
    plan, buffers, slots = read(_Plan, record, 0), stack_space(record, BUFFER_WORDS), stack_space(record, MAX_SLOTS)
    # For each array: where its present matrix begins, and the source and length of what its buffer holds.
    bases = words(stack_space(record, MAX_SLOTS))
    held, held_count = words(stack_space(record, MAX_SLOTS)), words(stack_space(record, MAX_SLOTS))
    for index in range(plan.array_count):
        held[index] = 0
    for index in range(plan.temporaries):
        words(slots)[plan.array_count + index] = buffers + index * BUFFER_BYTES
    across, down = (plan.columns - 1) // plan.tile_columns + 1, (plan.rows - 1) // plan.tile_rows + 1
    row, column = start // across % down * plan.tile_rows, start % across * plan.tile_columns
    for tile in range(start, stop):
        if tile == start or row == column == 0:
            outer = tile // (across * down)
            for index in range(plan.array_count):
                bases[index] = words(origins)[index]
            for level in range(plan.levels):
                loop = words(plan.loops + level * (plan.array_count + 1) * WORD)
                outer, position = divmod(outer, loop[0])
                for index in range(plan.array_count):
                    bases[index] += position * loop[index + 1]
        rows, columns = min(plan.tile_rows, plan.rows - row), min(plan.tile_columns, plan.columns - column)
        for index in range(plan.array_count):
            array = read(_Array, plan.arrays, index)
            source = place = bases[index] + row * array.row_step + column * array.column_step
            if array.copier:
                place = buffers + array.buffer * BUFFER_BYTES
                if source != held[index] or rows * columns > held_count[index]:
                    held[index], held_count[index] = source, rows * columns
                    target = (place, columns * array.item, array.item)
                    call_at(array.copier, (rows, columns, *target, source, array.row_step, array.column_step, 0))
            words(slots)[index] = place
        run_program(plan.instructions, plan.length, slots, rows * columns)
        column += plan.tile_columns
        if column >= plan.columns:
            row, column = (0 if row + plan.tile_rows >= plan.rows else row + plan.tile_rows), 0


def _tile_shape(rows: int, columns: int, items: Sequence[int], row_steps: Ints, steps: Ints) -> tuple[int, int]:
    """Whole rows or a part of one, so that a tile is contiguous in the output."""
    room = BUFFER_BYTES // max(items)
    # One long row at a time can be read in place, where several would need a new copy for each tile.
    needs_copies = any(down not in (0, columns * item) for down, item in zip(row_steps, items, strict=True))
    in_place = all(step in (0, item) for step, item in zip(steps, items, strict=True))
    if columns >= _LONG_ROW and needs_copies and in_place:
        return 1, min(columns, room)
    height = min(rows, max(1, room // columns))
    # Whole groups of four vectors leave a flat loop no remainder.
    return height - height % 8 if 8 < height < rows else height, min(columns, room)


def plan_walk(
    context: Context, shape: Ints, order: Ints, strides: Sequence[Ints], operands: list[Operand], steps: list[Step]
) -> Launch:
    """`strides` are those of the output, which is dense in `order`, and of the operands. The launch takes the same."""
    if 0 in shape:
        return lambda *arrays: None
    items = [steps[-1].dtype.itemsize, *(operand.dtype.itemsize for operand in operands)]
    sizes, loops = coalesce(shape, order, strides)
    while len(sizes) < 2:
        sizes.insert(0, 1)
        loops.insert(0, [0] * len(items) if loops else items)
    *outer, rows, columns = sizes
    tile_rows, tile_columns = _tile_shape(rows, columns, items, tuple(loops[-2]), tuple(loops[-1]))
    inner = list(zip(items, loops[-1], loops[-2], strict=True))
    # Only float32 is common enough to be worth a version of each flat loop for single numbers.
    singles = [
        operand.dtype == np.float32 and step == 0 and (tile_rows == 1 or down == 0)
        for operand, (_, step, down) in zip(operands, inner[1:], strict=True)
    ]
    instructions, buffers = assemble(steps, operands, singles)
    temporaries, arrays = buffers, []
    for (item, step, down), single in zip(inner, [False, *singles], strict=True):
        in_place = single or (step == item and (tile_rows == 1 or down == columns * item))
        arrays.append(_Array(item, step, down, 0 if in_place else matrix_copier(item), buffers))
        buffers += not in_place
    levels = np.array([[size, *loop] for size, loop in zip(outer, loops, strict=False)][::-1], np.int64)
    tables = len(arrays), np.array(arrays, np.int64), len(outer), levels
    plan = _Plan(*tables, rows, columns, tile_rows, tile_columns, temporaries, len(steps), instructions)
    tiles = math.prod(outer) * -(-rows // tile_rows) * -(-columns // tile_columns)
    return context.job(job_entry(_walk, np.dtype(np.uint8)), tiles, math.prod(sizes) * (len(steps) + 2) // 4, plan)
