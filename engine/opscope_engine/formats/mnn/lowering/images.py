"""Convolution, pooling and resizing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.builder import ANY
from opscope_engine.formats.lowering.operands import lrn_settings, on_pictures, window_of
from opscope_engine.formats.lowering.resizing import gathered_if_astray, resize_target
from opscope_engine.formats.mnn.lowering.builder import MnnBuilder, rule
from opscope_engine.ops.mnn.resampling import ROUNDING, positions_of
from opscope_engine.ops.rules.operands import numbers
from opscope_engine.ops.windows import Window, overhang

_MODES = {
    "asymmetric": "Asymmetric",
    "half_pixel": "HalfPixels",
    "pytorch_half_pixel": "PytorchHalfPixels",
    "align_corners": "AlignCorners",
    "tf_half_pixel_for_nn": "TensorflowHalfPixels",
}
_NEAREST = {"floor": 1, "round_prefer_floor": 4}


def _named(stem: str, values: Sequence[int]) -> dict[str, int]:
    return {f"{stem}Y": values[0], f"{stem}X": values[1]}


def _pads(b: MnnBuilder, kernel: Sequence[int]) -> tuple[Window, list[int]]:
    """The windows, and their padding as top, left, bottom, right."""
    found = window_of(b, kernel)
    is_known = all(isinstance(size, int) or step == 1 for size, step in zip(b.shape()[2:], found.strides, strict=True))
    b.require(is_known or "SAME" not in b.attrs["auto_pad"], "automatic padding with strides on open sizes")
    return found, [*found.begin, *found.end]


@rule("Conv", "ConvTranspose")
@on_pictures
def convolution(b: MnnBuilder) -> str:
    rows, depth, *kernel = b.sizes(b.inputs[1])
    group, is_transposed = b.attrs["group"], b.op == "ConvTranspose"
    channels, filters = (rows, depth * group) if is_transposed else (depth * group, rows)
    op = "Deconvolution" if is_transposed else "Convolution"
    op += "Depthwise" if 1 < group == channels == filters else ""
    b.require(group == 1 or all(map(b.is_constant, range(1, 3 if b.input(2) else 2))), "groups of computed weights")
    if op == "Deconvolution" and group > 1:
        return b.decomposed(decompositions.by_groups)
    found, pads = _pads(b, kernel)
    attrs: dict[str, Any] = {"pads": pads, "group": group, "inputCount": channels, "outputCount": filters}
    attrs |= _named("kernel", kernel) | _named("stride", found.strides) | _named("dilate", found.dilations)
    if is_transposed:
        is_explicit = "SAME" not in b.attrs["auto_pad"] and "output_shape" not in b.attrs
        b.require(is_explicit, "output_shape or automatic padding")
        attrs["outPads"] = b.attrs.get("output_padding") or (0, 0)
    bias = b.input(2) or np.zeros(filters, np.float32)
    return b.add(op, b.grouped(), b.inputs[1] if b.is_constant(1) else b.plain(1), bias, **attrs, **_named("pad", pads))


@rule("MaxPool", "AveragePool")
@on_pictures
def pool(b: MnnBuilder) -> str:
    found, pads = _pads(b, kernel := b.attrs["kernel_shape"])
    b.require(max(found.dilations) == 1, "dilated pooling")
    ceil = b.attrs.get("ceil_mode", 0) and "SAME" not in b.attrs["auto_pad"]
    counts_padding = b.op == "AveragePool" and b.attrs.get("count_include_pad", 0)
    is_uneven = counts_padding and found.begin != found.end
    b.require(not (is_uneven and ceil), "counting of uneven padding with ceil_mode")
    # ONNX drops a last window that begins in the padding, and MNN does not. So rounding up becomes more padding.
    if ceil and (sizes := numbers(b.shape()[2:])):
        pads[2:], ceil = np.maximum(overhang(found, sizes), 0).tolist(), 0
    may_differ = np.any(np.subtract(kernel, pads[2:]) < found.strides)
    b.require(not (ceil and may_differ), "such ceil_mode on sizes that are not fixed")
    return b.add(
        "Pooling",
        b.add("Padding", b.grouped(), [0, 0, 0, 0, *pads[::2], *pads[1::2]]) if is_uneven else b.grouped(),
        type="MAXPOOL" if b.op == "MaxPool" else "AVEPOOL",
        pads=[0] * 4 if is_uneven else pads,
        ceilModel=int(ceil),
        countType="INCLUDE_PADDING" if counts_padding else "EXCLUDE_PADDING",
        **_named("kernel", kernel) | _named("stride", found.strides),
    )


@rule("GlobalMaxPool", "GlobalAveragePool")
@on_pictures
def global_pool(b: MnnBuilder) -> str:
    return b.add("Pooling", b.grouped(), isGlobal=1, type="MAXPOOL" if "Max" in b.op else "AVEPOOL")


@rule("LRN")
@on_pictures
def local_response(b: MnnBuilder) -> str:
    size, alpha, beta, bias = lrn_settings(b)
    return b.add("LRN", b.grouped(), localSize=size, alpha=alpha, beta=beta, bias=bias)


@rule("Resize", "Upsample")
def resize(b: MnnBuilder) -> str:
    attrs, mode = b.attrs, b.attrs.get("coordinate_transformation_mode", "asymmetric")
    b.expect(antialias=0, keep_aspect_ratio_policy="stretch")
    b.require_rank(4)
    b.require(mode in _MODES, f"resizing in the mode {mode}")
    method = {"nearest": _NEAREST.get(attrs.get("nearest_mode", "floor")), "linear": 2}.get(attrs["mode"])
    b.require(method, "cubic resizing, or rounding upwards to the nearest")
    if b.input(3) and not b.is_constant(3) and "axes" not in attrs:
        return b.add("Interp", b.grouped(), b.plain(3), resizeType=method, ctm=_MODES[mode])
    by_size, target = resize_target(b)
    b.require(all(isinstance(wish, int | float) for wish in target[2:]), "resizing of one size while the other is open")
    rounding = ROUNDING * (method == _NEAREST["round_prefer_floor"])
    if gathered := gathered_if_astray(
        b, lambda old, new, scale: positions_of(_MODES[mode], old, new, scale) + rounding
    ):
        return gathered
    return b.add("Interp", b.grouped(), target[2:] if by_size else target, resizeType=method, ctm=_MODES[mode])


@rule("DepthToSpace", "SpaceToDepth", dtypes=ANY)
def depth_and_space(b: MnnBuilder) -> str:
    return b.add(b.op, b.plain(), blockSize=b.attrs["blocksize"], mode=b.attrs.get("mode"))
