"""RNN, GRU and LSTM. `onnx.reference` ignores sequence lengths, clipping and the choice of activations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opscope_engine.backends.reference.kernels.movement.indexing import check_range
from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.backends.rounded_state import run_steps
from opscope_engine.tensors import Array

# Each function of (x, alpha, beta), with the defaults of the parameters that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "relu": (lambda x: np.maximum(x, 0), ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), ()),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
    "leakyrelu": (lambda alpha, x: np.where(x < 0, alpha * x, x), (0.01,)),
    "thresholdedrelu": (lambda alpha, x: np.where(x > alpha, x, 0), (1.0,)),
    "elu": (lambda alpha, x: np.where(x < 0, alpha * np.expm1(x), x), (1.0,)),
    "affine": (lambda alpha, beta, x: alpha * x + beta, (1.0, 0.0)),
    "scaledtanh": (lambda alpha, beta, x: alpha * np.tanh(beta * x), (1.0, 1.0)),
    "hardsigmoid": (lambda alpha, beta, x: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
}
_DEFAULTS = {"RNN": ("tanh",), "GRU": ("sigmoid", "tanh"), "LSTM": ("sigmoid", "tanh", "tanh")}


@dataclass(frozen=True)
class _Cell:
    """One direction's parameters."""

    use: Use
    recurrence: Array
    bias: Array
    peepholes: Array
    functions: list[Callable[[Array], Array]]

    def gate(self, function: int, x: Array) -> Array:
        limit = self.use.attrs.get("clip", np.inf)
        return self.functions[function](np.clip(x, -limit, limit))


def _functions(use: Use, direction: int) -> list[Callable[[Array], Array]]:
    defaults = _DEFAULTS[use.call.op]
    supplies = [iter(use.attrs.get(name, ())) for name in ("activation_alpha", "activation_beta")]
    functions: list[Callable[[Array], Array]] = []
    for name in use.attrs.get("activations") or defaults * 2:
        function, parameters = _ACTIVATIONS[name.lower()]
        functions.append(partial(function, *map(next, supplies, parameters)))
    return functions[direction * len(defaults) :]


def _rnn(cell: _Cell, fed: Array, h: Array, c: Array) -> tuple[Array, Array]:
    return cell.gate(0, fed + h @ cell.recurrence.T + cell.bias), c


def _gru(cell: _Cell, fed: Array, h: Array, c: Array) -> tuple[Array, Array]:
    (xz, xr, xh), (hz, hr, hh) = np.split(fed, 3, 1), np.split(h @ cell.recurrence.T + cell.bias, 3, 1)
    update, reset, size = cell.gate(0, xz + hz), cell.gate(0, xr + hr), h.shape[1]
    if cell.use.attrs["linear_before_reset"]:
        recalled = reset * hh
    else:
        recalled = (reset * h) @ cell.recurrence[-size:].T + cell.bias[-size:]
    return (1 - update) * cell.gate(1, xh + recalled) + update * h, c


def _lstm(cell: _Cell, fed: Array, h: Array, c: Array) -> tuple[Array, Array]:
    i, o, f, candidate = np.split(fed + h @ cell.recurrence.T + cell.bias, 4, 1)
    peep_i, peep_o, peep_f = np.split(cell.peepholes, 3)
    admit = cell.gate(0, i + peep_i * c)
    keep = 1 - admit if cell.use.attrs["input_forget"] else cell.gate(0, f + peep_f * c)
    c = keep * c + admit * cell.gate(1, candidate)
    return cell.gate(0, o + peep_o * c) * cell.functions[2](c), c


@override("RNN", "GRU", "LSTM")
def recur(use: Use, *inputs: Array | None) -> list[Array]:
    given: list[Any] = [None if array is None else wide(array) for array in (*inputs, *[None] * 8)[:8]]
    if use.attrs.get("layout"):
        for position in (0, 5, 6):
            given[position] = None if given[position] is None else given[position].swapaxes(0, 1)
    x, weight, recurrence, bias, lengths, first_h, first_c, peepholes = given
    (steps, batch, _), (directions, rows, size) = x.shape, recurrence.shape
    lengths = np.full(batch, steps) if lengths is None else lengths
    check_range(lengths, 0, steps, "sequence length")
    bias = np.zeros((directions, 2 * rows)) if bias is None else bias
    peepholes = np.zeros((directions, 3 * size)) if peepholes is None else peepholes
    h, c = (np.zeros((directions, batch, size)) if state is None else state for state in (first_h, first_c))
    y, advance = np.zeros((steps, directions, batch, size)), {"RNN": _rnn, "GRU": _gru, "LSTM": _lstm}[use.call.op]
    for direction in range(directions):
        cell = _Cell(
            use, recurrence[direction], bias[direction, rows:], peepholes[direction], _functions(use, direction)
        )
        fed = x @ weight[direction].T + bias[direction, :rows]
        for step in range(steps)[:: -1 if direction or use.attrs["direction"] == "reverse" else 1]:
            live = step < lengths
            h[direction, live], c[direction, live] = advance(
                cell, fed[step, live], h[direction, live], c[direction, live]
            )
            y[step, direction, live] = h[direction, live]
    # ONNX Runtime gives an empty sequence a zero state.
    h[:, lengths == 0] = c[:, lengths == 0] = 0
    return [y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)] if use.attrs.get("layout") else [y, h, c]


@override("QuantisedLstmSteps")
def quantised_lstm_steps(use: Use, gates: Array, r: Array, scale: Array, lengths: Any, h: Any, c: Any, p: Any) -> Any:
    hidden, rows = r.shape
    functions = _functions(replace(use, call=replace(use.call, op="LSTM")), use.attrs["which"])
    # The state's share comes rounded, so the cell's own product adds nothing.
    cell = _Cell(use, np.zeros((rows, hidden)), np.zeros(rows), np.zeros(3 * hidden) if p is None else p, functions)
    weights = r.astype(np.float64)

    def advance(live: Array, own: Array, recurrent: Array, h: Array, c: Array) -> None:
        h[live], c[live] = _lstm(cell, wide(own + recurrent)[live], h[live], c[live])

    return run_steps(gates, scale, lengths, (h, c), lambda state: state @ weights, advance)
