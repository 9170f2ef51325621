"""ONNX has many names for one way to resize, and a format knows few of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.lowering.builder import Builder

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
