"""ONNX has many names for one way to resize, and a format knows few of them."""

from collections.abc import Mapping, Sequence
from typing import Any

REPEATING = ("nearest", "asymmetric", "floor")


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
        return REPEATING
    # Doubled, every other pixel lies on a tie, which goes down.
    if (mapping, rounding) == ("asymmetric", "round_prefer_floor") and set(factors) <= {1, 2}:
        return REPEATING
    return mode, mapping, rounding
