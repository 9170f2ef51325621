"""LSTM, GRU and RNN: one product for the inputs of all steps, then a product with the state and a cell for each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.backends.cpu.channels_last import dtypes
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.matmul.epilogue import pack_bias
from opscope_engine.backends.cpu.kernels.matmul.matmul import pack_matrices, plan_matmul
from opscope_engine.backends.cpu.kernels.recurrent import cells
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.errors import InvalidError
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType


@dataclass(frozen=True)
class _Direction:
    """What stays the same over the steps of one direction. `h` and `c` are updated in place."""

    recurrence: list[Array]
    recurrence_bias: Array | None
    functions: Array
    peepholes: Array
    h: Array
    c: Array


_Step: TypeAlias = Callable[[_Direction, Array, Array], None]
"""Takes the direction, which sequences are still live, and the input's share of the gates."""


def _pack_recurrence(r: Array, dtype: DType, op: str) -> list[list[Array]]:
    """For each direction, its matrix. A GRU has two, since its candidate waits for the reset gate."""
    cuts = [2 * r.shape[2]] if op == "GRU" else []
    return [[pack_matrices(part, dtype, transposed=True) for part in np.split(matrix, cuts)] for matrix in r]


def _pack_biases(b: Array, dtype: DType, held_back: int) -> tuple[Array, list[Array | None]]:
    """The sum of both biases, but for the last `held_back` of the recurrence's, which come apart for each direction."""
    total, recurrence = np.split(b.astype(dtype), 2, axis=1)
    shared = total.shape[1] - held_back
    total[:, :shared] += recurrence[:, :shared]
    return pack_bias(total, dtype), [pack_bias(row[shared:], dtype) if held_back else None for row in recurrence]


def _plan_step(call: Call, context: Context, dtype: DType, batch: int, hidden: int) -> _Step:
    def times_state(gates: int) -> Callable[..., Array]:
        return plan_matmul(context, dtype, (batch, hidden), (hidden, gates * hidden))

    multiply = times_state({"RNN": 1, "GRU": 2, "LSTM": 4}[call.op])
    if call.op == "RNN":
        return lambda own, live, gates: cells.rnn_step(
            live, gates, multiply(own.h, own.recurrence[0]), own.functions, own.h
        )
    coupled, reset_last = bool(call.attrs.get("input_forget")), call.attrs.get("linear_before_reset")

    def lstm(own: _Direction, live: Array, gates: Array) -> None:
        recurrent = multiply(own.h, own.recurrence[0])
        cells.lstm_step(live, gates, recurrent, own.functions, own.peepholes, coupled, own.h, own.c)

    if call.op == "LSTM":
        return lstm
    multiply_candidate = times_state(1)

    def gru(own: _Direction, live: Array, gates: Array) -> None:
        cells.gru_gates(gates, multiply(own.h, own.recurrence[0]), own.functions)
        reset = gates[:, hidden : 2 * hidden]
        if reset_last:
            recurrent = reset * multiply_candidate(own.h, own.recurrence[1], own.recurrence_bias)
        else:
            recurrent = multiply_candidate(reset * own.h, own.recurrence[1])
        cells.gru_step(live, gates, recurrent, own.functions, own.h)

    return gru


def _live_steps(lengths: Array | None, steps: int, batch: int) -> Array:
    """`[steps, batch]`: whether a step is part of a sequence."""
    if lengths is None:
        return np.ones((steps, batch), bool)
    if ((lengths < 0) | (lengths > steps)).any():
        raise InvalidError(f"sequence_lens {lengths.tolist()} must lie between 0 and the input's {steps} steps")
    return np.less(np.arange(steps)[:, None], lengths, order="C")


@kernel("LSTM", "GRU", "RNN")
def bind_recurrent(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    """As in ONNX Runtime, outputs past a sequence's end are zeros, and so are the last states of an empty one."""
    x, w, r, b = (call.input(position) for position in range(4))
    assert w is not None
    assert r is not None
    stored, dtype = dtypes(x)
    batch_first = call.attrs.get("layout", 0)
    steps, batch, features = (shape_of(x)[axis] for axis in ((1, 0, 2) if batch_first else (0, 1, 2)))
    directions, rows, hidden = shape_of(r)
    project = plan_matmul(context, dtype, (steps * batch, features), (directions, features, rows))
    weights = context.prepared(w, pack_matrices, dtype, True)
    recurrences = context.prepared(r, _pack_recurrence, dtype, call.op)
    held_back = hidden if call.attrs.get("linear_before_reset") else 0
    biases = None if b is None else context.prepared(b, _pack_biases, dtype, held_back)
    functions = cells.activation_table(call.op, call.attrs, directions, dtype)
    step = _plan_step(call, context, dtype, batch, hidden)

    def state(initial: Array | None) -> Array:
        if initial is None:
            return np.zeros((directions, batch, hidden), dtype)
        return np.array(initial.swapaxes(0, 1) if batch_first else initial, dtype, order="C")

    def run(
        x: Array, w: Array, r: Array, b: Any = None, lengths: Any = None, h0: Any = None, c0: Any = None, p: Any = None
    ) -> list[Array]:
        live = _live_steps(lengths, steps, batch)
        bias, recurrence_biases = (None, [None] * directions) if biases is None else biases(b)
        gates = project(x.swapaxes(0, 1) if batch_first else x, weights(w), bias).reshape(
            directions, steps, batch, rows
        )
        peepholes = (
            np.empty((directions, 3, 0), dtype)
            if p is None
            else np.array(p, dtype, order="C").reshape(directions, 3, hidden)
        )
        y, h, c = np.empty((steps, directions, batch, hidden), dtype), state(h0), state(c0)
        for index, parts in enumerate(zip(recurrences(r), recurrence_biases, functions, peepholes, h, c, strict=True)):
            own = _Direction(*parts)
            backwards = index == 1 or call.attrs["direction"] == "reverse"
            for time in range(steps)[:: -1 if backwards else 1]:
                step(own, live[time], gates[index, time])
                y[time, index] = own.h
        if lengths is not None:
            y.swapaxes(1, 2)[~live] = 0
            h[:, lengths == 0] = c[:, lengths == 0] = 0
        results = (y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)) if batch_first else (y, h, c)
        return [result.astype(stored, copy=False) for result in results[: len(call.wanted)]]

    return run
