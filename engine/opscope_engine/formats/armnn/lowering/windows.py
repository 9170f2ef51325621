"""Convolutions, pools and resizing, all in NCHW. One-dimensional ones work on pictures of one row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.armnn.lowering.site import Site, rule
from opscope_engine.formats.lowering.resizing import REPEATING, sampling
from opscope_engine.ops.windows import Window, transposed_window, window


def _planar(sizes: Sequence[int], filler: int = 1) -> tuple[int, ...]:
    if len(sizes) > 2:
        raise FormatError("opscope saves windows of one or two dimensions to Arm NN, but not more")
    return (filler, *sizes)[-2:]


def _pictures(sizes: Sequence[int]) -> tuple[int, ...]:
    return (*sizes[:2], *_planar(sizes[2:]))


def _picture_input(site: Site, position: int = 0) -> str:
    name = site.inputs[position]
    return site.reshaped(name, site.shape(name), _pictures(site.shape(name)))


def _result(site: Site, y: str) -> str:
    return site.reshaped(y, _pictures(site.result_shape), site.result_shape)


def _placement(found: Window) -> dict[str, Any]:
    values = (*_planar(found.strides), *_planar(found.begin, 0), *_planar(found.end, 0))
    names = ("strideY", "strideX", "padTop", "padLeft", "padBottom", "padRight")
    return {"dataLayout": "NCHW", **dict(zip(names, values, strict=True))}


@rule("Conv")
def conv(site: Site) -> str:
    sizes, kernel, groups = site.shape(site.x), site.shape(site.inputs[1]), site.attrs["group"]
    found = window(site.attrs, sizes[2:], kernel[2:])
    attrs = _placement(found) | dict(zip(("dilationY", "dilationX"), _planar(found.dilations), strict=True))
    x, bias = _picture_input(site), site.inputs[2] if site.has(2) else None
    if groups == 1:
        return _result(site, site.add("Convolution2d", x, _picture_input(site, 1), bias, **attrs))
    weights = site.fixed(1).reshape(_pictures(kernel))
    if groups == sizes[1]:
        moved = site.constant("weights", weights.transpose(1, 2, 3, 0))
        return _result(site, site.add("DepthwiseConvolution2d", x, moved, bias, **attrs))
    pieces = []
    for group, part in enumerate(np.split(weights, groups)):
        view = site.add("Slice", x, begin=(0, group * kernel[1], 0, 0), size=(sizes[0], kernel[1], *_planar(sizes[2:])))
        biases = site.constant("biases", np.split(site.fixed(2), groups)[group]) if bias else None
        pieces.append(site.add("Convolution2d", view, site.constant("weights", part), biases, **attrs))
    return _result(site, site.add("Concat", *pieces, concatAxis=1))


@rule("ConvTranspose")
def conv_transpose(site: Site) -> str:
    """The layer has no dilation and no output padding, so the kernel gets zeros between and after its taps."""
    if site.attrs["group"] != 1:
        raise FormatError("Arm NN's transposed convolution has no groups")
    sizes, weights = site.shape(site.x), site.fixed(1)
    found = transposed_window(site.attrs, sizes[2:], weights.shape[2:])
    attrs, (rows, columns) = _placement(found), _planar(found.dilations)
    taps = weights.reshape(_pictures(weights.shape)).transpose(1, 0, 2, 3)
    span = (np.array(taps.shape[2:]) - 1) * (rows, columns) + 1
    reach = (np.array(_planar(sizes[2:])) - 1) * _planar(found.strides) + span
    spare = reach - _planar(found.begin, 0) - _planar(found.output)
    kernel = np.zeros((*taps.shape[:2], *(span + np.maximum(-spare, 0))), weights.dtype)
    kernel[:, :, : span[0] : rows, : span[1] : columns] = taps
    attrs["padBottom"], attrs["padRight"] = np.maximum(spare, 0)
    operands = _picture_input(site), site.constant("weights", kernel), site.inputs[2] if site.has(2) else None
    return _result(site, site.add("TransposeConvolution2d", *operands, **attrs))


@rule("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
def pool(site: Site) -> str:
    sizes = site.shape(site.x)[2:]
    found = window(site.attrs, sizes, site.attrs.get("kernel_shape", sizes))
    if max(found.dilations) > 1:
        raise FormatError("Arm NN's pools have no dilation")
    height, width = _planar(found.kernel)
    y = site.add(
        "Pooling2d",
        _picture_input(site),
        poolType="Max" if "Max" in site.op else "Average",
        poolHeight=height,
        poolWidth=width,
        outputShapeRounding="Ceiling" if site.attrs.get("ceil_mode") else "Floor",
        paddingMethod="IgnoreValue" if site.attrs.get("count_include_pad") else "Exclude",
        **_placement(found),
    )
    return _result(site, y)


_RESIZES: dict[tuple[str, ...], dict[str, int]] = {
    ("linear", "asymmetric"): {},
    ("linear", "align_corners"): {"alignCorners": 1},
    ("linear", "half_pixel"): {"halfPixelCenters": 1},
    ("nearest", "asymmetric", "floor"): {},
    ("nearest", "align_corners", "round_prefer_ceil"): {"alignCorners": 1},
    ("nearest", "half_pixel", "round_prefer_ceil"): {"halfPixelCenters": 1},
    ("nearest", "tf_half_pixel_for_nn", "floor"): {"halfPixelCenters": 1},
}


@rule("Resize", "Upsample")
def resize(site: Site) -> str:
    sizes, target, mode = site.shape(site.x), site.result_shape, site.attrs["mode"]
    if len(sizes) < 3 or sizes[:2] != target[:2] or site.attrs.get("antialias"):
        return _resize_channels_last(site)
    height, width = _planar(target[2:])
    settings = _resize_settings(site, sizes, target, mode)
    y = site.add("Resize", _picture_input(site), targetHeight=height, targetWidth=width, dataLayout="NCHW", **settings)
    return _result(site, y)


def _resize_channels_last(site: Site) -> str:
    sizes, target = site.shape(site.x), site.result_shape
    if len(sizes) != 4 or sizes[::3] != target[::3] or site.attrs.get("antialias"):
        raise FormatError("Arm NN resizes only the height and the width, and without antialiasing")
    settings = _resize_settings(site, sizes, target, site.attrs["mode"])
    return site.add("Resize", site.x, targetHeight=target[1], targetWidth=target[2], dataLayout="NHWC", **settings)


def _resize_settings(site: Site, sizes: Sequence[int], target: Sequence[int], mode: str) -> dict[str, Any]:
    ratios = np.divide(target, sizes)
    _check_scales(site, ratios)
    shrinks_to_one = any(new == 1 < old for old, new in zip(sizes, target, strict=True))
    if (way := sampling(site.attrs, ratios.tolist(), shrinks_to_one)) not in _RESIZES:
        raise FormatError(f"Arm NN cannot resize with {', '.join(way)}")
    # From the centres, float rounding cannot take a pixel over an edge.
    settings = {"halfPixelCenters": 1} if way == REPEATING and (ratios % 1 == 0).all() else _RESIZES[way]
    return {"method": "Bilinear" if mode == "linear" else "NearestNeighbor", **settings}


def _check_scales(site: Site, ratios: np.ndarray) -> None:
    """Arm NN takes its scale from the two sizes. ONNX goes by the scale that it is given."""
    if site.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise FormatError("Arm NN has no keep_aspect_ratio_policy")
    scales = site.setting("scales", 2 if site.op == "Resize" and site.opset > 10 else 1)
    if scales and not np.allclose(scales, ratios[list(site.attrs.get("axes", range(len(ratios))))], rtol=1e-6):
        raise FormatError(f"its scales {list(scales)} give no whole sizes, and Arm NN goes by the sizes")
