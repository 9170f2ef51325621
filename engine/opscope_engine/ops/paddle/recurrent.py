"""Stacks of LSTM or GRU layers."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, chosen
from opscope_engine.ops.paddle.table import op, required
from opscope_engine.ops.paddle.terms import part

_GATE_ORDERS = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}
"""Where Paddle keeps each of ONNX's gates."""

_ATTRIBUTES = {
    "mode": "LSTM",
    "hidden_size": required("int"),
    "input_size": 0,
    "num_layers": 1,
    "is_bidirec": False,
    "dropout_prob": 0.0,
    "seed": 0,
    "is_test": True,
}


def _stacked(g: Expansion, weights: Sequence[Term], order: Sequence[int]) -> Term:
    """One tensor for all directions, with the gates in ONNX's order."""
    directions = []
    for weight in weights:
        gates = g.add("Split", weight, axis=0, num_outputs=len(order), outputs=len(order))
        directions.append(g.add("Unsqueeze", g.add("Concat", *(gates[at] for at in order), axis=0), [0]))
    return g.add("Concat", *directions, axis=0)


@op(
    "rnn",
    "Recurrent",
    "Input PreState PreState[1]? SequenceLength? WeightList...",
    "Out State? State[1]?",
    _ATTRIBUTES,
    scratch="DropoutState Reserve",
)
def rnn(g: Expansion, x: Term, hidden: Term, cell: Term | None, lengths: Term | None, *weights: Term) -> list[Term]:
    """Recurrent layers over [time, batch, features]. The list has all input and state weights, then their biases."""
    attrs, order = g.attrs, chosen(g, "mode", _GATE_ORDERS)
    layers, directions = attrs["num_layers"], 1 + attrs["is_bidirec"]
    if len(weights) != 4 * layers * directions:
        raise InvalidError(f"it needs {4 * layers * directions} weights and biases, but has {len(weights)}")
    initial = [hidden, cell] if attrs["mode"] == "LSTM" else [hidden]
    options = {"hidden_size": attrs["hidden_size"], "direction": "bidirectional" if attrs["is_bidirec"] else "forward"}
    options |= {"linear_before_reset": 1} if attrs["mode"] == "GRU" else {}
    lengths, finals = lengths and cast(g, lengths, np.int32), []
    for first in range(0, layers * directions, directions):
        starts = [2 * first + offset + kind for offset in (0, len(weights) // 2) for kind in (0, 1)]
        w, r, *biases = (_stacked(g, weights[start : start + 2 * directions : 2], order) for start in starts)
        states = [state and part(g, state, first, first + directions, 0) for state in initial]
        bias = g.add("Concat", *biases, axis=1)
        y, *last = g.add(attrs["mode"], x, w, r, bias, lengths, *states, outputs=1 + len(states), **options)
        x = g.add("Reshape", g.add("Transpose", y, perm=(0, 2, 1, 3)), [0, 0, -1])
        finals.append(last)
    return [x, *(g.add("Concat", *states, axis=0) for states in zip(*finals, strict=True))]
