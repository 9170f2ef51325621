"""ONNX has many names for one way to resize, and a format knows few of them."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.builder import Builder
from opscope_engine.graph import Net
from opscope_engine.runtime import Session
from opscope_engine.tensors import Array

_REPEATING = ("nearest", "asymmetric", "floor")
_CORNERS_AND_CENTRES = {
    ("linear", "asymmetric"): (0, 0),
    ("linear", "align_corners"): (1, 0),
    ("linear", "half_pixel"): (0, 1),
    _REPEATING: (0, 0),
    ("nearest", "align_corners", "round_prefer_ceil"): (1, 0),
    ("nearest", "half_pixel", "round_prefer_ceil"): (0, 1),
    ("nearest", "tf_half_pixel_for_nn", "floor"): (0, 1),
}


def sampling(attrs: Mapping[str, Any], factors: Sequence[float], shrinks_to_one: bool) -> tuple[str, ...]:
    """The mode, the coordinate transformation and, for nearest, the rounding, by their commonest names."""
    mode, mapping = attrs["mode"], attrs.get("coordinate_transformation_mode", "asymmetric")
    if mapping == "pytorch_half_pixel" and not shrinks_to_one:
        mapping = "half_pixel"
    if mode != "nearest":
        return mode, mapping
    rounding = attrs.get("nearest_mode", "floor")
    # Enlarged by whole factors, each pixel's centre lies within the old pixel that it repeats.
    if mapping == "half_pixel" and rounding.startswith("round") and all(factor % 1 == 0 for factor in factors):
        return _REPEATING
    # Doubled, every other pixel lies on a tie, which goes down.
    if (mapping, rounding) == ("asymmetric", "round_prefer_floor") and set(factors) <= {1, 2}:
        return _REPEATING
    return mode, mapping, rounding


def _scales(b: Builder) -> Sequence[float]:
    return b.setting("scales", 2 if b.op == "Resize" and b.call.opset >= 11 else 1, ())


def resize_target(b: Builder) -> tuple[bool, list[Any]]:
    """Whether a picture is resized to sizes rather than by scales, and those for all four axes."""
    by_size = bool(b.input(3)) and b.fixed(3).size > 0
    unchanged = b.shape() if by_size else (1.0,) * 4
    target = list(unchanged)
    for axis, wish in zip(b.attrs.get("axes", range(4)), b.fixed(3).tolist() if by_size else _scales(b), strict=True):
        target[axis] = wish
    keeps_batch = target[0] == unchanged[0] or not isinstance(unchanged[0], int | float)
    b.require(keeps_batch and target[1] == unchanged[1], "resizing of batch or channels")
    return by_size, target


def corners_and_centres(b: Builder) -> tuple[int, int]:
    """TensorFlow's `align_corners` and `half_pixel_centers`, for a runtime that takes its scale from the two sizes."""
    b.expect(antialias=0, keep_aspect_ratio_policy="stretch")
    pairs: list[tuple[Any, Any]] = list(zip(b.shape(), b.shape(b.y), strict=True))
    factors = np.array([1 if old == new else new / old for old, new in pairs])
    scales = _scales(b)
    if scales and not np.allclose(scales, factors[list(b.attrs.get("axes", range(b.rank())))], rtol=1e-6):
        raise FormatError(f"its scales {list(scales)} give no whole sizes, and {b.runtime} goes by the sizes")
    way = sampling(b.attrs, factors.tolist(), shrinks_to_one=any(new == 1 != old for old, new in pairs))
    if way not in _CORNERS_AND_CENTRES:
        raise FormatError(f"{b.runtime} cannot resize with {', '.join(way)}")
    # From the centres, float rounding cannot take a pixel over an edge.
    return (0, 1) if way == _REPEATING and not np.any(factors % 1) else _CORNERS_AND_CENTRES[way]


def _nearest_sources(b: Builder, old: int, new: int, scale: float | None) -> Array:
    """Along one axis, the pixel that each new one takes."""
    # Before opset 11 the rounding is not specified. This is what runtimes do.
    rounding = b.attrs.get("nearest_mode", "floor" if new >= old else "ceil")
    mapping = b.attrs.get("coordinate_transformation_mode", "asymmetric")
    probe, target = Net(), (None, [new]) if scale is None else (np.array([scale], np.float32),)
    pixels = probe.input("pixels", (old,), "float32")
    probe.output(
        probe.add("Resize", pixels, None, *target, coordinate_transformation_mode=mapping, nearest_mode=rounding)
    )
    (sources,) = Session(probe, backend="reference").run({pixels: np.arange(old, dtype=np.float32)}).values()
    return sources.astype(np.int64)


def gathered_if_astray(b: Builder, places: Callable[[int, int, float | None], Array]) -> str | None:
    """A nearest Resize as a Gather for each axis, if the runtime's own op would take other pixels.

    From the old size, the new size and any scale, `places` gives what the runtime rounds down. It works in float32,
    so a place that should be whole may fall just short.
    """
    if b.attrs["mode"] != "nearest":
        return None
    scales = dict(zip((axis % b.rank() for axis in b.attrs.get("axes", range(b.rank()))), _scales(b), strict=False))
    sources, is_astray = {}, False
    for axis, (old, new) in enumerate(zip(b.shape(), b.shape(b.y), strict=True)):
        if old == new is not None and scales.get(axis, 1) == 1:
            continue
        if not (isinstance(old, int) and isinstance(new, int)):
            if scales.get(axis) == 1 or (axis < 2 and not scales):
                continue
            return None
        sources[axis] = _nearest_sources(b, old, new, scales.get(axis))
        is_astray |= not np.array_equal(np.floor(places(old, new, scales.get(axis))).clip(0, old - 1), sources[axis])
    if not is_astray:
        return None
    return b.decomposed(lambda g, x, *_: reduce(lambda y, at: g.add("Gather", y, sources[at], axis=at), sources, x))


def tensorflow_places(corners: int, centres: int) -> Callable[[int, int, float | None], Array]:
    def places(old: int, new: int, scale: float | None) -> Array:
        step = np.float32(max(old - corners, 1)) / np.float32(max(new - corners, 1))
        return ((np.arange(new, dtype=np.float32) + np.float32(centres / 2)) * step).astype(np.float64) + corners / 2

    return places
