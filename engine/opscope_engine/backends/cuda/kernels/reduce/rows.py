"""Kernels that fold the rows of `x [outer, length, inner]`, which lie along the middle axis.

A few neighbouring threads, the lanes, share a row. They sum in float64, and in an order that shapes alone decide.
"""

import math
from typing import Any

import numpy as np
from numba import cuda

from opscope_engine.backends.cuda.device import Grid, Launch
from opscope_engine.backends.cuda.jit import dialect
from opscope_engine.backends.cuda.jit.dialect import device_function, multiply, split, subtract, typed
from opscope_engine.backends.cuda.jit.signatures import DeviceKernel, Floats, Longs, device_kernel
from opscope_engine.backends.cuda.kernels.matmul.epilogue import Program, finish
from opscope_engine.backends.cuda.launching import one_each, prepare
from opscope_engine.backends.cuda.memory import FLOAT64, INT64

SUM, MEAN, SUM_OF_SIZES, SUM_OF_SQUARES, NORM, PRODUCT, HIGHEST, LOWEST, LOG_SUM_EXP, SUM_OF_EXPS = range(10)

_MOST_LANES, _LEAST_EACH = 128, 8
_MANY_ROWS = 4096


@device_function
def _own_row(rows: int, length: int, inner: int, lanes: int) -> tuple[int, tuple[int, int, int]]:
    """This thread's row, and the range of its elements there. Beyond the last row, that is empty."""
    row, lane = split(cuda.grid(1), lanes)
    outer, place = split(row, inner)
    start = outer * length * inner + place
    return row, (start + lane * inner, start + length * inner if row < rows else 0, lanes * inner)


@device_function
def _joined(how: int, a: Any, b: Any) -> Any:
    if how == HIGHEST:
        return b if b > a or b != b else a
    if how == LOWEST:
        return b if b < a or b != b else a
    return a * b if how == PRODUCT else a + b


@device_function
def _fold(x: Floats, own: tuple[int, int, int], lanes: int, how: int, centre: Any) -> Any:
    """The fold of `x − centre` over a row, for each of its lanes. All threads of the block must come here."""
    total = np.float64(-math.inf if how == HIGHEST else math.inf if how == LOWEST else 1.0 if how == PRODUCT else 0.0)
    for index in range(own[0], own[1], own[2]):
        term = np.float64(x[index]) - centre
        if how == SUM_OF_SIZES:
            term = abs(term)
        elif how == SUM_OF_SQUARES:
            term = term * term
        elif how == SUM_OF_EXPS:
            term = np.float64(dialect.exp(np.float32(term)))
        total = _joined(how, total, term)
    if lanes > 1:
        totals = typed(cuda.shared.array(0, FLOAT64), np.float64)
        totals[cuda.threadIdx.x] = total
        cuda.syncthreads()
        first = cuda.threadIdx.x & -lanes
        total = totals[first]
        for lane in range(1, lanes):
            total = _joined(how, total, totals[first + lane])
        cuda.syncthreads()
    return total


@device_kernel
def reduce_rows(
    y: Floats, x: Floats, program: Program, rows: int, length: int, inner: int, lanes: int, how: int
) -> None:
    row, own = _own_row(rows, length, inner, lanes)
    if how == LOG_SUM_EXP:
        peak = _fold(x, own, lanes, HIGHEST, 0.0)
        peak = peak if abs(peak) < math.inf else 0.0
        total = dialect.wide_log(_fold(x, own, lanes, SUM_OF_EXPS, peak)) + peak
    elif how == NORM:
        total = dialect.wide_sqrt(_fold(x, own, lanes, SUM_OF_SQUARES, 0.0))
    else:
        total = _fold(x, own, lanes, how, 0.0) / (length if how == MEAN else 1)
    if row < rows and cuda.threadIdx.x & (lanes - 1) == 0:
        y[row] = finish(program, row, np.float32(total))


@device_kernel
def softmax_rows(y: Floats, x: Floats, rows: int, length: int, inner: int, lanes: int, logarithm: int) -> None:
    """`exp(x − peak) / Σ exp(x − peak)`, or its logarithm."""
    _, own = _own_row(rows, length, inner, lanes)
    peak = _fold(x, own, lanes, HIGHEST, 0.0)
    total = _fold(x, own, lanes, SUM_OF_EXPS, peak)
    offset, share = np.float32(dialect.wide_log(total)), np.float32(1 / total)
    for index in range(own[0], own[1], own[2]):
        below = subtract(x[index], np.float32(peak))
        y[index] = subtract(below, offset) if logarithm else multiply(dialect.exp(below), share)


@device_kernel
def normalize_rows(
    y: Floats, x: Floats, program: Program, rows: int, length: int, inner: int, lanes: int, centres: int, epsilon: float
) -> None:
    """`program((x − mean) / sqrt(variance + epsilon))`. Unless it `centres`, the mean counts as 0."""
    _, own = _own_row(rows, length, inner, lanes)
    mean = _fold(x, own, lanes, SUM, 0.0) / length if centres else 0.0
    variance = _fold(x, own, lanes, SUM_OF_SQUARES, mean) / length
    factor = np.float32(1 / dialect.wide_sqrt(variance + epsilon))
    for index in range(own[0], own[1], own[2]):
        y[index] = finish(program, index, multiply(subtract(x[index], np.float32(mean)), factor))


@device_function
def _beats(a: np.float32, b: np.float32, how: int) -> bool:
    """NaN beats every number, as it does in NumPy."""
    return bool(a > b if how == HIGHEST else a < b) or (a != a and b == b)


@device_kernel
def search_rows(y: Longs, x: Floats, rows: int, length: int, inner: int, lanes: int, how: int, last: int) -> None:
    """The position of the first extreme of each row, or of the `last`. Rows are not empty."""
    row, own = _own_row(rows, length, inner, lanes)
    best = own[0]
    for index in range(own[0], own[1], own[2]):
        if not _beats(x[best], x[index], how) if last else _beats(x[index], x[best], how):
            best = index
    found = typed(cuda.shared.array(0, INT64), np.int64)
    found[cuda.threadIdx.x] = best
    cuda.syncthreads()
    if row < rows and cuda.threadIdx.x & (lanes - 1) == 0:
        for lane in range(1, lanes):
            other = found[cuda.threadIdx.x + lane]
            wins_a_tie = other > best if last else other < best
            if not _beats(x[best], x[other], how) if wins_a_tie else _beats(x[other], x[best], how):
                best = other
        y[row] = split(best - own[0], inner)[0]


def prepare_rows(kernel: DeviceKernel, outer: int, length: int, inner: int, *scalars: float) -> Launch:
    rows, lanes = outer * inner, 1
    # Many strided rows are best left to one thread each: then neighbours read neighbours.
    if inner == 1 or rows < _MANY_ROWS:
        while lanes < _MOST_LANES and 2 * lanes * _LEAST_EACH <= length:
            lanes *= 2
    grid = one_each(rows * lanes)
    return prepare(kernel, Grid(grid.blocks, grid.threads, 8 * grid.threads), rows, length, inner, lanes, *scalars)
