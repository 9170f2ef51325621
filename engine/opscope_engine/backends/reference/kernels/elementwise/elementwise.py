"""Ops that work element by element."""

import math
from functools import reduce

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array


@override("Erf")
def erf(use: Use, x: Array) -> Array:
    return np.fromiter(map(math.erf, x.astype(np.float64).ravel().tolist()), np.float64, x.size).reshape(x.shape)


@override("Gelu")
def gelu(use: Use, x: Array) -> Array:
    x = wide(x)
    if use.attrs["approximate"] == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x / 2 * (1 + erf(use, x / math.sqrt(2)))


@override("Sigmoid")
def sigmoid(use: Use, x: Array) -> Array:
    return 1 / (1 + np.exp(-wide(x)))


@override("Softplus")
def softplus(use: Use, x: Array) -> Array:
    return np.logaddexp(wide(x), 0)


@override("Softsign")
def softsign(use: Use, x: Array) -> Array:
    return wide(x) / (1 + np.abs(wide(x)))


@override("PRelu")
def prelu(use: Use, x: Array, slope: Array) -> Array:
    return np.where(x < 0, x * slope, x)


@override("Mean")
def mean(use: Use, *inputs: Array) -> Array:
    return reduce(np.add, map(wide, inputs)) / len(inputs)


@override("Div", "Mod", when=lambda use: use.dtype.kind in "iu")
def divide_integers(use: Use, a: Array, b: Array) -> Array:
    if a.size and not b.all():
        raise InvalidError(f"the integer divisor {use.call.input_names[1]!r} holds a 0")
    if use.call.op == "Div":
        return (a - np.fmod(a, b)) // b
    return np.fmod(a, b) if use.attrs["fmod"] else np.mod(a, b)


@override("Pow", when=lambda use: all(value and np.dtype(value.dtype).kind in "iu" for value in use.call.inputs))
def integer_power(use: Use, base: Array, exponent: Array) -> Array:
    """It wraps round. A negative exponent gives the truncated quotient, which is 0 unless the base is 1 or -1."""
    powers = base.astype(np.uint64) ** np.abs(exponent).astype(np.uint64)
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, powers)


@override("Clip")
def clip(use: Use, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    """A bound that is left out is the type's last finite value, and one that is NaN has no effect."""
    limits = np.iinfo(x.dtype) if x.dtype.kind in "iu" else np.finfo(np.float64 if x.itemsize == 8 else np.float32)
    lowest = use.attrs.get("min", limits.min) if low is None else low.reshape(())
    highest = use.attrs.get("max", limits.max) if high is None else high.reshape(())
    raised = np.where(x < lowest, lowest, x)
    return np.where(raised > highest, highest, raised)
