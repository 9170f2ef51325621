"""One step of an LSTM, a GRU or a plain RNN, once its matrix products are made.

`gates [batch, gates × hidden]` holds the input's share with the bias, and is overwritten; `recurrent` holds the
state's share. `functions` has a row for each activation, from `activation_table`. States are updated in place.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.scalars import like
from opscope_engine.backends.cpu.simd.transcendental import exp_of_negative, expm1, log1p_to_one, sigmoid, tanh
from opscope_engine.tensors import Array, DType

_SIGMOID, _TANH, _RELU, _AFFINE, _LEAKY, _THRESHOLDED, _SCALED_TANH, _HARD_SIGMOID, _ELU, _SOFTSIGN, _SOFTPLUS = range(
    11
)

_ACTIVATIONS: dict[str, tuple[int, tuple[float, ...]]] = {
    "sigmoid": (_SIGMOID, ()),
    "tanh": (_TANH, ()),
    "relu": (_RELU, ()),
    "affine": (_AFFINE, (1, 0)),
    "leakyrelu": (_LEAKY, (0.01,)),
    "thresholdedrelu": (_THRESHOLDED, (1,)),
    "scaledtanh": (_SCALED_TANH, (1, 1)),
    "hardsigmoid": (_HARD_SIGMOID, (0.2, 0.5)),
    "elu": (_ELU, (1,)),
    "softsign": (_SOFTSIGN, ()),
    "softplus": (_SOFTPLUS, ()),
}
"""Each function's code, and the defaults of as many of alpha and beta as it takes."""

_USUAL = {"RNN": ("tanh",), "GRU": ("sigmoid", "tanh"), "LSTM": ("sigmoid", "tanh", "tanh")}


def activation_table(op: str, attrs: Mapping[str, Any], directions: int, dtype: DType) -> Array:
    """`[direction, function, (code, alpha, beta, clip)]`. Only functions that take an alpha or a beta use one up."""
    names = (attrs.get("activations") or _USUAL[op] * directions)[: len(_USUAL[op]) * directions]
    given = iter(attrs.get("activation_alpha", ())), iter(attrs.get("activation_beta", ()))
    table: Array = np.zeros((len(names), 4), dtype)
    for row, name in zip(table, names, strict=True):
        row[0], defaults = _ACTIVATIONS[name.lower()]
        row[1 : 1 + len(defaults)] = [next(values, default) for values, default in zip(given, defaults, strict=False)]
        row[3] = attrs.get("clip", np.inf)
    table = table.reshape(directions, -1, 4)
    # ONNX Runtime clips the gates, but not an LSTM's cell on its way out.
    table[:, 2:, 3] = np.inf
    return table


@jit
def _activate(values: Array, function: Array) -> None:
    code, alpha, beta, clip = function[0], function[1], function[2], function[3]
    zero, one = like(alpha, 0), like(alpha, 1)
    for i in range(len(values)):
        values[i] = clip if values[i] > clip else -clip if values[i] < -clip else values[i]
    # The usual two have loops of their own, which LLVM can vectorise.
    if code == _SIGMOID:
        for i in range(len(values)):
            values[i] = sigmoid(values[i])
    elif code == _TANH:
        for i in range(len(values)):
            values[i] = tanh(values[i])
    else:
        for i in range(len(values)):
            x = values[i]
            if code == _RELU:
                values[i] = zero if x < zero else x
            elif code == _AFFINE:
                values[i] = alpha * x + beta
            elif code == _LEAKY:
                values[i] = alpha * x if x < zero else x
            elif code == _THRESHOLDED:
                values[i] = x if x > alpha else zero
            elif code == _SCALED_TANH:
                values[i] = alpha * tanh(beta * x)
            elif code == _HARD_SIGMOID:
                line = alpha * x + beta
                values[i] = zero if line < zero else one if line > one else line
            elif code == _ELU:
                values[i] = alpha * expm1(x) if x < zero else x
            elif code == _SOFTSIGN:
                values[i] = x / (one + abs(x))
            else:
                values[i] = (x if x > zero else zero) + log1p_to_one(exp_of_negative(-abs(x)))


@jit
def _add(total: Array, addend: Array) -> None:
    for i in range(len(total)):
        total[i] += addend[i]


@jit
def _add_product(total: Array, a: Array, b: Array) -> None:
    """Adds nothing if `a` is empty."""
    for i in range(len(a)):
        total[i] += a[i] * b[i]


@jit
def rnn_step(live: Array, gates: Array, recurrent: Array, functions: Array, h: Array) -> None:
    """`h = f(gates + recurrent)`, for the sequences that are `live`."""
    for row in range(len(h)):
        if live[row]:
            for i in range(h.shape[1]):
                h[row, i] = gates[row, i] + recurrent[row, i]
            _activate(h[row], functions[0])


@jit
def lstm_step(
    live: Array, gates: Array, recurrent: Array, functions: Array, peepholes: Array, coupled: bool, h: Array, c: Array
) -> None:
    """The gates are input, output, forget and candidate. `peepholes` is `[3, hidden]`, or `[3, 0]` for none."""
    n = h.shape[1]
    for row in range(len(h)):
        if not live[row]:
            continue
        own, cell = gates[row], c[row]
        enter, leave, forget, candidate = own[:n], own[n : 2 * n], own[2 * n : 3 * n], own[3 * n :]
        _add(own, recurrent[row])
        _add_product(enter, peepholes[0], cell)
        _add_product(forget, peepholes[2], cell)
        _activate(enter, functions[0])
        _activate(forget, functions[0])
        _activate(candidate, functions[1])
        for i in range(n):
            keep = like(cell[i], 1) - enter[i] if coupled else forget[i]
            cell[i] = keep * cell[i] + enter[i] * candidate[i]
            candidate[i] = cell[i]
        _add_product(leave, peepholes[1], cell)
        _activate(leave, functions[0])
        _activate(candidate, functions[2])
        for i in range(n):
            h[row, i] = leave[i] * candidate[i]


@jit
def gru_gates(gates: Array, recurrent: Array, functions: Array) -> None:
    """Finishes the first two of update, reset and candidate. `recurrent` covers only those two."""
    for row in range(len(gates)):
        both = gates[row, : recurrent.shape[1]]
        _add(both, recurrent[row])
        _activate(both, functions[0])


@jit
def gru_step(live: Array, gates: Array, recurrent: Array, functions: Array, h: Array) -> None:
    """After `gru_gates`. `recurrent` is the state's share of the candidate, already through the reset gate."""
    n = h.shape[1]
    for row in range(len(h)):
        if live[row]:
            update, candidate = gates[row, :n], gates[row, 2 * n :]
            _add(candidate, recurrent[row])
            _activate(candidate, functions[1])
            for i in range(n):
                h[row, i] = (like(update[i], 1) - update[i]) * candidate[i] + update[i] * h[row, i]
