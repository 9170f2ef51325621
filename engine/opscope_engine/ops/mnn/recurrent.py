"""Recurrent layers as one op each, over `[time, batch, C]`. The converter writes them for an RNN, or on request."""

from collections.abc import Sequence

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.ops.composites import stacked
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.table import mnn_op
from opscope_engine.ops.operands import flat, sizes_of

_DIRECTIONS = {1: "forward", 2: "bidirectional"}


@mnn_op(
    "LSTM",
    "RNN",
    family="Recurrent",
    inputs="input weights? recurrent? bias? state? cell?",
    outputs="output state? cell?",
    tables="LSTM",
)
def lstm(
    g: Expansion, x: Term, w: Term | None, r: Term | None, bias: Term | None, *states: Term | None
) -> Sequence[Term]:
    """As ONNX's op, with its two biases added up. An RNN's activation is always tanh."""
    if w is None or r is None or bias is None:
        raise UnsupportedError("opscope does not run Caffe's form, whose weights lie inside the op")
    directions, _, units = sizes_of(r, 3)
    if directions not in _DIRECTIONS:
        raise InvalidError(f"its weights must be those of 1 or 2 directions, not {directions}")
    both, count = g.add("Pad", bias, [0, 0, 0, sizes_of(bias, 2)[1]]), 2 if g.op == "LSTM" else 1
    attrs = {"hidden_size": units, "direction": _DIRECTIONS[directions]}
    results: Sequence[Term] = g.add(g.op, x, w, r, both, None, *states[:count], outputs=1 + count, **attrs)
    return results


@mnn_op("RNNSequenceGRU", family="Recurrent", inputs="input weights...", outputs="output state?", tables="RNNParam")
def gru(g: Expansion, x: Term, *weights: Term) -> Sequence[Term]:
    """For each direction: the gates' weights and bias, the candidate's, and the recurrent bias. Then a first state."""
    directions, units = 1 + g.attrs["isBidirectionalRNN"], g.attrs["numUnits"]
    if len(weights) - 5 * directions not in (0, 1) or units < 1:
        raise InvalidError(f"it takes {5 * directions} weights and may take a state, and needs numUnits from 1 up")
    sides = [weights[5 * side : 5 * side + 5] for side in range(directions)]
    # Each matrix is [C + units, its gates × units].
    matrices = stacked(g, [g.add("Transpose", g.add("Concat", side[0], side[2], axis=1)) for side in sides], 0)
    biases = stacked(g, [g.add("Concat", *(flat(g, side[at]) for at in (1, 3, 4)), axis=0) for side in sides], 0)
    y, last = g.add(
        "GRU",
        x,
        g.add("Slice", matrices, [0], [-units], [2]),
        g.add("Slice", matrices, [-units], [sizes_of(matrices, 3)[2]], [2]),
        biases,
        None,
        *weights[5 * directions :],
        outputs=2,
        hidden_size=units,
        direction=_DIRECTIONS[directions],
        linear_before_reset=g.attrs["linearBeforeReset"],
    )
    return (y, last) if g.attrs["keepAllOutputs"] else (last,)
