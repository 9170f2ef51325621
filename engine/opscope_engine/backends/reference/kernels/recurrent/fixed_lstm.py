"""The primitive FixedLstmSteps, for all items and units at once."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.ops.fixed import lstm
from opscope_engine.ops.fixed.arithmetic import halved, inverse_root, scaled, wrapped
from opscope_engine.tensors import Array


def _short(x: Array) -> Array:
    return np.clip(x, -(2**15), 2**15 - 1)


def _quotient(x: Array, divisor: int) -> Array:
    """Toward zero."""
    result: Array = np.sign(x) * (abs(x) // divisor)
    return result


def _normalised(x: Array, weights: Array, bias: Array, least_variance: int) -> Array:
    units = x.shape[1]
    mean = _quotient(x.sum(1, keepdims=True) * 1024, units)
    variance = _quotient((x * x).sum(1, keepdims=True) * (2**20 // units) - mean * mean, 2**20)
    mantissa, exponent = inverse_root(np.where(variance < 1, least_variance, variance))
    y = wrapped(scaled(1024 * x - mean, mantissa, exponent) * weights + bias)
    result: Array = halved(y, 10)
    return result


@override("FixedLstmSteps")
def fixed_lstm_steps(
    use: Use,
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
    cell, outputs = use.attrs["cell"], np.empty(use.shape, np.int64)
    curves, output, state = cell.curves(), output.astype(np.int64), state.astype(np.int64)

    def times(x: Array, factor: int) -> Array:
        result: Array = scaled(x, *cell.factors[:, factor])
        return result

    def curve(row: int, x: Array) -> Array:
        result: Array = curves[row, x + 2**15].astype(np.int64)
        return result

    def opening(gate: int, given: Array, output: Array, state: Array) -> Array:
        sums = (output - cell.output_zero) @ recurrent[gate].T
        mantissa, dropped = cell.factors[:, lstm.RECURRENT + gate]
        if cell.is_wide:
            x = _short(given[:, gate] + _short((sums * mantissa + (1 << (dropped - 1))) >> dropped))
        else:
            x = _short(given[:, gate] + times(sums, lstm.RECURRENT + gate))
        if peepholes is not None:
            x = _short(x + times(peepholes[gate] * state, lstm.PEEPHOLE + gate))
        if norms is not None and norm_bias is not None:
            x = _normalised(x, norms[gate], norm_bias[gate], cell.least_variances[gate])
            x = _short(times(x, lstm.NORM + gate))
        return curve(lstm.GATE_TANH if gate == 2 else lstm.GATE_SIGMOID, x)

    for time, given in enumerate(gates):
        forget, candidate = (opening(gate, given, output, state) for gate in (1, 2))
        admit = 2**15 - 1 - forget if cell.couples_gates else opening(0, given, output, state)
        if cell.is_wide:
            kept, added = times(forget * state, lstm.KEPT), times(admit * candidate, lstm.ADMITTED)
        else:
            kept, added = halved(forget * state, 15), halved(admit * candidate, 30 + cell.cell_power)
        state = np.clip(kept + added, *cell.cell_limits)
        hidden = times(opening(3, given, output, state) * curve(lstm.CELL_TANH, state), lstm.HIDDEN)
        if projection is None:
            output = hidden + cell.hidden_zero
        else:
            sums = (np.clip(hidden - cell.hidden_zero, -128, 127) + cell.hidden_zero) @ projection.T
            output = times(sums + (0 if projection_bias is None else projection_bias), lstm.PROJECTION)
            output += cell.output_zero
        outputs[time] = output = np.clip(output, *cell.output_limits)
    return outputs, output, state
