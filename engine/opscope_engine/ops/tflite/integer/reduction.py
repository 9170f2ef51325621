"""MEAN and SUM."""

import math
from dataclasses import replace

import numpy as np

from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.rules.operands import axis_of
from opscope_engine.ops.tflite.integer.forms import form
from opscope_engine.ops.tflite.integer.steps import input_steps, output_steps, rescale_to
from opscope_engine.ops.tflite.operands import cast, int64s, integers, shape_of


@form("MEAN", "SUM")
def total(g: Expansion, x: Term, axis: Term) -> Term:
    given, shape = input_steps(x), shape_of(x)
    y = output_steps(g, given)
    axes = sorted({axis_of(index, len(shape)) for index in integers(axis)}) if shape else []
    # A size that is still symbolic changes no shape, and nothing is computed until it is a number.
    count = math.prod(size for index in axes if isinstance(size := shape[index], int))
    sums = cast(g, x, np.int32)
    if axes:
        sums = g.add("ReduceSum", sums, int64s(*axes), keepdims=g.attrs["keep_dims"])
    sums = g.add("Sub", sums, np.array(given.zero * count % 2**32).astype(np.int32))
    rescale = rescale_to(g, y, float(given.scale) / float(y.scale))
    return g.add("FixedRescale", sums, rescale=replace(rescale, divisor=max(count, 1)) if g.op == "MEAN" else rescale)
