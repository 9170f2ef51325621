"""Convolution, pooling and resizing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opscope_engine.formats.mnn.layouts import GROUPED
from opscope_engine.formats.mnn.lowering.emitter import Emitter, rule

_MODES = {
    "asymmetric": "Asymmetric",
    "half_pixel": "HalfPixels",
    "pytorch_half_pixel": "PytorchHalfPixels",
    "align_corners": "AlignCorners",
    "tf_half_pixel_for_nn": "TensorflowHalfPixels",
}
_NEAREST = {"floor": 1, "round_prefer_floor": 4}


def _on_images(b: Emitter, emit: Callable[[str], str]) -> str:
    """A signal is an image of one column."""
    b.require(len(b.shape()) in (3, 4) and b.dtype() == np.float32, "it but on float32 with one or two spatial axes")
    if len(b.shape()) == 4:
        return emit(b.grouped())
    image = b.in_layout(b.add("Unsqueeze", b.plain(), squeezeDims=[3]), GROUPED, 4)
    return b.add("Squeeze", emit(image), squeezeDims=[3])


def _two(values: Sequence[Any] | None, filler: int = 1) -> list[Any]:
    return [*(values or ()), filler, filler][:2]


def _named(stem: str, values: Sequence[Any] | None) -> dict[str, Any]:
    return dict(zip((f"{stem}Y", f"{stem}X"), _two(values), strict=True))


def _pads(b: Emitter, kernel: Sequence[Any]) -> list[int]:
    """Top, left, bottom, right."""
    mode, count = b.attrs.get("auto_pad", "NOTSET"), len(kernel)
    if not mode.startswith("SAME"):
        pads = b.attrs.get("pads", ()) if mode == "NOTSET" else ()
        return _two(pads[:count], 0) + _two(pads[count:], 0)
    totals = []
    for size, length, stride, dilation in zip(
        b.shape()[2:], kernel, _two(b.attrs.get("strides")), _two(b.attrs.get("dilations")), strict=False
    ):
        b.require(isinstance(size, int) or stride == 1, f"{mode} with strides, on sizes that are not fixed")
        beyond = (size - 1) % stride if isinstance(size, int) else 0
        totals.append(max((length - 1) * dilation - beyond, 0))
    small, large = _two([total // 2 for total in totals], 0), _two([total - total // 2 for total in totals], 0)
    return small + large if mode == "SAME_UPPER" else large + small


@rule("Conv", "ConvTranspose")
def convolution(b: Emitter) -> str:
    rows, depth, *kernel = sizes = b.shape(1)
    b.require(all(isinstance(size, int) for size in sizes), "a weight whose shape is not fixed")
    group, is_transposed = b.attrs["group"], b.op == "ConvTranspose"
    channels, filters = (rows, depth * group) if is_transposed else (depth * group, rows)
    op = "Deconvolution" if is_transposed else "Convolution"
    op += "Depthwise" if 1 < group == channels == filters else ""
    attrs = (
        _named("kernel", kernel) | _named("stride", b.attrs.get("strides")) | _named("dilate", b.attrs.get("dilations"))
    )
    if is_transposed:
        is_explicit = not b.attrs["auto_pad"].startswith("SAME") and "output_shape" not in b.attrs
        b.require(is_explicit, "output_shape or automatic padding")
        attrs["outPads"] = _two(b.attrs.get("output_padding"), 0)
    pads = _pads(b, kernel)
    attrs |= {"pads": pads, "group": group, "inputCount": channels, "outputCount": filters} | _named("pad", pads)

    def emit(x: str) -> str:
        b.require(all(map(b.is_constant, range(1, 2 + b.has(2)))) or group == 1, "groups of computed weights")
        if op == "Deconvolution" and group > 1:
            return _deconvolution_by_groups(b, x, attrs)
        weight = b.inputs[1] if b.is_constant(1) else b.plain(1)
        bias = b.inputs[2] if b.has(2) else np.zeros(filters, np.float32)  # type: ignore[arg-type]
        return b.add(op, x, weight if len(kernel) == 2 else b.fixed(1)[..., None], bias, **attrs)

    return _on_images(b, emit)


def _deconvolution_by_groups(b: Emitter, x: str, attrs: dict[str, Any]) -> str:
    """MNN's own op has no groups."""
    count, filters = attrs["group"], attrs["outputCount"]
    weights = b.fixed(1).reshape(count, -1, filters // count, attrs["kernelY"], attrs["kernelX"])
    biases = (b.fixed(2) if b.has(2) else np.zeros(filters, np.float32)).reshape(count, -1)
    single = attrs | {"group": 1, "inputCount": weights.shape[1], "outputCount": filters // count}
    parts = b.add("Slice", x, axis=1, sourceType="TORCH", outputs=count)
    results = [b.add("Deconvolution", *operands, **single) for operands in zip(parts, weights, biases, strict=True)]
    return b.add("Concat", *results, axis=1)


@rule("MaxPool", "AveragePool")
def pool(b: Emitter) -> str:
    kernel, strides = b.attrs["kernel_shape"], _two(b.attrs.get("strides"))
    b.require(set(b.attrs.get("dilations", ())) <= {1}, "dilated pooling")
    pads, ceil = _pads(b, kernel), b.attrs.get("ceil_mode", 0) and b.attrs["auto_pad"] == "NOTSET"
    counts_padding = b.op == "AveragePool" and b.attrs.get("count_include_pad", 0)
    b.require(not (counts_padding and ceil and pads[:2] != pads[2:]), "counting uneven padding with ceil_mode")
    is_uneven = counts_padding and pads[:2] != pads[2:]
    # ONNX drops a last window that begins in the padding, and MNN does not. So rounding up becomes more padding.
    if ceil and all(isinstance(size, int) for size in b.shape()[2:]):
        counts: Any = b.output_shape()
        for axis, size in enumerate(b.shape()[2:]):
            pads[axis + 2] = max((counts[axis + 2] - 1) * strides[axis] + kernel[axis] - size - pads[axis], 0)
        ceil = 0
    may_differ = any(length - end < stride for length, end, stride in zip(kernel, pads[2:], strides, strict=False))
    b.require(not (ceil and may_differ), "this ceil_mode on sizes that are not fixed")

    def emit(x: str) -> str:
        if is_uneven:
            x = b.add("Padding", x, [0, 0, 0, 0, pads[0], pads[2], pads[1], pads[3]])
        return b.add(
            "Pooling",
            x,
            type="MAXPOOL" if b.op == "MaxPool" else "AVEPOOL",
            pads=[0] * 4 if is_uneven else pads,
            ceilModel=int(ceil),
            countType="INCLUDE_PADDING" if counts_padding else "EXCLUDE_PADDING",
            **_named("kernel", kernel) | _named("stride", strides),
        )

    return _on_images(b, emit)


@rule("GlobalMaxPool", "GlobalAveragePool")
def global_pool(b: Emitter) -> str:
    return _on_images(b, lambda x: b.add("Pooling", x, isGlobal=1, type="MAXPOOL" if "Max" in b.op else "AVEPOOL"))


@rule("LRN")
def local_response(b: Emitter) -> str:
    b.require(b.attrs["size"] % 2, "an even size")
    settings = {name: b.attrs[name] for name in ("alpha", "beta", "bias")}
    return _on_images(b, lambda x: b.add("LRN", x, localSize=b.attrs["size"], **settings))


@rule("Resize", "Upsample")
def resize(b: Emitter) -> str:
    attrs, mode = b.attrs, b.attrs.get("coordinate_transformation_mode", "asymmetric")
    b.require(len(b.shape()) == 4 and b.dtype() == np.float32, "it but on float32 images")
    b.require(mode in _MODES and not attrs.get("antialias"), f"antialiasing or the mode {mode}")
    b.require(attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch", "keep_aspect_ratio_policy")
    method = {"nearest": _NEAREST.get(attrs.get("nearest_mode", "floor")), "linear": 2}.get(attrs["mode"])
    b.require(method, "cubic resizing, or rounding upwards to the nearest")
    is_old = b.op == "Upsample" or b.call.opset < 11
    if b.has(3) and not b.is_constant(3) and "axes" not in attrs:
        return b.add("Interp", b.grouped(), b.plain(3), resizeType=method, ctm=_MODES[mode])
    by_size = b.has(3) and b.fixed(3).size > 0
    given = b.setting("scales", 3 if by_size else 1 if is_old else 2)
    wishes = dict(zip((axis % 4 for axis in attrs.get("axes", range(4))), given, strict=True))
    unchanged = b.shape() if by_size else (1.0,) * 4
    target = [wishes.get(axis, unchanged[axis]) for axis in range(4)]
    keeps_batch = target[0] == unchanged[0] or not isinstance(unchanged[0], int | float)
    b.require(keeps_batch and target[1] == unchanged[1], "resizing batch or channels")
    b.require(all(isinstance(wish, int | float) for wish in target[2:]), "one size given and the other not fixed")
    return b.add("Interp", b.grouped(), target[2:] if by_size else target, resizeType=method, ctm=_MODES[mode])


@rule("DepthToSpace", "SpaceToDepth")
def depth_and_space(b: Emitter) -> str:
    return b.add(b.op, b.plain(), blockSize=b.attrs["blocksize"], mode=b.attrs.get("mode"))
