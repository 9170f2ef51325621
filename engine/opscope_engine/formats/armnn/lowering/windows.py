"""Convolutions, pools and resizing, all in NCHW."""

from typing import Any

import numpy as np

from opscope_engine.formats.armnn.lowering.builder import ArmnnBuilder, rule
from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.operands import on_pictures, window_of
from opscope_engine.formats.lowering.resizing import corners_and_centres, gathered_if_astray, tensorflow_places
from opscope_engine.ops.windows import Window, overhang


def _placement(found: Window) -> dict[str, Any]:
    names = ("strideY", "strideX", "padTop", "padLeft", "padBottom", "padRight")
    return {"dataLayout": "NCHW", **dict(zip(names, (*found.strides, *found.begin, *found.end), strict=True))}


@rule("Conv")
@on_pictures
def conv(b: ArmnnBuilder) -> str:
    found = window_of(b, b.sizes(b.inputs[1], 2))
    attrs = _placement(found) | dict(zip(("dilationY", "dilationX"), found.dilations, strict=True))
    if b.attrs["group"] == 1:
        return b.add("Convolution2d", *b.inputs, **attrs)
    if b.attrs["group"] != b.sizes()[1]:
        return b.decomposed(decompositions.by_groups)
    weights = b.constant(b.fixed(1).transpose(1, 2, 3, 0), "weights")
    return b.add("DepthwiseConvolution2d", b.x, weights, b.input(2), **attrs)


@rule("ConvTranspose")
@on_pictures
def conv_transpose(b: ArmnnBuilder) -> str:
    """The layer has no dilation and no output padding, so the kernel gets zeros between and after its taps."""
    b.expect(group=1)
    taps = b.fixed(1).transpose(1, 0, 2, 3)
    found = window_of(b, taps.shape[2:])
    attrs, (rows, columns) = _placement(found), found.dilations
    span = np.subtract(found.kernel, 1) * found.dilations + 1
    spare = np.array(overhang(found, b.sizes(b.x, 2), transposed=True))
    kernel = np.zeros((*taps.shape[:2], *(span + np.maximum(-spare, 0))), taps.dtype)
    kernel[:, :, : span[0] : rows, : span[1] : columns] = taps
    attrs["padBottom"], attrs["padRight"] = np.maximum(spare, 0)
    return b.add("TransposeConvolution2d", b.x, b.constant(kernel, "weights"), b.input(2), **attrs)


@rule("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
@on_pictures
def pool(b: ArmnnBuilder) -> str:
    found = window_of(b, b.attrs.get("kernel_shape", b.sizes(b.x, 2)))
    b.require(max(found.dilations) == 1, "dilation in its pools")
    return b.add(
        "Pooling2d",
        b.x,
        poolType="Max" if "Max" in b.op else "Average",
        poolHeight=found.kernel[0],
        poolWidth=found.kernel[1],
        outputShapeRounding="Ceiling" if b.attrs.get("ceil_mode") else "Floor",
        paddingMethod="IgnoreValue" if b.attrs.get("count_include_pad") else "Exclude",
        **_placement(found),
    )


@rule("Resize", "Upsample")
def resize(b: ArmnnBuilder) -> str:
    sizes, target = b.sizes(), b.result_shape
    is_first = len(sizes) in (3, 4) and sizes[:2] == target[:2]
    b.require(is_first or (len(sizes) == 4 and sizes[::3] == target[::3]), "resizing but of the height and the width")
    attrs: dict[str, Any] = dict(zip(("alignCorners", "halfPixelCenters"), corners_and_centres(b), strict=True))
    if gathered := gathered_if_astray(b, tensorflow_places(*attrs.values())):
        return gathered
    attrs["method"] = "Bilinear" if b.attrs["mode"] == "linear" else "NearestNeighbor"
    old, new = (shape if len(shape) == 4 else (*shape[:2], 1, shape[2]) for shape in (sizes, target))
    attrs["targetHeight"], attrs["targetWidth"] = new[2:] if is_first else new[1:3]
    y = b.add("Resize", b.reshaped(b.x, sizes, old), dataLayout="NCHW" if is_first else "NHWC", **attrs)
    return b.reshaped(y, new, target)
