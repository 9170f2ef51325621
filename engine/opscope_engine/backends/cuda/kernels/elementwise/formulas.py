"""The float32 arithmetic of elementwise ops. Every product and sum rounds by itself, so fusion changes no bit."""

import math

import numpy as np

from opscope_engine.backends.cuda.jit import dialect
from opscope_engine.backends.cuda.jit.dialect import HALF, ONE, ZERO, add, device_function, divide, multiply, subtract

# Of two numbers.
ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, MINIMUM, LEAKY, POWER, THRESHOLD, ELU, CELU, SWISH, DIVIDE_OR_ZERO = range(13)
# Of one.
RELU, SIGMOID, TANH, ERF, SQRT, EXP, LOG, ABS, NEGATE, SIGN, FLOOR, CEIL, ROUND, SIN, COS = range(13, 28)
SOFTPLUS, MISH, SOFTSIGN, GELU, GELU_BY_TANH, HARD_SWISH = range(28, 34)

_TWO, _SIXTH, _ROOT_OF_HALF = np.float32(2), np.float32(1 / 6), np.float32(math.sqrt(0.5))
_GELU_LINEAR, _GELU_CUBIC = (np.float32(factor * 2 * math.sqrt(2 / math.pi)) for factor in (1, 0.044715))


@device_function
def maximum(a: np.float32, b: np.float32) -> np.float32:
    """NaN if either is."""
    return b if b > a or b != b else a


@device_function
def minimum(a: np.float32, b: np.float32) -> np.float32:
    return b if b < a or b != b else a


@device_function
def _sigmoid(x: np.float32) -> np.float32:
    small = dialect.exp(-abs(x))
    return divide(small if x < ZERO else ONE, add(ONE, small))


@device_function
def _softplus(x: np.float32) -> np.float32:
    return add(maximum(x, ZERO), dialect.log1p(dialect.exp(-abs(x))))


@device_function
def _of_two(formula: int, a: np.float32, b: np.float32) -> np.float32:
    if formula == ADD:
        return add(a, b)
    if formula == MULTIPLY:
        return multiply(a, b)
    if formula == SUBTRACT:
        return subtract(a, b)
    if formula == DIVIDE:
        return divide(a, b)
    if formula == MAXIMUM:
        return maximum(a, b)
    if formula == MINIMUM:
        return minimum(a, b)
    if formula == LEAKY:
        return multiply(a, b) if a < ZERO else a
    if formula == POWER:
        return multiply(a, a) if b == _TWO else dialect.power(a, b)
    if formula == THRESHOLD:
        return a if a > b else ZERO
    if formula == DIVIDE_OR_ZERO:
        return ZERO if b == ZERO else divide(a, b)
    if formula == SWISH:
        return multiply(a, _sigmoid(multiply(a, b)))
    return multiply(b, dialect.expm1(a if formula == ELU else divide(a, b))) if a < ZERO else a


@device_function
def _of_one(formula: int, x: np.float32) -> np.float32:
    if formula == RELU:
        return ZERO if x < ZERO else x
    if formula == SIGMOID:
        return _sigmoid(x)
    if formula == TANH:
        return dialect.tanh(x)
    if formula == ERF:
        return dialect.erf(x)
    if formula == SQRT:
        return dialect.sqrt(x)
    if formula == EXP:
        return dialect.exp(x)
    if formula == LOG:
        return dialect.log(x)
    if formula == ABS:
        return abs(x)
    if formula == NEGATE:
        return -x
    if formula == SIGN:
        return ONE if x > ZERO else -ONE if x < ZERO else abs(x)
    if formula == FLOOR:
        return dialect.floor(x)
    if formula == CEIL:
        return dialect.ceil(x)
    if formula == ROUND:
        return dialect.rint(x)
    if formula == SIN:
        return dialect.sin(x)
    if formula == COS:
        return dialect.cos(x)
    if formula == SOFTPLUS:
        return _softplus(x)
    if formula == MISH:
        return multiply(x, dialect.tanh(_softplus(x)))
    if formula == SOFTSIGN:
        return divide(x, add(ONE, abs(x)))
    if formula == GELU:
        return multiply(multiply(HALF, x), add(ONE, dialect.erf(multiply(x, _ROOT_OF_HALF))))
    if formula == GELU_BY_TANH:
        return multiply(x, _sigmoid(multiply(x, add(multiply(multiply(x, x), _GELU_CUBIC), _GELU_LINEAR))))
    return multiply(x, minimum(maximum(add(multiply(x, _SIXTH), HALF), ZERO), ONE))


@device_function
def evaluate(formula: int, a: np.float32, b: np.float32) -> np.float32:
    return _of_two(formula, a, b) if formula < RELU else _of_one(formula, a)
