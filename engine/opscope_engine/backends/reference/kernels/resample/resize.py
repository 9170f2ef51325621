"""Resize and Upsample, one axis at a time."""

import math
from collections.abc import Callable

import numpy as np

from opscope_engine.backends.reference.overrides import Use, along, override
from opscope_engine.ops.rules.signal import aspect_scale
from opscope_engine.tensors import Array

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _sources(use: Use, size: int, count: int, scale: float | None, roi: Array) -> Array:
    """Where each output lies in the input. A scale of `None` is exactly `count / size`."""

    def unscaled(x: Array) -> Array:
        if scale is None:
            return x * size / count
        # Rounding to float32 restores the ties that an inexact scale such as 0.6 was meant to give.
        return (x / scale).astype(np.float32).astype(np.float64) if use.attrs["mode"] == "nearest" else x / scale

    outputs, mode = np.arange(count, dtype=np.float64), use.attrs.get("coordinate_transformation_mode", "asymmetric")
    if mode == "asymmetric":
        return unscaled(outputs)
    if mode == "align_corners" or (mode == "pytorch_half_pixel" and count == 1):
        return outputs * (size - 1) / max(count - 1, 1)
    if mode == "tf_half_pixel_for_nn":
        return unscaled(outputs + 0.5)
    if mode == "tf_crop_and_resize":
        shares = outputs / (count - 1) if count > 1 else np.full(1, 0.5)
        return ((roi[0] + shares * (roi[1] - roi[0])) * (size - 1)).astype(np.float32).astype(np.float64)
    margin = (size - unscaled(np.array(count))) / 2 if mode == "half_pixel_symmetric" else 0
    return margin + unscaled(outputs + 0.5) - 0.5


def cubic_weights(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _interpolated(use: Use, x: Array, axis: int, sources: Array, factor: float) -> Array:
    cubic, squeeze = use.attrs["mode"] == "cubic", min(factor, 1) if use.attrs.get("antialias") else 1
    reach = math.ceil((2 if cubic else 1) / squeeze)
    places = np.floor(sources).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(places - sources) * squeeze
    weights = cubic_weights(distance, use.attrs["cubic_coeff_a"]) if cubic else np.maximum(1 - distance, 0)
    if use.attrs.get("exclude_outside"):
        weights = weights * ((places >= 0) & (places < x.shape[axis]))
    weights = weights / weights.sum(0)
    terms = (x.take(p, axis, mode="clip") * along(w, axis, x.ndim) for p, w in zip(places, weights, strict=True))
    return sum(terms, np.zeros(()))


def _scales(use: Use, sizes: tuple[int, ...], scales: Array | None, asked: Array | None) -> list[float | None]:
    if asked is None or not asked.size:
        return list(use.attrs["scales"] if scales is None else scales.tolist())
    policy = use.attrs.get("keep_aspect_ratio_policy", "stretch")
    return [None if policy == "stretch" else float(aspect_scale(policy, sizes, tuple(asked.tolist())))] * len(sizes)


@override("Resize", "Upsample")
def resize(use: Use, x: Array, *settings: Array | None) -> Array:
    if 0 in use.shape:
        return np.empty(use.shape, x.dtype)
    modern = use.call.op == "Resize" and use.call.opset >= 11
    roi, scales, asked = (*([] if modern else [None]), *settings, None, None, None)[:3]
    axes = use.attrs.get("axes") or range(x.ndim)
    crops = use.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    regions = roi.astype(np.float64).reshape(2, -1).T if crops and roi is not None else np.tile([0, 1], (len(axes), 1))
    y, outside = x, np.zeros((), bool)
    all_scales = _scales(use, tuple(x.shape[axis] for axis in axes), scales, asked)
    for axis, scale, region in zip(axes, all_scales, regions, strict=True):
        size, count = x.shape[axis], use.shape[axis]
        factor = scale or count / size
        if factor == 1 and region.tolist() == [0, 1]:
            continue
        sources = _sources(use, size, count, scale, region)
        if use.attrs["mode"] == "nearest":
            # Before opset 11 the rounding is not specified, so this is ONNX Runtime's.
            rounding = _ROUNDINGS[use.attrs.get("nearest_mode", "floor" if factor >= 1 else "ceil")]
            y = y.take(rounding(sources).astype(np.int64), axis, mode="clip")
        else:
            y = _interpolated(use, y, axis, sources, factor)
        outside = outside | along((sources < 0) | (sources > size - 1), axis, x.ndim)
    if x.dtype.kind in "iu" and y.dtype.kind == "f":
        y = np.clip(np.rint(y), np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return np.where(outside, np.array(use.attrs["extrapolation_value"]).astype(y.dtype), y) if crops else y
