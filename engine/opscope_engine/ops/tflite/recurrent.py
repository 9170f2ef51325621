"""Ops that carry a state through time. It is a variable in the file, and a constant that they update in a net."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.errors import ShapeError, UnsupportedError
from opscope_engine.ops import dims
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.expansion import Expand, Expansion, Term
from opscope_engine.ops.operands import cast, described, reshaped, shape_of, sizes_from, sizes_of
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import expect_shape, ranked
from opscope_engine.ops.tflite.gates import batched, check_gates, from_steps, stacked, svdf_memory, svdf_sums, to_steps
from opscope_engine.ops.tflite.integer.conversion import dequantize
from opscope_engine.ops.tflite.integer.steps import input_steps, is_quantised
from opscope_engine.ops.tflite.operands import clamped
from opscope_engine.ops.tflite.options import attributes_of
from opscope_engine.ops.tflite.table import OPS, op
from opscope_engine.ops.variables import updating

STATE_SLOTS = {
    "LSTM": (18, 19),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (18, 19),
    "SVDF": (4,),
    "RNN": (4,),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (4,),
}

INTERMEDIATES = {
    "intermediate_scales": Attribute("floats", help="Of an int8 LSTM's four gates and its hidden state."),
    "intermediate_zero_points": Attribute("ints"),
}
"""A file has them on tensors that are neither inputs nor outputs."""

_LSTM_INPUTS = """input input_to_input? input_to_forget input_to_cell input_to_output
    recurrent_to_input? recurrent_to_forget recurrent_to_cell recurrent_to_output
    cell_to_input? cell_to_forget? cell_to_output? input_bias? forget_bias cell_bias output_bias
    projection? projection_bias? output_state cell_state input_norm? forget_norm? cell_norm? output_norm?"""

_TANH = {"fused_activation_function": "TANH"}
_CLAMP_BOUNDS = {"NONE": (-np.inf, np.inf), "RELU": (0.0, np.inf), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0)}


@dataclass(frozen=True)
class Cell:
    """How `LstmSteps` works. `bounds` are those of an activation that clamps; without them it is tanh."""

    bounds: tuple[float, float] | None
    couples_gates: bool
    """Whether the input gate is 1 minus the forget gate."""
    cell_clip: float
    projection_clip: float
    quantises: bool
    """Whether a vector goes through `FixedDynamicQuantize` before it meets a matrix, as with quantised weights."""
    asymmetric: bool


def _steps_rule(call: Call) -> list[Value]:
    """Gates are in the order input, forget, cell, output."""
    time, batch, _, units = ranked(call, 0, 4, "[time, batch, 4, units]")
    width = ranked(call, 1, 3, "[4, units, width]")[2]
    expected = [(time, batch, 4, units), (4, units, width), (4, units), (batch, width), (batch, units)]
    expected += [(4, units), (4, units), (width, units), (width,)]
    for position, shape in enumerate(expected):
        expect_shape(call, position, shape, "the sizes of an LSTM's weights and states must agree")
    if call.input(7) is None:
        expect_shape(call, 1, (4, units, units), "without a projection, the output is as wide as the cell")
    return [Value((time, batch, width)), Value((batch, width)), Value((batch, units))]


def _steps_flops(call: Call, outputs: Sequence[Value]) -> int:
    count = dims.product((*ranked(call, 0, 4, ""), ranked(call, 1, 3, "")[2]))
    return 2 * count if isinstance(count, int) else 0


_STEP_INPUTS = "gates recurrent bias output_state cell_state peepholes? norms? projection? projection_bias?"
_FLOAT32 = (np.dtype(np.float32),)

primitive(
    Declaration(
        "LstmSteps",
        "Recurrent",
        tuple(Slot(word.rstrip("?"), "T", "?" in word, dtypes=_FLOAT32) for word in _STEP_INPUTS.split()),
        tuple(Slot(name, "T", dtypes=_FLOAT32) for name in ("output", "output_state", "cell_state")),
        {},
        _steps_rule,
        _steps_flops,
    )
)


def _bounds(g: Expansion) -> tuple[float, float] | None:
    name = g.attrs["fused_activation_function"]
    if name != "TANH" and name not in _CLAMP_BOUNDS:
        raise UnsupportedError(f"fused_activation_function must be TANH, {', '.join(_CLAMP_BOUNDS)}, not {name!r}")
    return _CLAMP_BOUNDS.get(name)


def _lstm(g: Expansion, x: Term, weights: Sequence[Term | None]) -> Sequence[Term]:
    """The output and the two new states. `x` and the output are `[time, batch, width]`."""
    quantises, asymmetric = any(w and is_quantised(w) for w in weights), bool(g.attrs["asymmetric_quantize_inputs"])
    if quantises:
        weights = [dequantize(g, w) if w and is_quantised(w) else w for w in weights]
        steps, step = g.add("FixedDynamicQuantize", x, outputs=2, axes=1, asymmetric=asymmetric)
        x = g.add("Mul", cast(g, steps, np.float32), step)
    inward, recurrent, peepholes, biases = weights[:4], weights[4:8], weights[8:11], weights[11:15]
    (projection, projection_bias, output_state, cell_state), norms = weights[15:19], weights[19:]
    check_gates(g, inward, recurrent)
    matrix = stacked(g, inward)
    assert matrix
    assert output_state
    assert cell_state
    _, units, depth = sizes_of(matrix, 3)
    products = g.add("MatMul", x, g.add("Transpose", reshaped(g, matrix, 4 * units, depth)))
    batch = sizes_from(g, x, 1, 2)
    clips = [clip if clip > 0 else np.inf for clip in (g.attrs["cell_clip"], g.attrs["proj_clip"])]
    return g.add(
        "LstmSteps",
        reshaped(g, products, sizes_from(g, x, 0, 2), 4, units),
        stacked(g, recurrent),
        stacked(g, biases),
        batched(g, output_state, batch),
        batched(g, cell_state, batch),
        stacked(g, [*peepholes[:2], None, peepholes[2]]),
        stacked(g, norms),
        projection,
        projection_bias if projection else None,
        outputs=3,
        cell=Cell(_bounds(g), inward[0] is None, clips[0], clips[1], quantises, asymmetric),
    )


def _lstm_op(name: str) -> Callable[[Expand], Expand]:
    attributes = attributes_of(name) | INTERMEDIATES
    return op(name, family="Recurrent", inputs=_LSTM_INPUTS, defaults=_TANH, attributes=attributes)


@_lstm_op("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(g: Expansion, x: Term, *weights: Term | None) -> Sequence[Term]:
    """An LSTM over `[batch, time, C]`, with optional coupled gates, peepholes, layer normalisation and projection."""
    y, *states = _lstm(g, to_steps(g, x), weights)
    return from_steps(g, y), *states


@_lstm_op("LSTM")
def lstm(g: Expansion, x: Term, *weights: Term | None) -> Term | Sequence[Term | None]:
    """One step of UNIDIRECTIONAL_SEQUENCE_LSTM, for `[batch, C]`."""
    return sequence_lstm(g, x, *weights)


def _activated(g: Expansion, x: Term) -> Term:
    name = g.attrs["fused_activation_function"]
    return g.add("Tanh", x) if _bounds(g) is None else x if name == "NONE" else clamped(g, x, name)


@op("SVDF", family="Recurrent", inputs="input features time_weights bias? state", defaults={"rank": 1})
def svdf(g: Expansion, x: Term, features: Term, time_weights: Term, bias: Term | None, state: Term) -> Sequence[Term]:
    """One step of a filter over time, as the sum of `rank` products of a feature's filter and a time filter."""
    filters, memory = sizes_of(time_weights, 2)
    shape_of(x, 2)
    if sizes_of(features, 2)[0] != filters:
        raise ShapeError(f"weights {described(features)} and {described(time_weights)} must have as many rows")
    if is_quantised(features):
        asymmetric = bool(g.attrs["asymmetric_quantize_inputs"])
        steps, step = g.add("FixedDynamicQuantize", x, outputs=2, axes=1, asymmetric=asymmetric)
        sums = g.add("FixedMatMul", steps, cast(g, features, np.int8), x_zero=0, w_zero=0, rescale=None)
        newest = g.add("Mul", cast(g, sums, np.float32), g.add("Mul", step, input_steps(features).single_scale))
    else:
        newest = g.add("Gemm", x, features, transB=1)
    history = svdf_memory(g, state, newest, filters, memory)
    weights = dequantize(g, time_weights) if is_quantised(time_weights) else time_weights
    return _activated(g, svdf_sums(g, history, weights, filters, bias)), g.add("Flatten", history)


