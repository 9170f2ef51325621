"""gemmlowp's logistic function and tanh of an int16, to the last bit. Both give steps of 2**-15.

Numbers are 16-bit values in int64 arrays. `bits` is how many of the input's lie before the point.
"""

import math

import numpy as np

from opscope_engine.ops.fixed.arithmetic import Fixed, halved
from opscope_engine.tensors import Array

_ONE = 2**15 - 1


def _constant(real: float, bits: int = 0) -> int:
    """Rounded to 32 bits first, as gemmlowp's are."""
    return int(halved(round(real * 2 ** (31 - bits)), 16))


def _times(a: Fixed, b: Fixed) -> Fixed:
    return (a * b + 2**14) >> 15


def _saturated(x: Fixed) -> Fixed:
    return np.clip(x, -_ONE - 1, _ONE)


def _exponential(x: Array, bits: int) -> Array:
    """Of a number that is not positive: Taylor's series about −1/8, and then a factor for each bit of the rest."""
    quarter = 1 << (13 - bits)
    fraction = (x & (quarter - 1)) - quarter
    step = (fraction << bits) + 2**12
    square = _times(step, step)
    higher = halved(_times(square, square), 2) + _times(square, step)
    centre = _constant(math.exp(-1 / 8))
    result = _saturated(centre + _times(centre, step + halved(_times(higher, _constant(1 / 3)) + square, 1)))
    for bit in range(min(bits + 2, 7)):
        is_set = (fraction - x) & (quarter << bit)
        result = np.where(is_set, _times(result, _constant(math.exp(-(2**bit) / 4))), result)
    result = np.where(x < -128 * quarter, 0, result)
    return np.where(x == 0, _ONE, result)


def _two_over_one_plus(x: Array) -> Array:
    """With two bits before the point, by three steps of Newton's."""
    half = (x + _ONE + 1) >> 1
    guess: Array = _constant(48 / 17, 2) + _times(half, _constant(-32 / 17, 2))
    for _ in range(3):
        guess = guess + _saturated(_times(guess, 2**13 - _times(half, guess)) << 2)
    return guess


def logistic(x: Array, bits: int) -> Array:
    upper = _saturated(_two_over_one_plus(_exponential(-abs(x), bits)) << 1)
    return np.where(x == 0, 2**14, np.where(x > 0, upper, _ONE - upper))


def tanh(x: Array, bits: int) -> Array:
    result: Array = np.sign(x) * _saturated((_two_over_one_plus(_exponential(-abs(x), bits + 1)) - 2**13) << 2)
    return result
