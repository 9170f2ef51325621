"""Which two inputs each output of a bilinear resize lies between."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opscope_engine.tensors import Array, DType

ONE = 1 << 10


def neighbours(attrs: Mapping[str, Any], dtype: DType, size: int, count: int) -> tuple[Array, Array]:
    """For `count` outputs along an axis of `size`: the indices `[count, 2]`, and their weights.

    For uint8 the weights are float32, and otherwise int64 that add up to `ONE`.
    """
    span, steps = (size - 1, count - 1) if attrs["align_corners"] and count > 1 else (size, count)
    places: Array
    if dtype == np.uint8:
        shift = np.float32(0.5 if attrs["half_pixel_centers"] else 0)
        places = (np.arange(count, dtype=np.float32) + shift) * (np.float32(span) / np.float32(steps)) - shift
        lower, upper, one = np.floor(places), np.ceil(places), 1
    else:
        step = (ONE * span + steps // 2) // steps
        places = np.arange(count) * step + (step // 2 - ONE // 2 if attrs["half_pixel_centers"] else 0)
        lower, upper, one = places // ONE, -(-places // ONE), ONE
    lower, upper = lower.clip(0, size - 1), upper.clip(0, size - 1)
    past = places - lower * one
    return np.stack([lower, upper], 1).astype(np.int64), np.stack([one - past, past], 1)
