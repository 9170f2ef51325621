"""LSTM, GRU and RNN: one product for the inputs of all steps, then one compiled loop over the steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opscope_engine.backends.cpu.channels_last import dtypes, nothing
from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import Address, ahead, elements, read, stack_space, words
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.matmul.epilogue import BARE, W, X, Y, pack_bias
from opscope_engine.backends.cpu.kernels.matmul.matmul import pack_matrices, plan_matmul
from opscope_engine.backends.cpu.kernels.matmul.product import Product, product_cycles, product_job, tile_size
from opscope_engine.backends.cpu.kernels.movement.copying import relayer
from opscope_engine.backends.cpu.kernels.recurrent import cells
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.parallel.work_stealing import job_entry, run_job
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel, named, traceable
from opscope_engine.backends.rounded_state import checked_lengths
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

_RNN, _LSTM, _GRU_RESET_LAST, _GRU = range(4)

_GATES, _R, _R_CANDIDATE, _R_BIAS, _PEEPHOLES, _LENGTHS, _H0, _C0, _Y, _H, _C, _SCRATCH = range(12)
"""The arrays of a launch. All are dense, and have the direction first, but for the lengths and `y`."""


class _Matrix(NamedTuple):
    """The product of the states with one matrix for each direction."""

    job: Address
    columns: int
    bytes: int
    cycles: int


class _Plan(NamedTuple):
    cell: int
    steps: int
    batch: int
    units: int
    rows: int
    item: int
    directions: int
    is_reversed: int
    is_coupled: int
    has_peepholes: int
    functions: Address
    function_bytes: int
    job: Address
    columns: int
    bytes: int
    candidate_job: Address
    candidate_bytes: int


@scalar
def _multiply(job: int, operands: int, x: int, w: int, y: int) -> None:
    words(operands)[X], words(operands)[W], words(operands)[Y] = x, w, y
    run_job(job, operands)


@jit
def _run_steps(start: int, stop: int, worker: int, record: int, arrays: int, dtype: DType) -> None:
    """A task is a direction. A sequence is live for as many steps as its length, which the caller has checked."""
    plan, given, operands = read(_Plan, record, 0), words(arrays), stack_space(record, 4)
    n, size, lengths = plan.units, plan.batch * plan.units, words(given[_LENGTHS])
    for direction in range(start, stop):
        own = direction * size * plan.item
        h, c = elements(dtype, given[_H] + own), elements(dtype, given[_C] + own)
        for i in range(size):
            h[i], c[i] = elements(dtype, given[_H0] + own)[i], elements(dtype, given[_C0] + own)[i]
        # The states' shares of the gates; and for a plain GRU, what its candidate's product reads and gives.
        shares = given[_SCRATCH] + direction * plan.batch * (plan.rows + n) * plan.item
        reset, candidate = shares + 2 * size * plan.item, shares + 3 * size * plan.item
        functions = elements(dtype, plan.functions + direction * plan.function_bytes)
        bias = ahead(elements(dtype, given[_R_BIAS]), direction * n)
        peepholes = ahead(elements(dtype, given[_PEEPHOLES]), direction * 3 * n)
        for step in range(plan.steps):
            time = plan.steps - 1 - step if direction or plan.is_reversed else step
            gates = ahead(elements(dtype, given[_GATES]), (direction * plan.steps + time) * plan.batch * plan.rows)
            y = ahead(elements(dtype, given[_Y]), (time * plan.directions + direction) * size)
            _multiply(plan.job, operands, given[_H] + own, given[_R] + direction * plan.bytes, shares)
            if plan.cell >= _GRU_RESET_LAST:
                for row in range(plan.batch):
                    both = ahead(gates, row * plan.rows)
                    cells.gru_gates(n, both, ahead(elements(dtype, shares), row * plan.columns), functions)
                    for i in range(n if plan.cell == _GRU else 0):
                        elements(dtype, reset)[row * n + i] = both[n + i] * h[row * n + i]
            if plan.cell == _GRU:
                weights = given[_R_CANDIDATE] + direction * plan.candidate_bytes
                _multiply(plan.candidate_job, operands, reset, weights, candidate)
            for row in range(plan.batch):
                state, output, sums = ahead(h, row * n), ahead(y, row * n), ahead(gates, row * plan.rows)
                share = ahead(elements(dtype, shares), row * plan.columns)
                if time >= lengths[row]:
                    for i in range(n):
                        output[i] = 0
                    continue
                if plan.cell == _RNN:
                    cells.rnn_step(n, sums, share, functions, state)
                elif plan.cell == _LSTM:
                    peeps, cell = plan.has_peepholes != 0, ahead(c, row * n)
                    cells.lstm_step(n, sums, share, functions, peepholes, peeps, plan.is_coupled != 0, state, cell)
                else:
                    share = ahead(elements(dtype, candidate), row * n) if plan.cell == _GRU else ahead(share, 2 * n)
                    for i in range(n if plan.cell == _GRU_RESET_LAST else 0):
                        share[i] = sums[n + i] * (share[i] + bias[i])
                    cells.gru_step(n, sums, share, functions, state)
                for i in range(n):
                    output[i] = state[i]


def _cell_of(call: Call) -> int:
    if call.op == "GRU":
        return _GRU_RESET_LAST if call.attrs.get("linear_before_reset") else _GRU
    return _LSTM if call.op == "LSTM" else _RNN


def _pack_recurrence(r: Array, dtype: DType, cell: int) -> tuple[Array, Array]:
    """A plain GRU has a second matrix, since its candidate waits for the reset gate."""
    cut = 2 * r.shape[2] if cell == _GRU else r.shape[1]
    return pack_matrices(r[:, :cut], dtype, transposed=True), pack_matrices(r[:, cut:], dtype, transposed=True)


def _pack_biases(b: Array, dtype: DType, held_back: int) -> tuple[Array, Array]:
    """The sum of both biases, but for the last `held_back` of the recurrence's, which come apart."""
    total, recurrence = np.split(b.astype(dtype), 2, axis=1)
    shared = total.shape[1] - held_back
    total[:, :shared] += recurrence[:, :shared]
    return pack_bias(total, dtype), np.ascontiguousarray(recurrence[:, shared:])


