"""Arithmetic and comparisons of two tensors. On bytes, each is a table of all 65,536 pairs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed.arithmetic import bit_length, halved, inverse, scaled, times
from opscope_engine.ops.fixed.rescale import Rescale, multiplied
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import (
    BYTES,
    SHORTS,
    Steps,
    input_steps,
    output_steps,
    rescale_to,
    tabulated,
)
from opscope_engine.tensors import Array

_Part = Callable[[Array], Array]

_COMBINE: dict[str, tuple[str, Any]] = {
    "ADD": ("Add", np.add),
    "SUB": ("Sub", np.subtract),
    "MUL": ("Mul", np.multiply),
    "EQUAL": ("Equal", np.equal),
    "NOT_EQUAL": ("Equal", np.not_equal),
    "LESS": ("Less", np.less),
    "LESS_EQUAL": ("LessOrEqual", np.less_equal),
    "GREATER": ("Greater", np.greater),
    "GREATER_EQUAL": ("GreaterOrEqual", np.greater_equal),
}


def _both(a: Term, b: Term, allowed: tuple[str, ...] = SHORTS) -> tuple[Steps, Steps]:
    first = input_steps(a, allowed)
    return first, input_steps(b, (first.dtype.name,))


def _widened(given: Steps, bits: int, factor: float, stored: Array) -> Array:
    return multiplied((stored - given.zero) << bits, factor)


def _on_one_scale(first: Steps, second: Steps, bits: int) -> tuple[_Part, _Part, float]:
    """Each input, `bits` finer and on twice the larger scale; and that scale."""
    common = 2 * max(first.scale, second.scale)
    left, right = (partial(_widened, given, bits, given.scale / common) for given in (first, second))
    return left, right, common


def _combined(g: Expansion, a: Term, b: Term, left: _Part, right: _Part, rescale: Rescale | None) -> Term:
    """`rescale(left(a) ∘ right(b))`, or without `rescale` a truth value."""
    op, combine = _COMBINE[g.op]
    if a.dtype == np.int16:
        y = g.add(op, tabulated(g, a, np.int32, left), tabulated(g, b, np.int32, right))
        if rescale is None:
            return g.add("Not", y) if g.op == "NOT_EQUAL" else y
        return g.add("FixedRescale", y, rescale=rescale)
    if rescale is None:
        return g.add("FixedPairTable", a, b, function=lambda p, q: combine(left(p), right(q)), dtype=np.dtype(bool))
    return g.add("FixedPairTable", a, b, function=lambda p, q: rescale(combine(left(p), right(q))), dtype=a.dtype)


def _power_of_two(scale: float) -> int | None:
    power = float(np.log2(scale))
    return round(power) if abs(power - round(power)) < 1e-3 else None


@form("ADD", "SUB")
def add(g: Expansion, a: Term, b: Term) -> Term:
    first, second = _both(a, b)
    y, bits = output_steps(g, first), 15 if first.dtype == np.int16 else 20
    powers = [power for steps in (first, second, y) if (power := _power_of_two(steps.scale)) is not None]
    if bits == 15 and g.attrs["pot_scale_int16"] and len(powers) == 3 and max(powers) == powers[2]:
        shifts = [partial(halved, count=min(powers[2] - power, 31)) for power in powers[:2]]
        return _combined(g, a, b, shifts[0], shifts[1], rescale_to(g, y, 1))
    left, right, common = _on_one_scale(first, second, bits)
    return _combined(g, a, b, left, right, rescale_to(g, y, common / (2**bits * y.scale)))


@form("MUL")
def multiply(g: Expansion, a: Term, b: Term) -> Term:
    first, second = _both(a, b)
    y = output_steps(g, first)
    rescale = rescale_to(g, y, first.scale * second.scale / y.scale)
    return _combined(g, a, b, lambda p: p - first.zero, lambda q: q - second.zero, rescale)


@form("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def compare(g: Expansion, a: Term, b: Term) -> Term:
    if a.dtype == np.int16 and g.op not in ("EQUAL", "NOT_EQUAL"):
        # LiteRT orders these as they are stored.
        return g.add(_COMBINE[g.op][0], a, b)
    left, right = (partial(_widened, given, 8, given.scale) for given in _both(a, b))
    return _combined(g, a, b, left, right, None)


@form("SQUARED_DIFFERENCE")
def squared_difference(g: Expansion, a: Term, b: Term) -> Term:
    first, second = _both(a, b, BYTES)
    y, (left, right, common) = output_steps(g, first), _on_one_scale(first, second, 7)
    rescale = rescale_to(g, y, common * common / (2**14 * y.scale))
    return g.add("FixedPairTable", a, b, function=lambda p, q: rescale((left(p) - right(q)) ** 2), dtype=y.dtype)


@form("DIV")
def divide(g: Expansion, a: Term, b: Term) -> Term:
    """LiteRT refuses to divide by zero. Here that saturates, as a float would."""
    first, second = _both(a, b, BYTES)
    y = output_steps(g, first)
    rescale = rescale_to(g, y, first.scale / (second.scale * y.scale))

    def quotient(p: Array, q: Array) -> Array:
        above, below = (p - first.zero) * np.where(q < second.zero, -1, 1), abs(q - second.zero)
        (share, count), (mantissa, exponent) = inverse(np.maximum(below, 1)), rescale.parts()
        headroom = 31 - bit_length(np.where(above < 0, ~above, above))
        # For 0 and −1 this shift can pass 31 bits. LiteRT's result is then undefined, and ours is right.
        steps = scaled(times(above << headroom, share), mantissa, np.maximum(exponent - count - headroom, -62))
        return np.clip(np.where(below == 0, above << 16, steps) + y.zero, rescale.low, rescale.high)

    return g.add("FixedPairTable", a, b, function=quotient, dtype=y.dtype)


@form("PRELU")
def prelu(g: Expansion, x: Term, alpha: Term) -> Term:
    given, slope = input_steps(x), input_steps(alpha)
    y = output_steps(g, given)
    rising, falling = rescale_to(g, y, given.scale / y.scale), rescale_to(g, y, given.scale * slope.scale / y.scale)
    if np.int16 in (given.dtype, slope.dtype):
        steps = tabulated(g, x, np.int32, lambda p: p - given.zero)
        product = g.add("Mul", steps, tabulated(g, alpha, np.int32, lambda q: q - slope.zero))
        sides = g.add("FixedRescale", product, rescale=falling), g.add("FixedRescale", steps, rescale=rising)
        return g.add("Where", g.add("Less", steps, 0), *sides)

    def leak(p: Array, q: Array) -> Array:
        return np.where(p < given.zero, falling((p - given.zero) * (q - slope.zero)), rising(p - given.zero))

    return g.add("FixedPairTable", x, alpha, function=leak, dtype=y.dtype)
