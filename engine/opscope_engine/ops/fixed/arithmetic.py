"""The fixed-point functions of gemmlowp and LiteRT, to the last bit.

Numbers are 32-bit values held in 64 bits. `Qn` is one with `n` bits before the point and `31 − n` after it.
Nothing here branches on a value, so each function serves both an int64 array and, compiled, a single number.
"""

import math
from typing import Any, TypeAlias

import numpy as np

Fixed: TypeAlias = Any

HIGHEST = 2**31 - 1
_LN_2, _ROOT_HALF, _FOURTH_ROOT_HALF = (round(value * 2**31) for value in (math.log(2), 0.5**0.5, 0.5**0.25))


def wrapped(x: Fixed) -> Fixed:
    """What is left of `x` in 32 bits."""
    return ((x + 2**31) & (2**32 - 1)) - 2**31


def times(a: Fixed, b: Fixed) -> Fixed:
    """`a × b / 2**31`, half up. The bits before the point add up."""
    return (a * b + 2**30) >> 31


def halved(x: Fixed, count: Fixed) -> Fixed:
    """`x / 2**count`, half away from zero."""
    half = (1 << count) >> 1
    return (x + half - ((x < 0) & (half > 0))) >> count


def doubled(x: Fixed, count: Fixed) -> Fixed:
    """`x × 2**count`, saturated."""
    return np.minimum(np.maximum(x << count, -HIGHEST - 1), HIGHEST)


def scaled(x: Fixed, mantissa: Fixed, exponent: Fixed) -> Fixed:
    """`x × mantissa × 2**(exponent − 31)`, rounded first at bit 31 and then at the shift."""
    left = exponent * (exponent > 0)
    return halved(times(wrapped(x << left), mantissa), left - exponent)


def bit_length(x: Fixed) -> Fixed:
    """Of a number that is not negative."""
    length = x * 0
    for step in (32, 16, 8, 4, 2, 1):
        length = length + step * ((x >> (length + step)) > 0)
    return length + (x > 0)


def normalised(x: Fixed, length: Fixed) -> Fixed:
    """`x`, whose bit length is `length`, shifted until that is 32."""
    return (x << np.maximum(32 - length, 0)) >> np.maximum(length - 32, 0)


def inverse_of_one_plus(x: Fixed) -> Fixed:
    """`1 / (1 + x)` for `x` in [0, 1), both Q0: three steps of Newton's from `48/17 − 32/17 × half`."""
    half = (x + 2**31) >> 1
    guess = 1515870810 + times(half, -1010580540)
    for _ in range(3):
        guess = guess + doubled(times(guess, 2**29 - times(half, guess)), 2)
    return doubled(guess, 1)


def inverse(x: Fixed) -> tuple[Fixed, Fixed]:
    """For a positive integer, a Q0 number and a count such that `1 / x = number / 2**count`."""
    length = bit_length(x)
    return inverse_of_one_plus(normalised(x, length) - 2**31), length - 1


def inverse_root(x: Fixed) -> tuple[Fixed, Fixed]:
    """`1 / √x` for an integer, as a mantissa and an exponent. Below 2 it is 1."""
    trivial = x < 2
    x = np.maximum(x, 2)
    # Shifted by pairs of bits into [2**27, 2**29).
    pairs = (29 - bit_length(x)) >> 1
    x = (x << np.maximum(2 * pairs, 0)) >> np.maximum(-2 * pairs, 0)
    half, guess = halved(x >> 1, 1), x * 0 + 2**28
    for _ in range(5):
        cube = doubled(times(times(guess, guess), guess), 6)
        guess = doubled(times(3 * 2**27, guess) - times(half, cube), 3)
    mantissa = times(guess, _ROOT_HALF) << np.maximum(pairs - 11, 0)
    return mantissa + trivial * (HIGHEST - mantissa), np.minimum(pairs - 11, 0) * (1 - trivial)


def exponential(x: Fixed) -> Fixed:
    """`exp(x)` in Q0, for a Q5 number that is not positive."""
    quarter = 2**24
    fraction = (x & (quarter - 1)) - quarter
    # Taylor's series about −1/8, and then a factor for each bit of the rest.
    step = (fraction << 5) + 2**28
    square = times(step, step)
    higher = halved(times(square, square), 2) + times(square, step)
    series = step + halved(times(higher, round(2**31 / 3)) + square, 1)
    centre = round(math.exp(-1 / 8) * 2**31)
    result = centre + times(centre, series)
    for bit in range(7):
        is_set = ((fraction - x) >> (24 + bit)) & 1
        result = result + is_set * (times(result, round(math.exp(-(2**bit) / 4) * 2**31)) - result)
    return result + (x == 0) * (HIGHEST - result)


def logarithm(x: Fixed) -> Fixed:
    """`ln(x)` in Q5, for a Q12 number of at least 1."""
    # x = rest × 2**power, where power is an odd number of quarters, so that rest lies about the fourth root of 1/2.
    x = np.minimum(x, HIGHEST)
    length, lower_length = bit_length(x), bit_length(times(x, _ROOT_HALF))
    rest = np.minimum(doubled(times(x << (31 - length), _ROOT_HALF), 1), doubled(x, 31 - lower_length))
    power = np.maximum(((length - 20) << 25) + 2**23, ((lower_length - 19) << 25) - 2**23)
    mean, gap = (rest + _FOURTH_ROOT_HALF + 1) >> 1, 2 * (rest - _FOURTH_ROOT_HALF)
    square = times(gap, gap)
    above = times(gap, rest) + times(times(gap, square), 117049297)
    below = times(mean, 1057819769 + gap + times(127690142, square)) + times(638450708, gap)
    return doubled(times(power, _LN_2) + times(halved(above, 6), inverse_of_one_plus(below)), 1)


def interpolated(table: Fixed, x: Fixed) -> Fixed:
    """A function of an int16, from a table of its values at every 128th number."""
    index = 256 + (x >> 7)
    slope = ((table[index + 1] - table[index] + 2**15) & 0xFFFF) - 2**15
    return table[index] + ((slope * (x & 127) + 64) >> 7)
