"""LSTMs and SVDF. What LiteRT lacks, an int16 LSTM and an SVDF with an int8 state, follows LiteRT Micro."""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError, UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.fixed import lstm, short_curves
from opscope_engine.ops.fixed.rescale import Rescale, Rounding, split
from opscope_engine.ops.operands import cast, described, reshaped, shape_of, sizes_from, sizes_of
from opscope_engine.ops.tflite.gates import (
    batched,
    check_gates,
    from_steps,
    stacked,
    svdf_memory,
    svdf_sums,
    to_steps,
)
from opscope_engine.ops.tflite.integer.curves import wide_sigmoid
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import Steps, input_steps, output_steps
from opscope_engine.tensors import Array

_SHORT = np.dtype(np.int16)
_SHORT_LIMITS = (-(2**15), 2**15 - 1)
_GATE_SCALE = np.float32(2**-12)
_INTERMEDIATES = 5
"""The four gates before their normalisation, and the hidden state before its projection."""


@cache
def _curves(cell_power: int, is_wide: bool) -> Array:
    x = np.arange(-(2**15), 2**15)
    if is_wide:
        gate, cell = Steps(2.0**-12, 0, _SHORT), Steps(2.0**cell_power, 0, _SHORT)
        rows = [wide_sigmoid(False, gate, x), wide_sigmoid(True, gate, x), wide_sigmoid(True, cell, x)]
    else:
        rows = [short_curves.logistic(x, 3), short_curves.tanh(x, 3), short_curves.tanh(x, 15 + cell_power)]
    return np.array(rows).astype(np.int16)


def _scales(weights: Sequence[Term | None], dtype: str) -> Array:
    """As float32, with 0 for what is left out."""
    found = [input_steps(w, (dtype,)) if w else Steps(0, 0, _SHORT) for w in weights]
    if any(steps.zero for steps in found):
        raise UnsupportedError("the zero points of its weights must be 0")
    return np.array([steps.scale for steps in found], np.float32)


def _intermediates(g: Expansion, is_normalised: bool) -> tuple[Array, np.float32, int]:
    """The scales of the gates, and the scale and zero point of the hidden state."""
    scales = np.array(g.attrs.get("intermediate_scales", ()), np.float32)
    zeros = g.attrs.get("intermediate_zero_points", ())
    if len(scales) != _INTERMEDIATES or len(zeros) != _INTERMEDIATES:
        raise UnsupportedError(
            f"an int8 LSTM needs {_INTERMEDIATES} intermediate_scales and intermediate_zero_points, for its int16 "
            f"gates and its hidden state, but has {len(scales)} and {len(zeros)}"
        )
    gates = scales[:4] if is_normalised else np.full(4, _GATE_SCALE)
    if not all(0 < scale < np.inf for scale in (*gates[1:], scales[4])) or not -128 <= zeros[4] <= 127:
        raise InvalidError("its intermediate_scales must be positive and finite, and its zero points fit int8")
    # With coupled gates the first has no scale.
    return np.where(gates > 0, gates, _GATE_SCALE), scales[4], zeros[4]


def _limits(clip: float, steps: Steps) -> tuple[int, int]:
    bound = int(min(float(np.float32(clip) / steps.single_scale), steps.limits[1])) if clip > 0 else 0
    return (-bound, bound) if bound else steps.limits


