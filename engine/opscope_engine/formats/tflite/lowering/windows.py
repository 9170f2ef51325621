"""Rules for ops on pictures, which ONNX has channels-first and TFLite channels-last."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.operands import int32s, lrn_settings, on_pictures, spatial_sizes, window_of
from opscope_engine.formats.lowering.resizing import corners_and_centres, gathered_if_astray, tensorflow_places
from opscope_engine.formats.tflite.lowering.builder import MOVABLE, TO_LAST, TfliteBuilder, rule
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.ops.windows import Window, overhang, window
from opscope_engine.tensors import Array

_Pads = list[tuple[int, int]]


def _strides(found: Window) -> dict[str, int]:
    return dict(zip(("stride_h", "stride_w"), found.strides, strict=True))


def _placed(b: TfliteBuilder, kernel: Sequence[int]) -> tuple[Window, _Pads | None]:
    """The windows, and the padding that they reach into. That is `None` if it is TFLite's SAME."""
    attrs, is_fixed = b.attrs, numbers(b.shape()[2:]) is not None
    found = window_of(b, kernel)
    is_strided = max(found.strides) > 1
    depends_on_sizes = is_strided and (attrs["auto_pad"] == "SAME_LOWER" or attrs.get("ceil_mode"))
    sizes = b.sizes(b.x, 2) if depends_on_sizes else spatial_sizes(b)
    ends = np.maximum(overhang(found, sizes), 0 if is_fixed else found.end).tolist()
    pads = list(zip(found.begin, ends, strict=True))
    same = window({**attrs, "auto_pad": "SAME_UPPER"}, sizes, kernel)
    is_same = replace(found, end=tuple(ends)) == same and (
        is_fixed or not is_strided or attrs["auto_pad"] == "SAME_UPPER"
    )
    return found, None if is_same else pads


def _padded(b: TfliteBuilder, pads: _Pads | None, value: float = 0) -> str:
    x = b.channels_last(b.x)
    if pads is None or not np.any(pads):
        return x
    amounts = int32s([(0, 0), *pads, (0, 0)])
    return b.add("PADV2", x, amounts, b.scalar(value)) if value else b.add("PAD", x, amounts)


