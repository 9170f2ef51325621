"""DynamicQuantizeLSTM, which rounds its input once, and its hidden state at every step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine.ops import flops
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.composites import flipped, stacked
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.expansion import CORE_OPSET, Expansion, Term
from opscope_engine.ops.microsoft.quantised import dynamic_product
from opscope_engine.ops.microsoft.table import FLOAT, FLOATS, INT, op
from opscope_engine.ops.operands import as_indices, cast, shape_of
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.registry import declaration
from opscope_engine.ops.rules.operands import expect_shape, operand, ranked

_FLOAT32, _INT32 = (np.dtype(np.float32),), (np.dtype(np.int32),)


def _steps_rule(call: Call) -> list[Value]:
    """One direction, forwards. `recurrence` has its zero points taken off. `attrs` are an LSTM's, and `which` way."""
    steps, batch, rows = ranked(call, 0, 3, "[steps, batch, 4 × hidden]")
    hidden = ranked(call, 1, 2, "[hidden, 4 × hidden]")[0]
    if operand(call, 2).shape not in ((), (1,)):
        expect_shape(call, 2, (rows,), "a scale for each column, unless there is just one")
    return [Value((steps, batch, hidden)), Value((batch, hidden)), Value((batch, hidden))]


def _steps_flops(call: Call, outputs: Sequence[Value]) -> int:
    return 2 * flops.elements(call.input(0), 0, 2) * flops.elements(call.input(1))


primitive(
    Declaration(
        "QuantisedLstmSteps",
        "Recurrent",
        (
            Slot("gates", "T", dtypes=_FLOAT32),
            Slot("recurrence", "I", dtypes=_INT32),
            Slot("scale", "T", dtypes=_FLOAT32),
            Slot("lengths", "I", optional=True, dtypes=_INT32),
            *(Slot(name, "T", optional=True, dtypes=_FLOAT32) for name in ("h", "c", "peepholes")),
        ),
        tuple(Slot(name, "T", dtypes=_FLOAT32) for name in ("y", "h", "c")),
        {},
        _steps_rule,
        _steps_flops,
    )
)


def _check_as_lstm(g: Expansion, inputs: Sequence[Any]) -> None:
    """Its weights are an LSTM's, transposed."""
    values = list(inputs[:8])
    for at in (1, 2):
        directions, depth, rows = shape_of(inputs[at], 3)
        values[at] = replace(inputs[at], shape=(directions, rows, depth), dtype=_FLOAT32[0], data=None)
    lstm, names = declaration("", "LSTM", CORE_OPSET), tuple(x.name if x else "" for x in values)
    lstm.infer(Call("LSTM", "", CORE_OPSET, lstm.complete(g.attrs), tuple(values), names, (True,) * 3))


def _direction(g: Expansion, which: int, inputs: Sequence[Any]) -> list[Term]:
    x, lengths = inputs[0], inputs[4]
    w, r, bias, h, c, peepholes, w_scale, w_zero, r_scale, r_zero = (
        term and g.add("Gather", term, which) for term in (*inputs[1:4], *inputs[5:])
    )

    def directed(sequence: Term) -> Term:
        if not which and g.attrs["direction"] != "reverse":
            return sequence
        return g.add("ReverseSequence", sequence, as_indices(g, lengths)) if lengths else flipped(g, sequence, [0])

    if bias is not None:
        bias = g.add("Add", *g.add("Split", bias, num_outputs=2, outputs=2))
    gates = dynamic_product(g, directed(x), w, w_scale, w_zero, bias)
    centred = g.add("Sub", cast(g, r, np.int32), cast(g, r_zero, np.int32))
    y, h, c = g.add(
        "QuantisedLstmSteps", gates, centred, r_scale, lengths, h, c, peepholes, outputs=3, which=which, **g.attrs
    )
    return [directed(y), h, c]


@op(
    "DynamicQuantizeLSTM",
    family="Recurrent",
    inputs="X W R B? sequence_lens? initial_h? initial_c? P? W_scale W_zero_point R_scale R_zero_point",
    outputs="Y? Y_h? Y_c?",
    attributes={
        "hidden_size": INT,
        "direction": "forward",
        "input_forget": 0,
        "clip": FLOAT,
        "activations": Attribute("strings"),
        "activation_alpha": FLOATS,
        "activation_beta": FLOATS,
    },
)
def dynamic_quantize_lstm(g: Expansion, *inputs: Any) -> list[Term]:
    """An `LSTM` whose weights are quantised and transposed. What meets them is rounded to 256 steps over its range."""
    _check_as_lstm(g, inputs)
    count = 2 if g.attrs["direction"] == "bidirectional" else 1
    y, h, c = zip(*(_direction(g, which, inputs) for which in range(count)), strict=True)
    return [stacked(g, y, 1), stacked(g, h, 0), stacked(g, c, 0)]
