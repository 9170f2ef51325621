"""Pools over windows. The global ones are reductions."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cuda.kernels.conv.stencil import (
    HIGHEST,
    MOST_AXES,
    SUM,
    slid,
    tap_positions,
    window_reaches,
)
from opscope_engine.backends.cuda.kernels.elementwise.formulas import DIVIDE
from opscope_engine.backends.cuda.kernels.matmul.epilogue import Operand, Step
from opscope_engine.backends.cuda.memory import FLOAT32, Fetch, Shape, fixed, on_device
from opscope_engine.backends.cuda.registry import head, input_of
from opscope_engine.ops.call import Call
from opscope_engine.ops.windows import Window, window


def _divisors(frame: Window, sizes: Shape, with_padding: bool) -> Operand:
    """The overhang that `ceil_mode` allows never counts."""
    counts = []
    for axis, size in enumerate(sizes):
        low, high = (-frame.begin[axis], size + frame.end[axis]) if with_padding else (0, size)
        positions = tap_positions(frame, axis)
        counts.append(np.count_nonzero((positions >= low) & (positions < high), axis=1))
    divisors = np.maximum(functools.reduce(np.multiply.outer, counts), 1).astype(FLOAT32)
    return Operand(fixed(on_device(divisors)), frame.output)


@head("stencil", "MaxPool", "AveragePool", when=lambda call: len(call.attrs["kernel_shape"]) <= MOST_AXES)
def bind_pool(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    sizes, how = shape_of(call.inputs[0])[2:], HIGHEST if call.op == "MaxPool" else SUM
    frame = window(call.attrs, sizes, call.attrs["kernel_shape"])
    if how == SUM:
        tail = [Step(DIVIDE, _divisors(frame, sizes, call.attrs.get("count_include_pad", 0))), *tail]
    return slid(input_of(call, 0), how, window_reaches(frame, sizes), math.prod(sizes), tail, shape)
