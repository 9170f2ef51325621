"""TopK, by a heap that holds the best k so far with the worst of them on top."""

from typing import Any

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import pointer_to
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.reduce.rows import as_rows
from opscope_engine.backends.cpu.operands import numeric, shape_of
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array


@scalar
def _beats(a: Any, b: Any, largest: bool) -> bool:
    """NaN counts as the largest value, as it does in a sort."""
    high, low = (a, b) if largest else (b, a)
    return not high <= low and low == low


@scalar
def _ranks_before(row: Any, a: int, b: int, largest: bool) -> bool:
    return not _beats(row[b], row[a], largest) if a < b else _beats(row[a], row[b], largest)


@jit
def _sink(row: Any, heap: Any, size: int, place: int, index: int, largest: bool) -> None:
    """Put `index` into the heap at `place` or below it."""
    while 2 * place + 1 < size:
        worse = 2 * place + 1
        if worse + 1 < size and _ranks_before(row, heap[worse], heap[worse + 1], largest):
            worse += 1
        if _ranks_before(row, heap[worse], index, largest):
            break
        heap[place] = heap[worse]
        place = worse
    heap[place] = index


@jit
def _top_k(start: int, stop: int, x: Array, values: Array, indices: Array, largest: bool) -> None:
    """The best of each row, best first and the lower index first among equals. k is from 1 to the row's length."""
    length, k = x.shape[1], indices.shape[1]
    top = np.int64(0)
    for number in range(start, stop):
        row, heap = pointer_to(x, number * length), pointer_to(indices, number * k)
        for index in range(k - 1, -1, -1):
            _sink(row, heap, k, index, index, largest)
        for index in range(k, length):
            if _beats(row[index], row[heap[0]], largest):
                _sink(row, heap, k, top, index, largest)
        for size in range(k - 1, -1, -1):
            worst = heap[0]
            _sink(row, heap, size, top, heap[size], largest)
            heap[size], values[number, size] = worst, row[worst]


@numeric("TopK")
def bind_top_k(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    shape = shape_of(outputs[0])
    axis = call.attrs["axis"] % len(shape)
    k, largest = shape[axis], bool(call.attrs.get("largest", 1))

    def run(x: Array, given: Array | None = None) -> tuple[Array, Array]:
        rows, arrangement = as_rows(context, x, (axis,))
        values, indices = np.empty((len(rows), k), x.dtype), np.empty((len(rows), k), np.int64)
        if k:
            context.parallel(_top_k, len(rows), 8 * x.size, rows, values, indices, largest)
        return arrangement.restore(values, (k,)), arrangement.restore(indices, (k,))

    return run