@form("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def quantised_lstm(g: Expansion, x: Term, *weights: Term | None) -> Sequence[Term]:
    inward, recurrent, biases = weights[:4], weights[4:8], weights[11:15]
    peepholes, norms = [*weights[8:10], None, weights[10]], weights[19:]
    projection, projection_bias, output_state, cell_state = weights[15:19]
    check_gates(g, inward, recurrent)
    assert output_state
    assert cell_state
    given = input_steps(x, ("int8", "int16"))
    state, cell = input_steps(output_state, (given.dtype.name,)), input_steps(cell_state, ("int16",))
    is_wide, is_normalised, power = given.dtype == np.int16, any(norms), round(math.log2(cell.scale))
    if abs(math.log2(cell.scale) - power) >= 1e-3 or not -15 <= power <= -9:
        raise UnsupportedError(f"the scale of {cell_state.name!r} must be a power of two from 2**-15 to 2**-9")
    if is_wide and (is_normalised or projection or any(peepholes) or not inward[0]):
        raise UnsupportedError("an int16 LSTM has no coupled gates, peepholes, normalisation or projection")

    # LiteRT works its factors out in float32, and LiteRT Micro in float64.
    real: Any = np.float64 if is_wide else np.float32
    gate_scales, hidden_scale, hidden_zero = (
        (np.full(4, _GATE_SCALE), state.single_scale, state.zero) if is_wide else _intermediates(g, is_normalised)
    )
    inward_factors, recurrent_factors = (
        (_scales(matrices, "int8") * steps.single_scale).astype(real) / gate_scales
        for matrices, steps in ((inward, given), (recurrent, state))
    )
    norm_scales, hidden_factor = _scales(norms, "int16"), real(2**-30 / float(hidden_scale))
    factors = [
        *recurrent_factors,
        *(_scales(peepholes, "int16").astype(np.float64) * 2.0**power / gate_scales).astype(np.float32),
        *norm_scales * 2**12,
        *(2**-15, 2**-30 / cell.scale, hidden_factor),
        *_scales([projection], "int8") * hidden_scale / state.single_scale,
    ]
    table = np.array(split(np.minimum(np.array(factors, np.float64), 2.0**40)))
    rounding = Rounding.WIDE if is_wide else Rounding.TWICE
    if is_wide:
        table[:, :4] = Rescale(recurrent_factors, 0, *_SHORT_LIMITS, _SHORT, rounding).parts()

    steps, matrix, bias = to_steps(g, x), stacked(g, inward), stacked(g, biases)
    assert matrix
    assert bias
    _, units, depth = sizes_of(matrix, 3)
    matrix, early_bias = reshaped(g, matrix, 4 * units, depth), None if is_normalised else reshaped(g, bias, 4 * units)
    if is_wide and early_bias:
        wide = g.add("Sub", cast(g, steps, np.int64), given.zero)
        sums = g.add("MatMul", wide, g.add("Transpose", cast(g, matrix, np.int64)))
        sums = g.add("Add", sums, cast(g, early_bias, np.int64))
    else:
        sums = g.add("FixedMatMul", steps, matrix, early_bias, x_zero=given.zero, w_zero=0, rescale=None)
    each = np.repeat(np.minimum(inward_factors, 2.0**40).astype(np.float64), units)
    gates = g.add("FixedRescale", sums, rescale=Rescale(each, 0, *_SHORT_LIMITS, _SHORT, rounding))

    batch = sizes_from(g, steps, 1, 2)
    y, *states = g.add(
        "FixedLstmSteps",
        reshaped(g, gates, sizes_from(g, steps, 0, 2), 4, units),
        stacked(g, recurrent),
        batched(g, output_state, batch),
        batched(g, cell_state, batch),
        stacked(g, peepholes),
        stacked(g, norms),
        bias if is_normalised else None,
        projection,
        projection_bias if projection else None,
        outputs=3,
        cell=lstm.FixedCell(
            factors=table,
            curves=partial(_curves, power, is_wide),
            is_wide=is_wide,
            couples_gates=inward[0] is None,
            cell_power=power,
            cell_limits=_limits(g.attrs["cell_clip"], cell),
            output_limits=_limits(g.attrs["proj_clip"], output_steps(g, given)) if projection else state.limits,
            output_zero=state.zero,
            hidden_zero=hidden_zero,
            least_variances=tuple(max(1, int(min(10000 * scale, 2**30))) for scale in norm_scales),
        ),
    )
    return from_steps(g, y), *states


@form("SVDF")
def quantised_svdf(
    g: Expansion, x: Term, features: Term, time_weights: Term, bias: Term | None, state: Term
) -> Sequence[Term]:
    given, memory_steps = input_steps(x, ("int8",)), input_steps(state, ("int8", "int16"))
    y, (filters, memory) = output_steps(g, given), sizes_of(time_weights, 2)
    shape_of(x, 2)
    if sizes_of(features, 2)[0] != filters:
        raise ShapeError(f"weights {described(features)} and {described(time_weights)} must have as many rows")
    [first] = given.single_scale * _scales([features], "int8") / memory_steps.single_scale
    [second] = memory_steps.single_scale * _scales([time_weights], memory_steps.dtype.name) / y.single_scale

    def rescaled(sums: Term, factor: float, to: Steps) -> Term:
        # The activation is not applied: the output's range stands for it.
        return g.add(
            "FixedRescale", sums, rescale=Rescale(np.array(min(factor, 2.0**40), float), to.zero, *to.limits, to.dtype)
        )

    products = g.add("FixedMatMul", x, features, x_zero=given.zero, w_zero=0, rescale=None)
    history = svdf_memory(g, state, rescaled(products, first, memory_steps), filters, memory)
    centred = g.add("Sub", cast(g, history, np.int32), memory_steps.zero)
    sums = svdf_sums(g, centred, cast(g, time_weights, np.int32), filters, bias)
    return rescaled(sums, second, y), g.add("Flatten", history)
