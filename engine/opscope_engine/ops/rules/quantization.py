"""Ops that turn floats into stored integers, and back."""

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims, flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.onnx_inference import infer_with_onnx
from opscope_engine.ops.protos import dtype_of
from opscope_engine.ops.rules.operands import (
    axis_of,
    described,
    expect_shape,
    expect_single,
    fits,
    is_single,
    operand,
    with_size,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Dim


def expect_per_channel(call: Call, position: int, channels: Dim) -> None:
    if not is_single(operand(call, position).shape):
        expect_shape(call, position, (channels,), "one value for each channel, unless it is a scalar")


def _check_parameters(call: Call) -> None:
    shape, scale, zero_point = (operand(call, position).shape for position in range(3))
    block = call.attrs.get("block_size", 0)
    if block < 0:
        raise InvalidError(f"block_size must not be negative, but is {block}")
    if scale is not None and not fits(zero_point, scale) and not (is_single(scale) and is_single(zero_point)):
        raise ShapeError(f"scale {described(call, 1)} and zero point {described(call, 2)} must have one shape")
    if call.opset < 13:
        expect_single(call, 1)
    if shape is None or (is_single(scale) and not block):
        return
    axis = axis_of(call.attrs["axis"], len(shape))
    if block:
        blocks = with_size(shape, axis, dims.ceil_divide(shape[axis], block))
        expect_shape(call, 1, blocks, f"a scale for each block of {block} along axis {axis} of {described(call, 0)}")
    else:
        expect_shape(call, 1, (shape[axis],), f"a scale for each index along axis {axis} of {described(call, 0)}")


@rule("QuantizeLinear", family="Quantization", flops=flops.per_output)
def quantize_linear(call: Call) -> Value:
    _check_parameters(call)
    if call.attrs.get("precision"):
        dtype_of(call.attrs["precision"])
    asked = dtype_of(call.attrs["output_dtype"]) if call.attrs.get("output_dtype") else None
    stored = operand(call, 2).dtype if call.input(2) else np.dtype(np.uint8) if asked is None else asked
    if asked is not None and stored is not None and asked != stored:
        raise ShapeError(f"output_dtype is {asked.name}, but zero point {call.input_names[2]!r} is {stored.name}")
    return Value(operand(call, 0).shape, stored if asked is None else asked)


@rule("DequantizeLinear", family="Quantization", flops=flops.per_output)
def dequantize_linear(call: Call) -> Value:
    _check_parameters(call)
    asked = call.attrs.get("output_dtype")
    return Value(operand(call, 0).shape, dtype_of(asked) if asked else operand(call, 1).dtype)


@rule("DynamicQuantizeLinear", family="Quantization", flops=flops.per_output)
def dynamic_quantize_linear(call: Call) -> list[Value]:
    return [Value(operand(call, 0).shape), Value(()), Value(())]


# ONNX's own rule serves, once it is given the count.
rule("Unpack", family="Quantization", flops=flops.per_output, reads=("count",))(infer_with_onnx)
rule("DequantizePacked", "Pack", family="Quantization", flops=flops.per_output)(infer_with_onnx)