def _plan_matrix(context: Context, dtype: DType, batch: int, units: int, columns: int) -> _Matrix:
    if not batch * columns:
        return _Matrix(0, 0, 0, 0)
    item, width = dtype.itemsize, tile_size(dtype, columns)[1]
    sources, offsets = np.arange(batch) * (units * item), np.arange(units) * item
    product = Product(dtype, np.zeros((1, 4), np.int64), sources, offsets, columns, columns * item)
    cycles = product_cycles(product, BARE)
    entry, tasks, plan = product_job(product, BARE, context.workers(cycles))
    size = -(-columns // width) * width * units * item
    return _Matrix(context.job_record(entry, tasks, cycles, plan), columns, size, cycles)


def _plan_steps(call: Call, context: Context, dtype: DType, steps: int, batch: int) -> Launch:
    cell, (directions, rows, units) = _cell_of(call), shape_of(call.inputs[2])
    first = _plan_matrix(context, dtype, batch, units, 2 * units if cell == _GRU else rows)
    second = _plan_matrix(context, dtype, batch, units, units if cell == _GRU else 0)
    functions = cells.activation_table(call.op, call.attrs, directions, dtype)
    sizes = steps, batch, units, rows, dtype.itemsize, directions
    settings = call.attrs["direction"] == "reverse", bool(call.attrs.get("input_forget")), call.input(7) is not None
    products = first.job, first.columns, first.bytes, second.job, second.bytes
    plan = _Plan(cell, *sizes, *settings, functions, functions.strides[0], *products)
    cycles = directions * steps * (first.cycles + second.cycles + 4 * batch * rows)
    tasks = directions if batch * units else 0
    return context.job(job_entry(_run_steps, dtype), tasks, cycles, plan, context.workers(first.cycles))


def _dense(context: Context, shape: tuple[int, ...], dtype: DType) -> Callable[[Array], Array]:
    return relayer(context, shape, dtype, tuple(range(len(shape))))


@kernel("LSTM", "GRU", "RNN")
def bind_recurrent(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    """As in ONNX Runtime, outputs past a sequence's end are zeros, and so are the last states of an empty one."""
    x, w, r, b = (call.input(position) for position in range(4))
    assert w is not None
    assert r is not None
    (stored, dtype), cell, batch_first = dtypes(x), _cell_of(call), call.attrs.get("layout", 0)
    steps, batch, features = (shape_of(x)[axis] for axis in ((1, 0, 2) if batch_first else (0, 1, 2)))
    directions, rows, units = shape_of(r)
    project = plan_matmul(context, dtype, (steps * batch, features), (directions, features, rows))
    launch = _plan_steps(call, context, dtype, steps, batch)
    weights = context.prepared(w, pack_matrices, dtype, True)
    recurrences = context.prepared(r, _pack_recurrence, dtype, cell)
    unbiased = None, np.zeros((directions, units), dtype)
    biases = context.prepared(b, _pack_biases, dtype, units * (cell == _GRU_RESET_LAST)) if b else lambda _: unbiased
    state = (directions, batch, units)
    zeros, whole = np.zeros(state, dtype), np.full(batch, steps, np.int64)
    dense_x, dense_state = _dense(context, (steps, batch, features), dtype), _dense(context, state, dtype)
    dense_peepholes = _dense(context, (directions, 3 * units), dtype)
    shapes = (steps, *state), state, state, (directions, batch, rows + units)
    allocators = [context.allocator(shape, dtype) for shape in shapes]

    def time_major(array: Array) -> Array:
        return array.swapaxes(0, 1) if batch_first else array

    def run(
        x: Array, w: Array, r: Array, b: Any = None, lengths: Any = None, h0: Any = None, c0: Any = None, p: Any = None
    ) -> list[Array]:
        live = whole if lengths is None else checked_lengths(lengths, steps)
        bias, held_back = biases(b)
        gates = project(dense_x(time_major(x)), weights(w), bias)
        initial = [zeros if given is None else dense_state(time_major(given)) for given in (h0, c0)]
        y, h, c, scratch = (allocate() for allocate in allocators)
        peepholes = nothing(dtype) if p is None else dense_peepholes(p)
        launch(gates, *recurrences(r), held_back, peepholes, live, *initial, y, h, c, scratch)
        if lengths is not None or not steps:
            h[:, live == 0] = c[:, live == 0] = 0
        results = y.transpose(2, 0, 1, 3) if batch_first else y, time_major(h), time_major(c)
        return [result.astype(stored, copy=False) for result in results[: len(call.wanted)]]

    return named("recurrent steps", run if call.input(4) else traceable(run))
