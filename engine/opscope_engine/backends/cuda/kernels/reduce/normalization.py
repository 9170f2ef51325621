"""The normalisations that take statistics from their input. BatchNormalization is elementwise."""

import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.backends.cpu.operands import has_type, shape_of
from opscope_engine.backends.cuda.kernels.conv import stencil
from opscope_engine.backends.cuda.kernels.elementwise.formulas import (
    ADD,
    DIVIDE,
    DIVIDE_OR_ZERO,
    MULTIPLY,
    POWER,
    SUBTRACT,
)
from opscope_engine.backends.cuda.kernels.matmul.epilogue import Operand, Step, mapped, operand_of, plan_program
from opscope_engine.backends.cuda.kernels.movement.rearranging import expanded
from opscope_engine.backends.cuda.kernels.reduce import rows
from opscope_engine.backends.cuda.kernels.reduce.reduction import reduced
from opscope_engine.backends.cuda.kernels.reduce.rows import prepare_rows
from opscope_engine.backends.cuda.launching import launched
from opscope_engine.backends.cuda.memory import FLOAT32, Fetch, Shape
from opscope_engine.backends.cuda.registry import head, input_of
from opscope_engine.ops.call import Call


def _normalized(call: Call, length: int, steps: Sequence[Step], shape: Shape) -> Fetch:
    centres = call.op != "RMSNormalization"
    launch = prepare_rows(rows.normalize_rows, math.prod(shape) // length, length, 1, centres, call.attrs["epsilon"])
    return launched(launch, [input_of(call, 0)], shape, rest=plan_program(steps, shape))


@head("normalize_rows", "LayerNormalization", "RMSNormalization", when=lambda call: has_type(call, 1, {"float32"}))
def bind_layer_normalization(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    steps = [Step(how, operand_of(call.inputs[at], at)) for at, how in ((1, MULTIPLY), (2, ADD)) if call.input(at)]
    return _normalized(call, math.prod(shape[call.attrs["axis"] :]), [*steps, *tail], shape)


@head("normalize_rows", "InstanceNormalization", "GroupNormalization")
def bind_group_normalization(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    channels, steps = shape[1], []
    for position, how in ((1, MULTIPLY), (2, ADD)):
        # Before opset 21 GroupNormalization has a weight for each group, not for each channel.
        given = math.prod(shape_of(call.inputs[position]))
        weights = expanded(input_of(call, position), (given, 1), (given, channels // given), FLOAT32)
        steps.append(Step(how, Operand(weights, (channels, *[1] * (len(shape) - 2)))))
    return _normalized(call, math.prod(shape[1:]) // call.attrs.get("num_groups", channels), [*steps, *tail], shape)


@head("reduce_rows, elementwise", "LpNormalization")
def bind_lp_normalization(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    x, axis = input_of(call, 0), call.attrs["axis"] % len(shape)
    folded = (*shape[:axis], 1, *shape[axis + 1 :])
    norms = reduced(x, shape, [axis], rows.SUM_OF_SIZES if call.attrs["p"] == 1 else rows.NORM, (), folded)
    return mapped(x, [Step(DIVIDE_OR_ZERO, Operand(norms, folded)), *tail], shape)


@head("reduce_rows, elementwise", "MeanVarianceNormalization")
def bind_mean_variance_normalization(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    x, axes = input_of(call, 0), sorted({axis % len(shape) for axis in call.attrs["axes"]} or range(len(shape)))
    folded = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    centring = Step(SUBTRACT, Operand(reduced(x, shape, axes, rows.MEAN, (), folded), folded))
    to_deviation = [
        Step(DIVIDE, math.sqrt(math.prod(shape[axis] for axis in axes))),
        Step(ADD, call.attrs.get("epsilon", 1e-9)),
    ]
    deviation = reduced(mapped(x, [centring], shape), shape, axes, rows.NORM, to_deviation, folded)
    return mapped(x, [centring, Step(DIVIDE, Operand(deviation, folded)), *tail], shape)


@head("stencil, elementwise", "LRN")
def bind_lrn(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    """Each image is one plane `[channel, pixel]`, and the window slides along its channels."""
    x, size, channels, pixels = input_of(call, 0), call.attrs["size"], shape[1], math.prod(shape[2:])
    near = np.arange(channels)[:, None] + np.arange(-min((size - 1) // 2, channels), min(size // 2, channels) + 1)
    reaches = [np.where((near >= 0) & (near < channels), near * pixels, stencil.OUTSIDE), np.arange(pixels)[:, None]]
    steps = [
        Step(MULTIPLY, call.attrs["alpha"] / size),
        Step(ADD, call.attrs["bias"]),
        Step(POWER, -call.attrs["beta"]),
    ]
    factors = stencil.slid(mapped(x, [Step(POWER, 2.0)], shape), stencil.SUM, reaches, channels * pixels, steps, shape)
    return mapped(x, [Step(MULTIPLY, Operand(factors, shape)), *tail], shape)
