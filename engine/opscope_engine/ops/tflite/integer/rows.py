"""The softmaxes and L2 normalisation. As in LiteRT, the op decides the output's scale, whatever is stated."""

from functools import partial

import numpy as np

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed import rows
from opscope_engine.ops.fixed.arithmetic import HIGHEST, exponential, halved, interpolated, scaled
from opscope_engine.ops.fixed.rescale import multiplied, split
from opscope_engine.ops.fixed.rows import RowFormula
from opscope_engine.ops.tflite.integer.curves import samples
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import BYTES, Steps, input_steps, output_steps
from opscope_engine.tensors import Array, DType


def _exponents(gain: float) -> tuple[Array, Array]:
    """For each gap below the peak: `−gap × gain` in Q5, and its exponential. Both stop where Q5 could overflow."""
    mantissa, exponent = split(min(gain * 2**26, HIGHEST))
    gaps = np.arange(256)
    reached = gaps <= (31 << 26) >> max(int(exponent), 0)
    powers = scaled(-gaps * reached, mantissa, exponent)
    return np.where(reached, powers, -(2**40)), exponential(powers) * reached


def _softmax(gain: float, dtype: DType) -> RowFormula:
    values, limits = _exponents(gain)[1], np.iinfo(dtype)
    bits = np.array([limits.bits])
    return RowFormula(halved(values, 12), values, rows.softmax_summary, rows.softmax_finish, bits, limits.min)


def _wide_softmax(gain: float) -> RowFormula:
    unit = np.float64(1) / 65535
    exponentials = samples(np.exp, np.float64(10) / 65535, 32767, 2 * unit, 0)
    inverses = samples(lambda x: 1 / (1 + x), unit, -32768, 2 * unit, 0)
    places = multiplied(-np.arange(65536), gain / (10 / 65535)) + 32767
    values = interpolated(exponentials, places.clip(-32768, 32767))
    return RowFormula(values, values, rows.wide_softmax_summary, rows.wide_softmax_finish, inverses, 0)


@form("SOFTMAX")
def softmax(g: Expansion, x: Term) -> Term:
    given, beta = input_steps(x), float(np.float32(g.attrs["beta"]))
    if not 0 <= beta < np.inf:
        raise InvalidError(f"beta must be finite and not negative for a quantised input, not {beta}")
    dtype = output_steps(g, given, ("int16",)).dtype
    if given.dtype == np.int16:
        return g.add("FixedRows", x, formula=partial(_wide_softmax, given.scale * beta), dtype=dtype)
    return g.add("FixedRows", x, formula=partial(_softmax, given.scale * beta, dtype), dtype=dtype)


def _log_softmax(given: Steps) -> RowFormula:
    powers, values = _exponents(given.scale)
    steps = rows.log_softmax_summary, rows.log_softmax_finish
    return RowFormula(halved(values, 12), powers, *steps, np.zeros(0, np.int64), given.limits[1])


@form("LOG_SOFTMAX")
def log_softmax(g: Expansion, x: Term) -> Term:
    given = input_steps(x, BYTES)
    return g.add("FixedRows", x, formula=partial(_log_softmax, given), dtype=given.dtype)


def _unit_length(given: Steps) -> RowFormula:
    steps = given.limits[1] - np.arange(256) - given.zero
    # The output has 7 bits after the point. They enter before the product for uint8, and in the shift for int8.
    values, more, zero = (steps << 7, 0, 128) if given.dtype == np.uint8 else (steps, 7, 0)
    return RowFormula(steps**2, values, rows.length_summary, rows.length_finish, np.array([more]), zero, False)


@form("L2_NORMALIZATION")
def l2_normalization(g: Expansion, x: Term) -> Term:
    if g.attrs["fused_activation_function"] != "NONE":
        raise UnsupportedError("its fused_activation_function must be NONE for a quantised input")
    given = input_steps(x, BYTES)
    return g.add("FixedRows", x, formula=partial(_unit_length, given), dtype=given.dtype)
