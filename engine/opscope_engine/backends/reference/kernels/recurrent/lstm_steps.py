"""The primitive LstmSteps, whose cell can be clipped, normalised and projected, as ONNX's cannot."""

import numpy as np

from opscope_engine.backends.reference.kernels.quantised.fixed_elements import quantize_blocks
from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.tensors import Array


@override("LstmSteps")
def lstm_steps(
    use: Use,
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
    cell, outputs = use.attrs["cell"], np.empty(use.shape)

    def activation(x: Array) -> Array:
        return np.tanh(x) if cell.bounds is None else np.clip(x, *cell.bounds)

    def factor(x: Array) -> Array:
        return np.multiply(*quantize_blocks(x.astype(np.float32), cell.asymmetric)) if cell.quantises else x

    def total(gate: int, sums: Array, state: Array) -> Array:
        x = sums[:, gate] if peepholes is None else sums[:, gate] + peepholes[gate] * state
        if norms is not None:
            x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-8) * norms[gate]
        return x + bias[gate]

    def opening(gate: int, sums: Array, state: Array) -> Array:
        return 1 / (1 + np.exp(-total(gate, sums, state)))

    for time, given in enumerate(gates):
        sums = given + np.einsum("guw,bw->bgu", recurrent, factor(output), dtype=np.float64)
        forget = opening(1, sums, state)
        admit = 1 - forget if cell.couples_gates else opening(0, sums, state)
        state = np.clip(forget * state + admit * activation(total(2, sums, state)), -cell.cell_clip, cell.cell_clip)
        output = opening(3, sums, state) * activation(state)
        if projection is not None:
            output = factor(output) @ projection.T + (0 if projection_bias is None else projection_bias)
            output = np.clip(output, -cell.projection_clip, cell.projection_clip)
        outputs[time] = output
    return outputs, output, state
