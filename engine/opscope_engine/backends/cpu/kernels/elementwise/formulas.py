"""The arithmetic of elementwise ops, one element at a time. A kernel that fuses an op calls these to get its bits."""

import math
from typing import Any, TypeAlias

import numpy as np

from opscope_engine.backends.cpu.jit.scalars import horner, like, scalar
from opscope_engine.backends.cpu.simd.transcendental import erf, exp_of_negative, expm1, log1p_to_one, sigmoid, tanh

Number: TypeAlias = Any
"""A float or an integer of any width. Numba widens narrow integers, and the store wraps the result round."""


@scalar
def maximum(a: Number, b: Number) -> Number:
    # As a mere choice of a or b, `a = maximum(a, b)` becomes a masked store, which is slow on AMD. Hence the sum.
    higher = b if b > a else a
    return like(b, b + b) if b != b else higher


@scalar
def minimum(a: Number, b: Number) -> Number:
    lower = b if b < a else a
    return like(b, b + b) if b != b else lower


@scalar
def scale_shift(x: float, scale: float, shift: float) -> float:
    """With two roundings, as Mul and then Add would give."""
    return x * scale + shift


@scalar
def select(condition: int, a: Number, b: Number) -> Number:
    return a if condition else b


@scalar
def truncated_quotient(a: Number, b: Number) -> Number:
    if b < 0 and b == -1:
        return like(a, -a)
    quotient, rest = divmod(a, b)
    return like(a, quotient + like(a, rest != 0 and (a < 0) != (b < 0)))


@scalar
def truncated_remainder(a: Number, b: Number) -> Number:
    rest = a % b
    return rest - b if rest != 0 and (a < 0) != (b < 0) else rest


@scalar
def floored_float_remainder(a: float, b: float) -> float:
    rest = np.fmod(a, b)
    if rest == 0:
        return math.copysign(rest, b)
    return rest + b if (rest < 0) != (b < 0) else rest


@scalar
def float_power(base: Number, exponent: Number) -> float:
    return math.pow(base, exponent)


@scalar
def integer_power(base: Number, exponent: Number) -> Number:
    """Exact, where a float would lose the low digits. A negative exponent gives the truncated quotient."""
    if exponent < 0 and abs(base) != 1:
        return like(base, 0)
    result, factor, remaining = like(base, 1), base, np.uint64(abs(exponent))
    while remaining:
        if remaining & np.uint64(1):
            result = like(base, result * factor)
        factor = like(base, factor * factor)
        remaining >>= np.uint64(1)
    return result


@scalar
def square(x: Number) -> Number:
    return x * x


@scalar
def cube(x: Number) -> Number:
    return x * x * x


@scalar
def reciprocal(x: float) -> float:
    return like(x, 1) / x


@scalar
def shift_left(x: Number, count: Number) -> Number:
    return like(x, x << count) if np.uint64(count) < np.uint64(64) else like(x, 0)


@scalar
def shift_right(x: Number, count: Number) -> Number:
    fill = like(x, -1) if x < 0 else like(x, 0)
    return like(x, x >> count) if np.uint64(count) < np.uint64(64) else fill


@scalar
def sign(x: Number) -> Number:
    zero = like(x, 0)
    return x if x != x else like(x, like(x, x > zero) - like(x, x < zero))


@scalar
def is_nan(x: float) -> bool:
    return x != x


@scalar
def is_either(x: float, first: float, second: float) -> bool:
    return (x == first) | (x == second)


@scalar
def truncate_to_int32(x: float) -> np.int32:
    """LLVM leaves a value out of range undefined. It gets the lowest integer here, as x86 gives it."""
    return np.int32(x if abs(x) < like(x, 2.0**31) else like(x, -(2.0**31)))


@scalar
def truncate_to_int64(x: float) -> np.int64:
    return np.int64(x if abs(x) < like(x, 2.0**63) else like(x, -(2.0**63)))


@scalar
def truncate_to_uint64(x: float) -> np.uint64:
    return np.uint64(x) if 2.0**63 <= x < 2.0**64 else np.uint64(truncate_to_int64(x))


@scalar
def relu(x: Number) -> Number:
    return like(x, 0) if x < like(x, 0) else x


@scalar
def clip(x: Number, low: Number, high: Number) -> Number:
    raised = low if x < low else x
    return high if raised > high else raised


@scalar
def leaky_relu(x: Number, slope: Number) -> Number:
    return like(x, x * slope) if x < like(x, 0) else x


@scalar
def thresholded_relu(x: float, threshold: float) -> float:
    return x if x > threshold else like(x, 0)


@scalar
def elu(x: float, alpha: float) -> float:
    return alpha * expm1(x) if x < like(x, 0) else x


@scalar
def selu(x: float, alpha: float, gamma: float) -> float:
    return gamma * elu(x, alpha)


@scalar
def celu(x: float, alpha: float) -> float:
    return alpha * expm1(x / alpha) if x < like(x, 0) else x


@scalar
def gelu(x: float) -> float:
    return like(x, 0.5) * x * (like(x, 1) + erf(x * like(x, math.sqrt(0.5))))


@scalar
def gelu_by_tanh(x: float) -> float:
    """`(1 + tanh(u)) / 2` is `sigmoid(2u)`, which does not cancel for negative u."""
    factor = 2 * math.sqrt(2 / math.pi)
    return x * sigmoid(x * horner(x * x, (0.044715 * factor, factor)))


@scalar
def hard_sigmoid(x: float, alpha: float, beta: float) -> float:
    return clip(x * alpha + beta, like(x, 0), like(x, 1))


@scalar
def hard_swish(x: float) -> float:
    return x * hard_sigmoid(x, like(x, 1 / 6), like(x, 0.5))


@scalar
def silu(x: float) -> float:
    return x * sigmoid(x)


@scalar
def swish(x: float, alpha: float) -> float:
    return x * sigmoid(alpha * x)


@scalar
def softplus(x: float) -> float:
    return relu(x) + log1p_to_one(exp_of_negative(-abs(x)))


@scalar
def mish(x: float) -> float:
    return x * tanh(softplus(x))


@scalar
def softsign(x: float) -> float:
    return x / (like(x, 1) + abs(x))


@scalar
def shrink(x: float, bias: float, bound: float) -> float:
    if x < -bound:
        return x + bias
    return x - bias if x > bound else like(x, 0)
