"""Ops that resample a picture, or take a spectrum."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.onnx_inference import infer_with_onnx
from opscope_engine.ops.rules.operands import (
    at_least_rank,
    axes_of,
    axis_of,
    better,
    choice,
    described,
    differ,
    expect_shape,
    listed,
    numbers,
    operand,
    ranked,
    scalar,
    sizes_in,
    unknown_sizes,
    with_size,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Dim, Shape, shape_text

_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)


def _given(call: Call, position: int) -> bool:
    """Opset 11 has no optional scales, so an empty tensor stands for one that is left out."""
    return call.input(position) is not None and operand(call, position).shape != (0,)


def _scaled(size: Dim, scale: Any) -> Dim:
    if not isinstance(scale, float | int):
        return None
    if not 0 < scale < math.inf:
        raise InvalidError(f"scales must be positive and finite, not {scale}")
    if isinstance(size, int):
        # In float32, as in ONNX Runtime: 10 × 0.7 is then 7, not 6.
        return size if scale == 1 else int(np.float32(size) * np.float32(scale)) if size * scale < 2**62 else 2**62
    ratio = Fraction(scale)
    if ratio.denominator > 1024:
        return None
    return dims.floor_divide(dims.multiply(size, ratio.numerator), ratio.denominator)


def aspect_scale(policy: str, sizes: tuple[int, ...], asked: tuple[int, ...]) -> np.float32:
    """The one scale of a Resize that keeps the aspect ratio."""
    ratios = np.array(asked, np.float32) / np.array(sizes, np.float32)
    return ratios.min() if policy == "not_larger" else ratios.max()


def _sizes_asked(call: Call, sizes: Shape) -> Shape:
    asked = sizes_in(call, 3) or (None,) * len(sizes)
    if any((size == 0 and dims.at_least(new, 1)) for size, new in zip(sizes, asked, strict=True)):
        raise ShapeError(f"the empty input {described(call, 0)} cannot be resized to {shape_text(asked)}")
    policy = call.attrs.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return asked
    old, new = numbers(sizes), numbers(asked)
    if old is None or new is None:
        return (None,) * len(sizes)
    if 0 in old:
        raise ShapeError(f"the empty input {described(call, 0)} has no aspect ratio to keep")
    scale = aspect_scale(policy, old, new)
    return tuple(math.floor(float(scale * np.float32(size)) + 0.5) for size in old)


@rule("Resize", "Upsample", family="Signal", reads=("roi", "scales", "sizes"))
def resize(call: Call) -> Value:
    modern = call.op == "Resize" and call.opset >= 11
    choice(call, "mode", "nearest", "linear", *(("cubic",) if modern else ()))
    choice(call, "coordinate_transformation_mode", *_COORDINATES)
    choice(call, "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    choice(call, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    shape, scales_at, by_sizes = at_least_rank(call, 0, 1), 2 if modern else 1, _given(call, 3)
    certain = all(numbers(operand(call, position).shape) is not None for position in (2, 3) if call.input(position))
    if modern and by_sizes == _given(call, 2):
        if certain:
            raise InvalidError("it needs exactly one of scales and sizes")
        return Value(unknown_sizes(shape))
    if shape is None:
        return Value()
    axes = axes_of(call.attrs.get("axes") or range(len(shape)), len(shape))
    sizes = tuple(shape[axis] for axis in axes)
    if call.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        _check_roi(call, len(axes))
    expect_shape(call, 3 if by_sizes else scales_at, (len(axes),), f"an entry for each axis of {described(call, 0)}")
    if by_sizes:
        sizes = _sizes_asked(call, sizes)
    else:
        scales = listed(call, "scales", scales_at)
        if scales is not None and len(scales) != len(axes):
            raise ShapeError(f"scales {list(scales)} must have an entry for each axis of {described(call, 0)}")
        sizes = tuple(map(_scaled, sizes, scales or (None,) * len(axes)))
    resized = dict(zip(axes, sizes, strict=True))
    return Value(tuple(resized.get(axis, size) for axis, size in enumerate(shape)))


def _check_roi(call: Call, count: int) -> None:
    if not call.input(1):
        raise InvalidError("tf_crop_and_resize needs the input roi")
    expect_shape(call, 1, (2 * count,), "a start for each axis, then an end for each")
    roi = operand(call, 1).data
    if roi is not None and roi.dtype != object and not np.isfinite(roi).all():
        raise InvalidError(f"roi {roi.tolist()} must be finite")


@rule("GridSample", family="Signal")
def grid_sample(call: Call) -> Value:
    choice(call, "mode", "nearest", *(("linear", "cubic") if call.opset >= 20 else ("bilinear", "bicubic")))
    choice(call, "padding_mode", "zeros", "border", "reflection")
    shape = at_least_rank(call, 0, 3) if call.opset >= 20 else ranked(call, 0, 4, "[N, C, H, W]")
    if shape is None:
        return Value()
    if 0 in shape[2:]:
        raise ShapeError(f"input {described(call, 0)} has nothing to sample")
    grid = ranked(call, 1, len(shape), f"that of {described(call, 0)}")
    expect_shape(call, 1, (shape[0], *grid[1:-1], len(shape) - 2), "a coordinate for each spatial axis")
    return Value((better(shape[0], grid[0]), shape[1], *grid[1:-1]))


@rule("AffineGrid", family="Signal", reads=("size",))
def affine_grid(call: Call) -> Value:
    size = sizes_in(call, 1)
    if size is None:
        return Value()
    if len(size) not in (4, 5):
        raise ShapeError(f"size {shape_text(size)} must be [N, C, H, W] or [N, C, D, H, W]")
    expect_shape(call, 0, (size[0], len(size) - 2, len(size) - 1), "an affine matrix for each of the batch")
    return Value((size[0], *size[2:], len(size) - 2))


def _check_parts(call: Call, parts: Dim) -> None:
    if differ(parts, 1) and differ(parts, 2):
        raise ShapeError(f"the last size of input {described(call, 0)} must be 1 (real) or 2 (complex)")


def _length(call: Call, position: int) -> Dim:
    length = scalar(call, position)
    if dims.at_least(0, length):
        raise InvalidError(f"input {call.input_names[position]!r} must be at least 1, not {length}")
    return length


def _bins(call: Call, length: Dim) -> Dim:
    return dims.add(dims.floor_divide(length, 2), 1) if call.attrs["onesided"] else length


@rule("DFT", family="Signal", reads=("dft_length", "axis"))
def dft(call: Call) -> Value:
    shape = at_least_rank(call, 0, 2)
    axis = scalar(call, 2) if call.input(2) else call.attrs.get("axis", -2)
    if shape is None or not isinstance(axis, int):
        return Value(unknown_sizes(shape))
    _check_parts(call, shape[-1])
    axis = axis_of(axis, len(shape))
    if axis == len(shape) - 1:
        raise InvalidError("the last axis holds the real and imaginary parts, and cannot be transformed")
    gives_real = call.attrs["onesided"] and call.attrs["inverse"]
    length = dims.multiply(dims.subtract(shape[axis], 1), 2) if gives_real else shape[axis]
    if call.input(1):
        length = _length(call, 1)
    elif dims.at_least(0, length):
        raise ShapeError(f"axis {axis} of input {described(call, 0)} is too short to transform")
    if gives_real:
        return Value((*with_size(shape, axis, length)[:-1], 1))
    return Value((*with_size(shape, axis, _bins(call, length))[:-1], 2))


@rule("STFT", family="Signal", reads=("frame_step", "frame_length"))
def stft(call: Call) -> Value:
    shape = operand(call, 0).shape
    # PyTorch leaves the last axis off a real signal, and ONNX Runtime takes that.
    is_bare = shape is not None and len(shape) == 2
    batch, samples, parts = (*shape, 1) if shape and is_bare else ranked(call, 0, 3, "[batch, samples, 1 or 2]")
    _check_parts(call, parts)
    length = ranked(call, 2, 1, "[frame length]")[0] if call.input(2) else samples
    if call.input(3):
        length = better(_length(call, 3), length if call.input(2) else None)
        expect_shape(call, 2, (length,), "a weight for each sample of a frame")
    room = dims.subtract(samples, length)
    if length == 0 or (isinstance(room, int) and room < 0):
        raise ShapeError(f"signal {described(call, 0)} holds no frame of {length} samples")
    return Value((batch, dims.add(dims.floor_divide(room, _length(call, 1)), 1), _bins(call, length), 2))


rule("ImageDecoder", family="Signal")(infer_with_onnx)
