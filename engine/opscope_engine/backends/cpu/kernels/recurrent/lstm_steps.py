"""The primitive LstmSteps, whose cell can be clipped, normalised and projected, as ONNX's cannot."""

import math

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.quantised.fixed_rows import quantize_block
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.primitives import PRIMITIVE_DOMAIN
from opscope_engine.tensors import Array

_INPUT, _FORGET, _CELL, _OUTPUT = range(4)


def _owned(array: Array | None, rank: int) -> Array:
    """A writable copy in C order, so that one compiled form serves. Weights that are left out have no rows."""
    return np.empty((0,) * rank, np.float32) if array is None else np.array(array, order="C")


@kernel("LstmSteps", domain=PRIMITIVE_DOMAIN)
def bind_lstm_steps(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    cell = call.attrs["cell"]
    # Bounds that are NaN stand for tanh.
    limits = (*(cell.bounds or (math.nan, math.nan)), cell.cell_clip, cell.projection_clip)

    def run(
        gates: Array,
        recurrent: Array,
        bias: Array,
        output: Array,
        state: Array,
        peepholes: Array | None = None,
        norms: Array | None = None,
        projection: Array | None = None,
        projection_bias: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        time, batch, _, units = gates.shape
        history = np.empty((time + 1, batch, output.shape[1]), np.float32)
        history[0], state = output, _owned(state, 2)
        _steps(
            _owned(gates, 4),
            _owned(recurrent.reshape(4 * units, output.shape[1]).T, 2),
            _owned(bias, 2),
            _owned(peepholes, 2),
            _owned(norms, 2),
            _owned(None if projection is None else projection.T, 2),
            np.zeros(output.shape[1], np.float32) if projection_bias is None else _owned(projection_bias, 1),
            cell.couples_gates,
            (cell.quantises, cell.asymmetric),
            limits,
            state,
            history,
        )
        return history[1:], history[-1], state

    return run


@scalar
def _add_product(row: Array, matrix: Array, sums: Array, coarseness: tuple[bool, bool], spare: Array) -> None:
    quantises, asymmetric = coarseness
    step = quantize_block(row, len(row), asymmetric, spare) if quantises else np.float32(1)
    for depth in range(len(row)):
        factor = spare[depth] * step if quantises else row[depth]
        for column in range(len(sums)):
            sums[column] += factor * matrix[depth, column]


@scalar
def _finish_gate(gate: int, sums: Array, state: Array, bias: Array, peepholes: Array, norms: Array) -> None:
    """Adds the peephole, normalises over the units, and adds the bias."""
    units, mean, spread = len(state), 0.0, 0.0
    for unit in range(units if len(peepholes) else 0):
        sums[gate, unit] += peepholes[gate, unit] * state[unit]
    if len(norms):
        for unit in range(units):
            mean += sums[gate, unit] / units
        for unit in range(units):
            spread += (sums[gate, unit] - mean) ** 2 / units
        for unit in range(units):
            sums[gate, unit] = (sums[gate, unit] - mean) / math.sqrt(spread + 1e-8) * norms[gate, unit]
    for unit in range(units):
        sums[gate, unit] += bias[gate, unit]


@scalar
def _clamp(x: float, low: float, high: float) -> float:
    return low if x < low else high if x > high else x


@scalar
def _activation(x: float, low: float, high: float) -> float:
    return math.tanh(x) if math.isnan(low) else _clamp(x, low, high)


@jit
def _steps(
    gates: Array,
    recurrent: Array,
    bias: Array,
    peepholes: Array,
    norms: Array,
    projection: Array,
    projection_bias: Array,
    couples_gates: bool,
    coarseness: tuple[bool, bool],
    limits: tuple[float, float, float, float],
    states: Array,
    history: Array,
) -> None:
    """Fills `history [time + 1, batch, width]` from its first step on. The shape rule has checked every size."""
    low, high, cell_clip, projection_clip = limits
    times, batch, _, units = gates.shape
    spare = np.empty(max(units, history.shape[2]), np.float32)
    for time in range(times):
        for item in range(batch):
            sums, state, output = gates[time, item], states[item], history[time + 1, item]
            _add_product(history[time, item], recurrent, sums.reshape(-1), coarseness, spare)
            for gate in range(_OUTPUT):
                _finish_gate(gate, sums, state, bias, peepholes, norms)
            for unit in range(units):
                forget = 1 / (1 + math.exp(-sums[_FORGET, unit]))
                admit = 1 - forget if couples_gates else 1 / (1 + math.exp(-sums[_INPUT, unit]))
                blend = forget * state[unit] + admit * _activation(sums[_CELL, unit], low, high)
                state[unit] = _clamp(blend, -cell_clip, cell_clip)
            _finish_gate(_OUTPUT, sums, state, bias, peepholes, norms)
            hidden = sums[_OUTPUT] if len(projection) else output
            for unit in range(units):
                hidden[unit] = _activation(state[unit], low, high) / (1 + math.exp(-sums[_OUTPUT, unit]))
            if len(projection):
                for column in range(len(output)):
                    output[column] = projection_bias[column]
                _add_product(hidden, projection, output, coarseness, spare)
                for column in range(len(output)):
                    output[column] = _clamp(output[column], -projection_clip, projection_clip)
