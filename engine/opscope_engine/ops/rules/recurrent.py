"""Recurrent cells."""

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims, flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.rules.operands import choice, described, expect_shape, positive, ranked
from opscope_engine.ops.rules.table import rule

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
_ACTIVATIONS = "Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu Softsign Softplus"


def _check_attributes(call: Call, directions: int) -> None:
    choice(call, "direction", "forward", "reverse", "bidirectional")
    if not call.attrs.get("clip", 1) > 0:
        raise InvalidError(f"clip must be positive, not {call.attrs['clip']}")
    activations, needed = call.attrs.get("activations", ()), _FUNCTIONS[call.op] * directions
    # RNN's default names two functions, even for one direction.
    if len(activations) not in (0, needed, 2 if call.op == "RNN" else 0):
        raise InvalidError(f"activations must name {needed} functions, not {len(activations)}")
    for name in activations:
        if name.lower() not in _ACTIVATIONS.lower().split():
            raise InvalidError(f"unknown activation {name!r}. Use one of {_ACTIVATIONS.replace(' ', ', ')}.")


@rule("RNN", "GRU", "LSTM", family="Recurrent", flops=flops.recurrent)
def cell(call: Call) -> list[Value]:
    directions = 2 if call.attrs["direction"] == "bidirectional" else 1
    _check_attributes(call, directions)
    batch_first = call.attrs.get("layout", 0)
    steps, batch, features = ranked(call, 0, 3, "[batch, steps, input]" if batch_first else "[steps, batch, input]")
    if batch_first:
        steps, batch = batch, steps
    hidden = ranked(call, 2, 3, "[directions, gates × hidden, hidden]")[2]
    if "hidden_size" in call.attrs:
        hidden = positive(call, "hidden_size")
    if hidden == 0:
        raise ShapeError(f"recurrence weight {described(call, 2)} is empty")
    gates = _GATES[call.op]
    rows = dims.multiply(hidden, gates)
    state = (batch, directions, hidden) if batch_first else (directions, batch, hidden)
    expect_shape(call, 1, (directions, rows, features), f"[directions, {gates} × hidden, input]")
    expect_shape(call, 2, (directions, rows, hidden), f"[directions, {gates} × hidden, hidden]")
    expect_shape(call, 3, (directions, dims.multiply(rows, 2)), f"[directions, {2 * gates} × hidden]")
    expect_shape(call, 4, (batch,), "a length for each of the batch")
    expect_shape(call, 5, state, "a state for each direction and each of the batch")
    expect_shape(call, 6, state, "a state for each direction and each of the batch")
    expect_shape(call, 7, (directions, dims.multiply(hidden, 3)), "[directions, 3 × hidden]")
    sequence = (batch, steps, directions, hidden) if batch_first else (steps, directions, batch, hidden)
    return [Value(sequence), Value(state), Value(state)]
