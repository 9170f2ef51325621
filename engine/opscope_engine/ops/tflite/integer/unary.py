"""Functions of one tensor. Each is a table of all its 256 or 65,536 values.

LiteRT refuses the root of a negative number. Here it is taken for that of zero.
"""

from functools import partial

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed.arithmetic import inverse_root, scaled
from opscope_engine.ops.fixed.rescale import multiplied, split
from opscope_engine.ops.tflite.integer import curves
from opscope_engine.ops.tflite.integer.curves import Curve, sampled, single
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import BYTES, SHORTS, Steps, input_steps, output_steps, tabulated
from opscope_engine.tensors import Array

_CURVES: dict[str, Curve] = {
    "LOGISTIC": curves.logistic,
    "TANH": partial(single, np.tanh),
    "EXP": partial(single, np.exp),
    "ELU": lambda x: np.where(x < 0, single(np.expm1, x), x),
    "GELU": curves.gelu,
}


def _ends(g: Expansion, x: Term, allowed: tuple[str, ...] = SHORTS) -> tuple[Steps, Steps]:
    given = input_steps(x, allowed)
    return given, output_steps(g, given)


@form(*_CURVES)
def curve(g: Expansion, x: Term) -> Term:
    given, y = _ends(g, x)
    if given.dtype == np.int16 and g.op in ("LOGISTIC", "TANH"):
        return tabulated(g, x, y.dtype, partial(curves.wide_sigmoid, g.op == "TANH", given))
    function = curves.approximate_gelu if g.attrs.get("approximate") else _CURVES[g.op]
    return tabulated(g, x, y.dtype, partial(sampled, function, given, y))


@form("LOG")
def log(g: Expansion, x: Term) -> Term:
    given, y = _ends(g, x)
    lowest = y.real(np.array(y.limits[0]))
    return tabulated(g, x, y.dtype, partial(sampled, lambda v: np.where(v > 0, single(np.log, v), lowest), given, y))


@form("HARD_SWISH")
def hard_swish(g: Expansion, x: Term) -> Term:
    given, y = _ends(g, x, BYTES)
    return tabulated(g, x, y.dtype, partial(curves.hard_swish, given, y))


@form("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
def relu(g: Expansion, x: Term) -> Term:
    given, y = _ends(g, x)
    factor, limits = given.scale / y.scale, y.limits_of(g.op)
    return tabulated(g, x, y.dtype, lambda q: np.clip(multiplied(q - given.zero, factor) + y.zero, *limits))


@form("LEAKY_RELU")
def leaky_relu(g: Expansion, x: Term) -> Term:
    given, y = _ends(g, x)
    if not np.isfinite(alpha := np.float32(g.attrs["alpha"])):
        raise InvalidError(f"alpha must be finite for a quantised input, not {alpha}")
    rising, falling = given.scale / y.scale, given.scale * float(alpha) / y.scale

    def leak(stored: Array) -> Array:
        steps = stored - given.zero
        below = multiplied(steps, abs(falling)) * (-1 if falling < 0 else 1)
        return y.stored(np.where(steps < 0, below, multiplied(steps, rising)))

    return tabulated(g, x, y.dtype, leak)


@form("ABS")
def absolute(g: Expansion, x: Term) -> Term:
    given, y = _ends(g, x)
    factor = given.scale / y.scale
    return tabulated(g, x, y.dtype, lambda q: y.stored(multiplied(abs(q - given.zero), factor)))


@form("SQRT")
def square_root(g: Expansion, x: Term) -> Term:
    given, y = _ends(g, x)
    return tabulated(
        g, x, y.dtype, lambda q: y.stored(np.trunc(np.sqrt(np.maximum(given.real(q), 0)) / y.single_scale))
    )


@form("RSQRT")
def inverse_square_root(g: Expansion, x: Term) -> Term:
    given, y = _ends(g, x)
    if given.dtype == np.int16:
        highest = 32767 * y.single_scale
        return tabulated(g, x, y.dtype, partial(sampled, lambda v: np.where(v > 0, 1 / np.sqrt(v), highest), given, y))
    mantissa, exponent = split(1 / (np.sqrt(given.scale) * y.scale))

    def root(stored: Array) -> Array:
        share, count = inverse_root(stored - given.zero)
        steps = scaled(scaled(1, share, count + 20), mantissa, exponent - 20)
        return np.where(stored > given.zero, y.stored(steps), y.limits[1])

    return tabulated(g, x, y.dtype, root)
