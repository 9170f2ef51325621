"""Ops that rearrange, repeat or pad elements."""

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.onnx_inference import infer_with_onnx
from opscope_engine.ops.rules.folding import moved
from opscope_engine.ops.rules.operands import (
    at_least_rank,
    axes_of,
    broadcast,
    choice,
    described,
    entries,
    expect_shape,
    expect_single,
    listed,
    numbers,
    operand,
    positive,
    ranked,
    sizes_in,
    unknown_sizes,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.ops.windows import output_sizes
from opscope_engine.tensors import Dim, shape_text


@rule("Transpose", family="Movement")
def transpose(call: Call) -> Value:
    x, perm = operand(call, 0), call.attrs.get("perm")
    shape = unknown_sizes(perm) if x.shape is None else x.shape
    if shape is None:
        return Value()
    order = tuple(reversed(range(len(shape)))) if perm is None else perm
    if sorted(order) != list(range(len(shape))):
        raise InvalidError(f"perm {list(order)} must name each axis of input {described(call, 0)} once, from 0")
    return moved(x, tuple(shape[axis] for axis in order), lambda data: data.transpose(order))


@rule("Expand", family="Movement", reads=("shape",))
def expand(call: Call) -> Value:
    x, asked = operand(call, 0), sizes_in(call, 1)
    shape = broadcast(call, (x.shape, asked), f"input {described(call, 0)} and the shape {shape_text(asked)}")
    return moved(x, shape, lambda data: np.broadcast_to(data, numbers(shape) or ()))


@rule("Tile", family="Movement", reads=("repeats",))
def tile(call: Call) -> Value:
    x, repeats = operand(call, 0), sizes_in(call, 1)
    if x.shape is None or repeats is None:
        return Value(unknown_sizes(repeats if x.shape is None else x.shape))
    if len(repeats) != len(x.shape):
        raise ShapeError(f"repeats {shape_text(repeats)} must have an entry for each axis of {described(call, 0)}")
    shape, counts = tuple(map(dims.multiply, x.shape, repeats)), numbers(repeats)
    return Value(shape) if counts is None else moved(x, shape, lambda data: np.tile(data, counts))


@rule("Pad", family="Movement", reads=("pads", "axes"))
def pad(call: Call) -> Value:
    # "wrap" came with opset 19, but PyTorch writes it at older ones too, and ONNX Runtime takes it.
    choice(call, "mode", "constant", "reflect", "edge", "wrap")
    if operand(call, 2).shape != (0,):
        expect_single(call, 2)
    x, pads = operand(call, 0), listed(call, "pads", 1)
    axes = numbers(entries(call, 3)) if call.input(3) else tuple(range(len(x.shape or ())))
    if x.shape is None or pads is None or axes is None:
        return Value(unknown_sizes(x.shape))
    if len(pads) != 2 * len(axes):
        raise ShapeError(f"pads {shape_text(pads)} must have {2 * len(axes)} entries for input {described(call, 0)}")
    shape = list(x.shape)
    for axis, before, after in zip(axes_of(axes, len(shape)), pads, pads[len(axes) :], strict=False):
        kept = dims.total([shape[axis], dims.minimum(before, 0), dims.minimum(after, 0)])
        shape[axis] = dims.total([shape[axis], before, after])
        if dims.at_least(-1, shape[axis] if call.attrs["mode"] == "constant" else kept):
            raise ShapeError(f"pads {shape_text(pads)} crop more than axis {axis} of input {described(call, 0)} has")
        if kept == 0 and shape[axis] != 0 and call.attrs["mode"] != "constant":
            raise ShapeError(f"axis {axis} of input {described(call, 0)} has no element to pad with")
    return Value(tuple(shape))


def _divided(call: Call, size: Dim, divisor: int, what: str) -> Dim:
    if isinstance(size, int) and size % divisor:
        raise ShapeError(f"the {what} of input {described(call, 0)} must be a multiple of {divisor}")
    return dims.floor_divide(size, divisor)


@rule("DepthToSpace", "SpaceToDepth", family="Movement")
def move_blocks(call: Call) -> Value:
    choice(call, "mode", "DCR", "CRD")
    block = positive(call, "blocksize")
    batch, channels, *sizes = ranked(call, 0, 4, "[N, C, H, W]")
    if call.op == "DepthToSpace":
        channels = _divided(call, channels, block * block, "channels")
        return Value((batch, channels, *(dims.multiply(size, block) for size in sizes)))
    sizes = [_divided(call, size, block, "height and width") for size in sizes]
    return Value((batch, dims.multiply(channels, block * block), *sizes))


@rule("Trilu", family="Movement")
def trilu(call: Call) -> Value:
    expect_single(call, 1)
    return Value(at_least_rank(call, 0, 2))


@rule("ReverseSequence", family="Movement")
def reverse_sequence(call: Call) -> Value:
    shape = at_least_rank(call, 0, 2)
    if {call.attrs["batch_axis"], call.attrs["time_axis"]} != {0, 1}:
        raise InvalidError("of batch_axis and time_axis, one must be 0 and the other 1")
    expect_shape(call, 1, (shape[call.attrs["batch_axis"]] if shape else None,), "a length for each of the batch")
    return Value(shape)


@rule("CenterCropPad", family="Movement", reads=("shape",))
def center_crop_pad(call: Call) -> Value:
    shape, sizes = operand(call, 0).shape, sizes_in(call, 1)
    if shape is None:
        return Value()
    axes = axes_of(call.attrs.get("axes", range(len(shape))), len(shape))
    expect_shape(call, 1, (len(axes),), "a size for each axis")
    resized = dict(zip(axes, sizes or (None,) * len(axes), strict=True))
    return Value(tuple(resized.get(axis, size) for axis, size in enumerate(shape)))


@rule("Col2Im", family="Movement", reads=("image_shape", "block_shape"))
def col2im(call: Call) -> Value:
    batch, rows, _ = ranked(call, 0, 3, "[N, C × block, blocks]")
    image, block = sizes_in(call, 1), sizes_in(call, 2)
    if image is None or block is None:
        return Value()
    blocks = dims.product(output_sizes(call.attrs, image, block))
    channels = dims.floor_divide(rows, dims.product(block))
    expect_shape(call, 0, (batch, dims.multiply(channels, dims.product(block)), blocks), "[N, C × block, blocks]")
    return Value((batch, channels, *image))


rule("StringNormalizer", "StringSplit", "TensorScatter", family="Movement")(infer_with_onnx)