@rule("Conv")
@on_pictures
def _conv(b: TfliteBuilder) -> str:
    outputs, depth, *kernel = b.sizes(b.input(1))
    found, pads = _placed(b, kernel)
    attrs: dict[str, Any] = {"padding": "SAME" if pads is None else "VALID", **_strides(found)}
    attrs["dilation_h_factor"], attrs["dilation_w_factor"] = found.dilations
    x, bias = _padded(b, pads), b.input(2) or np.zeros(outputs, np.float32)
    if depth == 1 and (groups := b.attrs["group"]) > 1:
        weights = b.permuted(b.input(1), (1, 2, 3, 0))
        return b.channels_first(
            b.add("DEPTHWISE_CONV_2D", x, weights, bias, depth_multiplier=outputs // groups, **attrs)
        )
    return b.channels_first(b.add("CONV_2D", x, b.permuted(b.input(1), TO_LAST), bias, **attrs))


@rule("ConvTranspose")
@on_pictures
def _conv_transpose(b: TfliteBuilder) -> str:
    """It is computed whole, and then cropped."""
    b.expect(group=1)
    x, sizes = b.channels_last(b.x), b.sizes(b.x, 2)
    _, outputs, *kernel = b.sizes(b.input(1))
    found = window_of(b, kernel)
    b.require(max(found.dilations) == 1, "transposed convolution with dilations")
    whole = np.add(found.begin, found.output) + np.maximum(overhang(found, sizes, transposed=True), 0)
    if isinstance(batch := b.shape()[0], int):
        shape = b.constant(int32s([batch, *whole, outputs]))
    else:
        first = b.add("SLICE", b.add("SHAPE", x), int32s([0]), int32s([1]))
        shape = b.add("CONCATENATION", first, int32s([*whole, outputs]))
    weights, bias = b.permuted(b.input(1), (1, 2, 3, 0)), filter(None, [b.input(2)])
    y = b.add("TRANSPOSE_CONV", shape, weights, x, *bias, padding="VALID", **_strides(found))
    if tuple(whole) != found.output:
        y = b.add("SLICE", y, int32s([0, *found.begin, 0]), int32s([-1, *found.output, -1]))
    return b.channels_first(y)


@rule("MaxPool", "AveragePool")
@on_pictures
def _pool(b: TfliteBuilder) -> str:
    kernel = b.attrs["kernel_shape"]
    found, pads = _placed(b, kernel)
    b.require(max(found.dilations) == 1, "pool with dilations")
    attrs: dict[str, Any] = {"padding": "SAME" if pads is None else "VALID", **_strides(found)}
    attrs["filter_height"], attrs["filter_width"] = kernel
    if b.op == "MaxPool":
        return b.channels_first(b.add("MAX_POOL_2D", _padded(b, pads, -np.inf), **attrs))
    y = b.add("AVERAGE_POOL_2D", _padded(b, pads), **attrs)
    # SAME leaves all padding out of the count, and zeros that were added are all in it.
    counts_padding = b.attrs.get("count_include_pad", 0)
    has_padding = np.any(pads) if pads else max(kernel) > 1
    if has_padding and (counts_padding if pads is None else not counts_padding or b.attrs.get("ceil_mode")):
        inside, with_padding = (_counts(b, found, padded) for padded in (False, True))
        factors = (inside if pads is None else np.prod(kernel)) / (with_padding if counts_padding else inside)
        y = b.add("MUL", y, b.scalar(factors[..., None]))
    return b.channels_first(y)


def _counts(b: TfliteBuilder, found: Window, with_padding: bool) -> Array:
    """How many places each window covers, as `[rows, columns]`."""
    counts = []
    for axis, size in enumerate(b.sizes(b.x, 2)):
        starts = np.arange(found.output[axis]) * found.strides[axis] - found.begin[axis]
        low, high = (-found.begin[axis], size + found.end[axis]) if with_padding else (0, size)
        counts.append(np.minimum(starts + found.kernel[axis], high) - np.maximum(starts, low))
    return np.outer(*counts)


@rule("Resize", "Upsample")
def _resize(b: TfliteBuilder) -> str:
    before, after = b.shape(), b.shape(b.y)
    is_last = len(before) == 4 and before[1] != after[1]
    kept, resized = ((0, 3), slice(1, 3)) if is_last else ((0, 1), slice(2, 4))
    old, new = numbers(before[resized]), numbers(after[resized])
    if len(before) != 4 or old is None or new is None or any(before[axis] != after[axis] for axis in kept):
        raise FormatError("TFLite resizes only the height and width of a picture, and they must be fixed")
    attrs = dict(zip(("align_corners", "half_pixel_centers"), corners_and_centres(b), strict=True))
    if gathered := gathered_if_astray(b, tensorflow_places(*attrs.values())):
        return gathered
    op = "RESIZE_BILINEAR" if b.attrs["mode"] == "linear" else "RESIZE_NEAREST_NEIGHBOR"
    if is_last:
        return b.add(op, b.x, int32s(new), **attrs)
    return b.channels_first(b.add(op, b.channels_last(b.x), int32s(new), **attrs))


@rule("SpaceToDepth", "DepthToSpace", dtypes=MOVABLE)
def _trade_with_depth(b: TfliteBuilder) -> str:
    x, block = b.channels_last(b.x), b.attrs["blocksize"]
    if b.attrs.get("mode") == "CRD":
        b.expect(mode="CRD" if b.op == "DepthToSpace" else "DCR")
        if not isinstance(channels := b.shape()[1], int):
            raise FormatError("TFLite's form of it needs a fixed number of channels")
        x = b.add("GATHER", x, int32s(np.arange(channels).reshape(-1, block * block).T.reshape(-1)), axis=3)
    op = "SPACE_TO_DEPTH" if b.op == "SpaceToDepth" else "DEPTH_TO_SPACE"
    return b.channels_first(b.add(op, x, block_size=block))


@rule("LRN")
@on_pictures
def _lrn(b: TfliteBuilder) -> str:
    size, alpha, beta, bias = lrn_settings(b)
    settings = {"radius": size // 2, "alpha": alpha / size, "beta": beta, "bias": bias}
    return b.channels_first(b.add("LOCAL_RESPONSE_NORMALIZATION", b.channels_last(b.x), **settings))