@op("RNN", family="Recurrent", inputs="input weights recurrent bias state", defaults=_TANH)
def rnn(g: Expansion, x: Term, weights: Term, recurrent: Term, bias: Term, state: Term) -> Sequence[Term]:
    """One step of a plain recurrent layer, for `[batch, C]`."""
    total = g.add("Add", g.add("Gemm", x, weights, bias, transB=1), g.add("Gemm", state, recurrent, transB=1))
    y = _activated(g, total)
    return y, y


@op("UNIDIRECTIONAL_SEQUENCE_RNN", family="Recurrent", inputs="input weights recurrent bias state", defaults=_TANH)
def sequence_rnn(g: Expansion, x: Term, weights: Term, recurrent: Term, bias: Term, state: Term) -> Sequence[Term]:
    """A plain recurrent layer over `[batch, time, C]`."""
    name = g.attrs["fused_activation_function"]
    if name not in ("TANH", "RELU"):
        raise UnsupportedError(f"fused_activation_function must be TANH or RELU, not {name!r}")
    steps, units = to_steps(g, x), sizes_of(weights, 2)[0]
    both = g.add("Pad", bias, [0, units])
    matrices = [g.add("Unsqueeze", tensor, [0]) for tensor in (weights, recurrent, both)]
    start = g.add("Unsqueeze", batched(g, state, sizes_from(g, steps, 1, 2)), [0])
    y, last = g.add("RNN", steps, *matrices, None, start, outputs=2, hidden_size=units, activations=[name.title()])
    return from_steps(g, g.add("Squeeze", y, [1])), g.add("Squeeze", last, [0])


for _op, _slots in STATE_SLOTS.items():
    OPS.declarations[_op] = updating(OPS.declarations[_op], _slots)
