"""One step of one sequence in an LSTM, a GRU or a plain RNN of `n` units, once its matrix products are made.

`gates [gates × n]` holds the input's share with the bias, and is overwritten; `recurrent` holds the
state's share. `functions` has a row for each activation, from `activation_table`. States are updated in place.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.pointers import ahead
from opscope_engine.backends.cpu.jit.scalars import like, scalar
from opscope_engine.backends.cpu.simd.transcendental import exp_of_negative, expm1, log1p_to_one, sigmoid, tanh
from opscope_engine.tensors import Array, DType

Pointer: TypeAlias = Any

_FIELDS = 4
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
    table: Array = np.zeros((len(names), _FIELDS), dtype)
    for row, name in zip(table, names, strict=True):
        row[0], defaults = _ACTIVATIONS[name.lower()]
        row[1 : 1 + len(defaults)] = [next(values, default) for values, default in zip(given, defaults, strict=False)]
        row[3] = attrs.get("clip", np.inf)
    table = table.reshape(directions, -1, _FIELDS)
    # ONNX Runtime clips the gates, but not an LSTM's cell on its way out.
    table[:, 2:, 3] = np.inf
    return table


@jit
def _activate(values: Pointer, count: int, function: Pointer) -> None:
    code, alpha, beta, clip = function[0], function[1], function[2], function[3]
    zero, one = like(alpha, 0), like(alpha, 1)
    for i in range(count if clip < np.inf else 0):
        values[i] = clip if values[i] > clip else -clip if values[i] < -clip else values[i]
    # The usual two have loops of their own, which LLVM can vectorise.
    if code == _SIGMOID:
        for i in range(count):
            values[i] = sigmoid(values[i])
    elif code == _TANH:
        for i in range(count):
            values[i] = tanh(values[i])
    else:
        for i in range(count):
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


@scalar
def _add(total: Pointer, addend: Pointer, count: int) -> None:
    for i in range(count):
        total[i] += addend[i]


@scalar
def _add_product(total: Pointer, a: Pointer, b: Pointer, count: int) -> None:
    for i in range(count):
        total[i] += a[i] * b[i]


@scalar
def rnn_step(n: int, gates: Pointer, recurrent: Pointer, functions: Pointer, h: Pointer) -> None:
    """`h = f(gates + recurrent)`."""
    for i in range(n):
        h[i] = gates[i] + recurrent[i]
    _activate(h, n, functions)


@scalar
def lstm_step(
    n: int,
    gates: Pointer,
    recurrent: Pointer,
    functions: Pointer,
    peepholes: Pointer,
    has_peepholes: bool,
    coupled: bool,
    h: Pointer,
    c: Pointer,
) -> None:
    """The gates are input, output, forget and candidate. `peepholes` is `[3, n]`."""
    leave, forget, candidate = ahead(gates, n), ahead(gates, 2 * n), ahead(gates, 3 * n)
    _add(gates, recurrent, 4 * n)
    if has_peepholes:
        _add_product(gates, peepholes, c, n)
        _add_product(forget, ahead(peepholes, 2 * n), c, n)
        _activate(forget, n, functions)
    _activate(gates, n if has_peepholes else 3 * n, functions)
    _activate(candidate, n, ahead(functions, _FIELDS))
    for i in range(n):
        keep = like(c[i], 1) - gates[i] if coupled else forget[i]
        c[i] = candidate[i] = keep * c[i] + gates[i] * candidate[i]
    if has_peepholes:
        _add_product(leave, ahead(peepholes, n), c, n)
        _activate(leave, n, functions)
    _activate(candidate, n, ahead(functions, 2 * _FIELDS))
    for i in range(n):
        h[i] = leave[i] * candidate[i]


@scalar
def gru_gates(n: int, gates: Pointer, recurrent: Pointer, functions: Pointer) -> None:
    """Finishes the first two of update, reset and candidate."""
    _add(gates, recurrent, 2 * n)
    _activate(gates, 2 * n, functions)


@scalar
def gru_step(n: int, gates: Pointer, recurrent: Pointer, functions: Pointer, h: Pointer) -> None:
    """After `gru_gates`. `recurrent` is the state's share of the candidate, already through the reset gate."""
    candidate = ahead(gates, 2 * n)
    _add(candidate, recurrent, n)
    _activate(candidate, n, ahead(functions, _FIELDS))
    for i in range(n):
        h[i] = (like(gates[i], 1) - gates[i]) * candidate[i] + gates[i] * h[i]
