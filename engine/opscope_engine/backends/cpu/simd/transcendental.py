"""exp, log, tanh, erf and their kin. In float32 they are polynomials that vectorise, good to a few ulp."""

import math

import numpy as np

from opscope_engine.backends.cpu.jit.scalars import bits_of, for_float32, from_bits, horner, like, scalar

_LN2 = math.log(2)
# The high part has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = _LN2 - _LN2_HIGH
_ROUNDER = 1.5 * 2**23
"""Adding this to a float32 rounds it to a whole number, which then lies in the lowest bits."""

_RAISED_ROUNDER = _ROUNDER + 127 + 64
"""With this one those bits are the exponent field of 2ⁿ⁺⁶⁴, which is a normal number even where 2ⁿ is not."""
_VANISHING = -(127 + 64) * _LN2
"""Here that field is 0. So results are exactly 0 without an underflow, which is very slow on some CPUs."""

# (exp(x) − 1 − x) / x² for |x| up to ln(2) / 2, fitted so that the relative error of exp is under 4e-9.
_EXP_SERIES = (0.00138144649, 0.00836878054, 0.0416683942, 0.166665201, 0.499999934)
_LOWERED_EXP_SERIES = tuple(coefficient * 2.0**-64 for coefficient in (*_EXP_SERIES, 1, 1))
_ATANH_SERIES = tuple(1 / power for power in range(13, 1, -2))
# log(erfc(x)) / x on [0, 4], fitted so that the relative error of erf is under 4e-8.
_LOG_ERFC = (
    -4.07080525e-05,
    0.000381001587,
    -0.00125174936,
    -0.000205712156,
    0.0193217132,
    -0.10281441,
    -0.636616497,
    -1.12837921,
)
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))


@scalar
def _split_exp(x: float) -> tuple[float, np.int32]:
    """`(p, n)` such that `exp(x) = (1 + p) × 2ⁿ`, with p small."""
    rounded = horner(x, (1 / _LN2, _ROUNDER))
    n = rounded - like(x, _ROUNDER)
    rest = horner(n, (-_LN2_LOW, horner(n, (-_LN2_HIGH, x))))
    p = horner(rest * rest, (horner(rest, _EXP_SERIES), rest))
    return p, np.int32(bits_of(rounded) - bits_of(_ROUNDER))


@scalar
def _power_of_two(n: np.int32) -> float:
    return from_bits((n + 127) << 23)


@for_float32(lambda x: math.exp(x))
def exp(x: float) -> float:
    # Arithmetic that underflows is very slow on some CPUs, and attention masks send many values that way.
    vanishes = x < like(x, -104)
    bounded = like(x, 0) if vanishes else x
    p, n = _split_exp(like(x, 89) if bounded > like(x, 89) else bounded)
    # Two factors, since 2ⁿ alone can be out of range where the product is not.
    half = np.int32(n >> 1)
    result = (p + like(x, 1)) * _power_of_two(half) * _power_of_two(np.int32(n - half))
    return like(x, 0) if vanishes else result


@scalar
def _split_raised_exp(x: float) -> tuple[float, float]:
    """`(r, 2ⁿ⁺⁶⁴)` such that `exp(x) = exp(r) × 2ⁿ`, with r small, for x up to 40."""
    bounded = like(x, _VANISHING) if x < like(x, _VANISHING) else x
    rounded = horner(bounded, (1 / _LN2, _RAISED_ROUNDER))
    n = rounded - like(x, _RAISED_ROUNDER)
    return horner(n, (-_LN2_LOW, horner(n, (-_LN2_HIGH, bounded)))), from_bits(bits_of(rounded) << 23)


@for_float32(lambda x: math.exp(x))
def exp_of_negative(x: float) -> float:
    """A shorter `exp`, for x up to 0."""
    rest, scale = _split_raised_exp(x)
    return horner(rest, _LOWERED_EXP_SERIES) * scale


@scalar
def _moderate_expm1(x: float) -> float:
    """For |x| up to 88."""
    p, n = _split_exp(x)
    scale = _power_of_two(n)
    return horner(p, (scale, scale - like(x, 1)))


@for_float32(lambda x: math.expm1(x))
def expm1(x: float) -> float:
    small = math.copysign(_moderate_expm1(like(x, -20) if x < like(x, -20) else x), x)
    return exp(x) if x > like(x, 20) else small


@for_float32(lambda x: math.tanh(x))
def tanh(x: float) -> float:
    size = like(x, 10) if abs(x) > like(x, 10) else abs(x)
    fall = _moderate_expm1(like(x, -2) * size)
    return math.copysign(fall / (fall + like(x, 2)), x)


@for_float32(lambda x: math.erf(x))
def erf(x: float) -> float:
    size = like(x, 4) if abs(x) > like(x, 4) else abs(x)
    return math.copysign(_moderate_expm1(size * horner(size, _LOG_ERFC)), x)


def _wide_sigmoid(x: float) -> float:
    fall = math.exp(-abs(x))
    return (fall if x < 0 else 1) / (1 + fall)


@for_float32(_wide_sigmoid)
def sigmoid(x: float) -> float:
    """`exp(r)` is Padé's `(even + odd) / (even − odd)`, which shares its division with the sigmoid's own."""
    rest, scale = _split_raised_exp(like(x, 20) if x > like(x, 20) else x)
    square = rest * rest
    even, odd = horner(square, (1 / 10, 1)), horner(square, (1 / 120, 1 / 2))
    rise = horner(odd, (rest, even)) * scale
    return rise / horner(horner(odd, (-rest, even)), (2.0**64, rise))


@for_float32(lambda x: math.log1p(x))
def log1p_to_one(x: float) -> float:
    """`log(1 + x)` for x from −0.3 to 1, as `2 atanh(x / (2 + x))`."""
    ratio = x / (like(x, 2) + x)
    square = ratio * ratio
    # 2 × ratio is x − x × ratio. Starting from the exact x keeps the rounding of the quotient out of the result.
    return x - ratio * (x - like(x, 2) * square * horner(square, _ATANH_SERIES))


@for_float32(lambda x: math.log(x))
def log(x: float) -> float:
    subnormal = x < like(x, 2.0**-126)
    bits = bits_of(x * like(x, 2.0**24) if subnormal else x)
    power = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
    mantissa = from_bits(bits - (power << 23))
    n = like(x, power) - (like(x, 24) if subnormal else like(x, 0))
    result = horner(n, (_LN2_HIGH, horner(n, (_LN2_LOW, log1p_to_one(mantissa - like(x, 1))))))
    undefined = like(x, -math.inf) if x == like(x, 0) else like(x, math.nan)
    return (result if x < like(x, math.inf) else x) if x > like(x, 0) else undefined
