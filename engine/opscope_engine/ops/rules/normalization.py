"""Normalisations, and the softmax family."""

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.protos import dtype_of
from opscope_engine.ops.rules.operands import (
    at_least_rank,
    axes_of,
    axis_of,
    choice,
    described,
    expect_shape,
    expect_stretches,
    operand,
    positive,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Shape


def _expect_parameters(call: Call, shape: Shape, each: str = "channel") -> None:
    for position in range(1, len(call.inputs)):
        expect_shape(call, position, shape, f"a value for each {each} of {described(call, 0)}")


@rule("Softmax", "LogSoftmax", "Hardmax", "LpNormalization", family="Normalization", flops=flops.normalization)
@rule("LogCumSumExp", family="Reduction", flops=flops.per_input)
def along_axis(call: Call) -> Value:
    choice(call, "p", 1, 2)
    shape = operand(call, 0).shape
    if shape is not None:
        axis_of(call.attrs["axis"], len(shape))
    return Value(shape)


@rule("BatchNormalization", family="Normalization", flops=flops.normalization)
def batch_normalization(call: Call) -> list[Value]:
    shape = at_least_rank(call, 0, 1)
    if call.opset >= 14 and any(call.wanted[1:]) and not call.attrs["training_mode"]:
        raise InvalidError("it gives running statistics only with training_mode=1")
    if shape is None:
        return []
    if (call.attrs.get("training_mode") or any(call.wanted[1:])) and 0 in shape:
        raise ShapeError(f"input {described(call, 0)} is empty, so it has no statistics to train on")
    parameters = (shape[1:2] if call.attrs.get("spatial", 1) else shape[1:]) or (1,)
    _expect_parameters(call, parameters)
    return [Value(shape), *[Value(parameters)] * 4]


@rule("InstanceNormalization", family="Normalization", flops=flops.normalization)
def instance_normalization(call: Call) -> Value:
    shape = at_least_rank(call, 0, 3)
    _expect_parameters(call, (shape[1] if shape else None,))
    return Value(shape)


@rule("GroupNormalization", family="Normalization", flops=flops.normalization)
def group_normalization(call: Call) -> Value:
    shape, groups = at_least_rank(call, 0, 2), positive(call, "num_groups")
    channels = shape[1] if shape else None
    if isinstance(channels, int) and channels % groups:
        raise ShapeError(f"num_groups {groups} does not divide the {channels} channels of input {described(call, 0)}")
    if call.opset < 21:
        _expect_parameters(call, (groups,), "group")
    else:
        _expect_parameters(call, (channels,))
    return Value(shape)


@rule("LayerNormalization", "RMSNormalization", family="Normalization", flops=flops.normalization)
def layer_normalization(call: Call) -> list[Value]:
    shape, stash = operand(call, 0).shape, dtype_of(call.attrs["stash_type"])
    if shape is None:
        return [Value(), Value(None, stash), Value(None, stash)]
    axis = axis_of(call.attrs["axis"], len(shape))
    if 0 in shape[axis:]:
        raise ShapeError(f"input {described(call, 0)} has nothing to normalise from axis {axis} on")
    expect_stretches(call, 1, shape)
    expect_stretches(call, 2, shape)
    statistic = Value((*shape[:axis], *(1,) * (len(shape) - axis)), stash)
    return [Value(shape), statistic, statistic]


@rule("MeanVarianceNormalization", family="Normalization", flops=flops.normalization)
def mean_variance_normalization(call: Call) -> Value:
    shape = operand(call, 0).shape
    if shape is not None:
        axes_of(call.attrs["axes"], len(shape))
    return Value(shape)


@rule("LRN", family="Normalization", flops=flops.normalization)
def lrn(call: Call) -> Value:
    positive(call, "size")
    return Value(at_least_rank(call, 0, 3))
