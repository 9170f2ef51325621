"""For one axis of a Resize: where each output lies in the input, and which inputs it takes with what weights."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.tensors import Array, DType


@dataclass(frozen=True)
class Stretch:
    size: int
    new_size: int
    scale: float | None
    """`None` where it is exactly `new_size / size`."""
    roi: tuple[float, float]
    precision: DType
    """Of positions. A scale such as 0.6 is stored inexactly; in float32 a quotient rounds back to what was meant."""

    @property
    def factor(self) -> float:
        return self.new_size / self.size if self.scale is None else self.scale

    def unscale(self, positions: Array) -> Array:
        """A position that is whole or a tie by intent must come out so, since `nearest` rounds it."""
        if self.scale is None:
            return positions * self.size / self.new_size
        return (positions / self.scale).astype(self.precision).astype(np.float64)


def coordinates(stretch: Stretch, mode: str) -> Array:
    """The position in the input of each output."""
    outputs = np.arange(stretch.new_size, dtype=np.float64)
    last, new_last = stretch.size - 1, stretch.new_size - 1
    match mode:
        case "asymmetric":
            return stretch.unscale(outputs)
        case "align_corners":
            return outputs * last / max(new_last, 1)
        case "tf_half_pixel_for_nn":
            return stretch.unscale(outputs + 0.5)
        case "tf_crop_and_resize":
            begin, end = stretch.roi
            along = outputs * last / new_last if new_last else np.full(1, last / 2)
            return (begin * last + along * (end - begin)).astype(np.float32).astype(np.float64)
        case "pytorch_half_pixel" if not new_last:
            return outputs
        case "half_pixel_symmetric":
            margin = (stretch.size - stretch.unscale(np.array(stretch.new_size))) / 2
            return margin + stretch.unscale(outputs + 0.5) - 0.5
        case _:
            return stretch.unscale(outputs + 0.5) - 0.5


def nearest_sources(stretch: Stretch, positions: Array, attrs: Mapping[str, Any]) -> Array:
    # Before opset 11 the rounding is not specified. This is what runtimes do.
    match attrs.get("nearest_mode", "floor" if stretch.factor >= 1 else "ceil"):
        case "floor":
            whole = np.floor(positions)
        case "ceil":
            whole = np.ceil(positions)
        case "round_prefer_ceil":
            whole = np.floor(positions + 0.5)
        case _:
            whole = np.ceil(positions - 0.5)
    return whole.clip(0, stretch.size - 1).astype(np.int64)


def _cubic(distance: Array, a: float) -> Array:
    """Keys' cubic convolution."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def weighted_sources(stretch: Stretch, positions: Array, attrs: Mapping[str, Any]) -> tuple[Array, Array]:
    """Sources and weights, both `[outputs, taps]`, for `linear` or `cubic`. Sources beyond an end repeat it."""
    cubic = attrs["mode"] == "cubic"
    # Antialiasing widens the filter by as much as the axis shrinks.
    squeeze = min(stretch.factor, 1) if attrs.get("antialias") else 1
    reach = math.ceil((2 if cubic else 1) / squeeze)
    sources = np.floor(positions)[:, None] + np.arange(1 - reach, reach + 1)
    distance = abs(sources - positions[:, None]) * squeeze
    weights = _cubic(distance, attrs["cubic_coeff_a"]) if cubic else np.maximum(1 - distance, 0)
    if attrs.get("exclude_outside"):
        weights[(sources < 0) | (sources >= stretch.size)] = 0
    totals = weights.sum(axis=1, keepdims=True)
    return sources.clip(0, stretch.size - 1).astype(np.int64), weights / np.where(totals == 0, 1, totals)
