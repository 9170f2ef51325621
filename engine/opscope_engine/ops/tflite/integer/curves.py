"""Real functions of one quantised number, sampled as LiteRT samples them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opscope_engine.ops.fixed.arithmetic import halved, interpolated
from opscope_engine.ops.fixed.rescale import rounded, split
from opscope_engine.ops.tflite.integer.steps import Steps
from opscope_engine.tensors import Array

Curve = Callable[[Array], Array]


def single(function: Any, x: Array) -> Array:
    """A float32 function, rounded correctly. NumPy's own differ from C's, and from one CPU to the next."""
    return function(x.astype(np.float64)).astype(np.float32)


def logistic(x: Array) -> Array:
    return 1 / (1 + single(np.exp, -x))


def gelu(x: Array) -> Array:
    return 0.5 * x * single(np.vectorize(math.erfc, otypes=[float]), x * np.float32(-math.sqrt(0.5)))


def approximate_gelu(x: Array) -> Array:
    return 0.5 * x * (1 + single(np.tanh, np.float32(math.sqrt(2 / math.pi)) * (x + 0.044715 * x * x * x)))


def samples(curve: Curve, scale: Any, zero: int, y_scale: Any, y_zero: int) -> Array:
    """The table that `interpolated` reads, computed in the type of the scales.

    Each sample is moved by half the error that a straight line would have on the way to the next.
    """
    low, high = scale * (-32768 - zero), scale * (32767 - zero)
    step, gain = (high - low) / 512, 65536 / (y_scale * (32767 - y_zero) - y_scale * (-32768 - y_zero))
    places = low + np.arange(513, dtype=type(scale)) * step
    exact = curve(places) * gain
    starts, middles = rounded(exact[:-1]), rounded(curve(places[:-1] + step / 2) * gain)
    errors = rounded((exact[1:] + starts) / 2) - middles
    table = np.append(starts - rounded(errors / 2), rounded(curve(np.array([high])) * gain))
    return np.fmax(np.fmin(table, 32767), -32768).astype(np.int64)


def sampled(curve: Curve, given: Steps, y: Steps, stored: Array) -> Array:
    if given.dtype == np.int16:
        return interpolated(samples(curve, given.single_scale, given.zero, y.single_scale, y.zero), stored)
    return y.stored(rounded(curve(given.real(stored)) * (1 / y.single_scale)))


@functools.cache
def _sigmoid_samples() -> Array:
    """At every 24th, in 16 bits, and moved as in `samples`."""
    halves = 65536 / (1 + np.exp(-np.arange(513) / 48))
    starts, middles, ends = halves[:-1:2], halves[1::2], halves[2::2]
    table = rounded(starts + (middles - (starts + ends) / 2) / 2).astype(np.int64)
    table[-1] = 65535
    return table


def wide_sigmoid(is_tanh: bool, given: Steps, stored: Array) -> Array:
    """The logistic function or tanh of an int16, in steps of 2**-15."""
    power = float(np.log2(given.scale)) + 12
    x: Array
    if abs(power - round(power)) < 1e-3 and round(power) in (0, is_tanh):
        x = stored * (3 << round(power))
    else:
        factor, count = given.scale * 3 * 4096, 0
        while factor <= 32767 / 2 and count <= 30:
            factor, count = factor * 2, count + 1
        x = (stored * int(min(factor, 2**31)) + (1 << count >> 1)) >> count
    bits, table = 8 if is_tanh else 9, _sigmoid_samples()
    whole, past = np.divmod(np.abs(x), 2**bits)
    index, beyond = np.minimum(whole, 254), whole > 254
    value = (table[index] << bits) + past * (table[index + 1] - table[index])
    if is_tanh:
        value = np.where(beyond, 0xFFFF << 8, value) - 2**23
        return np.where(x < 0, 127 - value, 128 + value) >> 8
    value = np.where(beyond, 0x7FFF << 10, value)
    return np.where(x < 0, 2**25 + 511 - value, 512 + value) >> 10


def _short_split(factor: np.float32) -> tuple[int, int]:
    mantissa, exponent = split(min(factor, np.finfo(np.float32).max))
    return min((int(mantissa) + 2**15) >> 16, 2**15 - 1), int(exponent)


def hard_swish(given: Steps, y: Steps, stored: Array) -> Array:
    """In 16-bit fixed point: the input on the output's scale, times a ramp from 0 to 1."""
    fine_scale, fine = given.single_scale / 128, (stored - given.zero) << 7
    mantissa, exponent = _short_split(fine_scale / np.float32(3 / 32768))
    ramp = (np.clip(fine << max(exponent - 1, 0), -32768, 32767) * mantissa + 2**14) >> 15
    ramp = np.clip(2 * ramp, -32768, 32767) if exponent > 0 else halved(ramp, -exponent)
    mantissa, exponent = _short_split(fine_scale / y.single_scale)
    product = ((ramp + 2**15) >> 1) * ((fine * mantissa + 2**14) >> 15)
    truncated = np.sign(product) * (abs(product) >> 15)
    return y.stored(halved(truncated << max(exponent, 0), max(-exponent, 0)))
