"""Means, sums and extremes."""

import math
from dataclasses import replace

import numpy as np

from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, int64s, integers, shape_of
from opscope_engine.ops.rules.operands import axis_of
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import input_steps, output_steps, rescale_to


def _axes(x: Term, axis: Term) -> list[int]:
    rank = len(shape_of(x))
    return sorted({axis_of(index, rank) for index in integers(axis)}) if rank else []


def _reduced(g: Expansion, op: str, x: Term, axes: list[int]) -> Term:
    return g.add(op, x, int64s(*axes), keepdims=g.attrs["keep_dims"], noop_with_empty_axes=1)


@form("REDUCE_MAX", "REDUCE_MIN")
def extreme(g: Expansion, x: Term, axis: Term) -> Term:
    """ONNX's ops take no int16."""
    wide = cast(g, x, np.int32) if x.dtype == np.int16 else x
    return cast(g, _reduced(g, "ReduceMax" if g.op == "REDUCE_MAX" else "ReduceMin", wide, _axes(x, axis)), x.dtype)


@form("MEAN", "SUM")
def total(g: Expansion, x: Term, axis: Term) -> Term:
    given, shape = input_steps(x), shape_of(x)
    y, axes = output_steps(g, given), _axes(x, axis)
    # A size that is still symbolic changes no shape, and nothing is computed until it is a number.
    count = math.prod(size for index in axes if isinstance(size := shape[index], int))
    sums = _reduced(g, "ReduceSum", cast(g, x, np.int32), axes)
    sums = g.add("Sub", sums, np.array(given.zero * count % 2**32).astype(np.int32))
    rescale = rescale_to(g, y, given.scale / y.scale)
    return g.add("FixedRescale", sums, rescale=replace(rescale, divisor=max(count, 1)) if g.op == "MEAN" else rescale)
