"""The primitive FixedLstmSteps."""

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.quantised import fixed_rows  # noqa: F401 (lets `arithmetic` be compiled)
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.fixed.arithmetic import halved, inverse_root, scaled, wrapped
from opscope_engine.ops.fixed.lstm import (
    ADMITTED,
    CELL_TANH,
    GATE_SIGMOID,
    GATE_TANH,
    HIDDEN,
    KEPT,
    NORM,
    PEEPHOLE,
    PROJECTION,
    RECURRENT,
)
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array

_INPUT, _FORGET, _CELL, _OUTPUT = range(4)


def _owned(array: Array | None, rank: int, dtype: type) -> Array:
    """A writable copy in C order, so that one compiled form serves. Weights that are left out have no rows."""
    return np.empty((0,) * rank, dtype) if array is None else np.array(array, dtype, order="C")


@kernel("FixedLstmSteps", domain=PRIMITIVE_DOMAIN)
def bind_fixed_lstm_steps(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    cell = call.attrs["cell"]
    curves, factors = _owned(cell.curves(), 2, np.int16), _owned(cell.factors, 2, np.int64)
    variances = np.array(cell.least_variances, np.int64)
    numbers = (cell.cell_power, *cell.cell_limits, *cell.output_limits, cell.output_zero, cell.hidden_zero)

    def run(
        gates: Array,
        recurrent: Array,
        output: Array,
        state: Array,
        peepholes: Array | None = None,
        norms: Array | None = None,
        norm_bias: Array | None = None,
        projection: Array | None = None,
        projection_bias: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        history = np.empty((len(gates) + 1, *output.shape), np.int16)
        history[0], state = output, _owned(state, 2, np.int16)
        _steps(
            _owned(gates, 4, np.int64),
            _owned(recurrent, 3, np.int8),
            _owned(peepholes, 2, np.int64),
            _owned(norms, 2, np.int64),
            _owned(norm_bias, 2, np.int64),
            _owned(projection, 2, np.int8),
            np.zeros(output.shape[1], np.int64) if projection_bias is None else _owned(projection_bias, 1, np.int64),
            factors,
            curves,
            variances,
            (cell.is_wide, cell.couples_gates),
            numbers,
            state,
            history,
        )
        history = history.astype(output.dtype)
        return history[1:], history[-1], state

    return run


@scalar
def _short(x: int) -> int:
    return min(max(x, -32768), 32767)


@scalar
def _quotient(x: int, divisor: int) -> int:
    return -(-x // divisor) if x < 0 else x // divisor


@jit
def _times(x: int, factors: Array, column: int) -> int:
    return int(scaled(x, factors[0, column], factors[1, column]))


@jit
def _dot(weights: Array, values: Array, zero: int) -> int:
    total = 0
    for at in range(len(weights)):
        total += weights[at] * (values[at] - zero)
    return total


@jit
def _normalise(x: Array, weights: Array, bias: Array, least_variance: int) -> None:
    units, total, squares = len(x), 0, 0
    for value in x:
        total, squares = total + value, squares + value * value
    mean = _quotient(total * 1024, units)
    variance = _quotient(squares * (2**20 // units) - mean * mean, 2**20)
    mantissa, exponent = inverse_root(least_variance if variance < 1 else variance)
    for unit in range(units):
        x[unit] = halved(wrapped(scaled(1024 * x[unit] - mean, mantissa, exponent) * weights[unit] + bias[unit]), 10)


@jit
def _steps(
    gates: Array,
    recurrent: Array,
    peepholes: Array,
    norms: Array,
    norm_bias: Array,
    projection: Array,
    projection_bias: Array,
    factors: Array,
    curves: Array,
    variances: Array,
    flags: tuple[bool, bool],
    numbers: tuple[int, ...],
    states: Array,
    history: Array,
) -> None:
    """Fills `history [time + 1, batch, width]` from its first step on. The shape rule has checked every size.

    What indexes `curves` has just been clamped to int16.
    """
    is_wide, couples_gates = flags
    cell_power, cell_low, cell_high, low, high, zero, hidden_zero = numbers
    times, batch, _, units = gates.shape
    hidden = np.empty(units, np.int16)
    for step in range(times * batch):
        time, item = divmod(step, batch)
        opened, state, output = gates[time, item], states[item], history[time + 1, item]
        for gate in range(4):
            if gate == _OUTPUT:
                for unit in range(units):
                    forget = opened[_FORGET, unit]
                    kept = forget * state[unit]
                    added = (32767 - forget if couples_gates else opened[_INPUT, unit]) * opened[_CELL, unit]
                    if is_wide:
                        blend = _times(kept, factors, KEPT) + _times(added, factors, ADMITTED)
                    else:
                        blend = halved(kept, 15) + halved(added, 30 + cell_power)
                    state[unit] = min(max(blend, cell_low), cell_high)
            x = opened[gate]
            for unit in range(units):
                total = _dot(recurrent[gate, unit], history[time, item], zero)
                if is_wide:
                    dropped = factors[1, RECURRENT + gate]
                    total = _short((total * factors[0, RECURRENT + gate] + (1 << (dropped - 1))) >> dropped)
                else:
                    total = _times(total, factors, RECURRENT + gate)
                x[unit] = _short(x[unit] + total)
                if len(peepholes):
                    x[unit] = _short(x[unit] + _times(peepholes[gate, unit] * state[unit], factors, PEEPHOLE + gate))
            if len(norms):
                _normalise(x, norms[gate], norm_bias[gate], variances[gate])
            for unit in range(units):
                value = _times(x[unit], factors, NORM + gate) if len(norms) else x[unit]
                x[unit] = curves[GATE_TANH if gate == _CELL else GATE_SIGMOID, _short(value) + 32768]
        for unit in range(units):
            value = _times(opened[_OUTPUT, unit] * curves[CELL_TANH, state[unit] + 32768], factors, HIDDEN)
            if len(projection):
                hidden[unit] = min(max(value - hidden_zero, -128), 127)
            else:
                output[unit] = min(max(value + hidden_zero, low), high)
        for column in range(len(projection)):
            total = _dot(projection[column], hidden, -hidden_zero) + projection_bias[column]
            output[column] = min(max(_times(total, factors, PROJECTION) + zero, low), high)
