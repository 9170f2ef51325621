"""Scales that nobody states, estimated by least squares from the same tensor in real numbers."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opscope_engine.analysis.compare.values import Values, converted, described, sample
from opscope_engine.tensors import Array, Quantization

_FEWEST_VALUES = 8
"""For each scale. Fewer would fit anything."""


def fitted(theirs: Values, ours: Values) -> Iterator[Values]:
    """Their tensor on our scale, where one of the two is real and the other is bare 8-bit integers."""
    if _is_bare(theirs) and ours.is_real:
        for quantization in _estimates(theirs, ours):
            yield described(theirs.stored, quantization)
    elif _is_bare(ours) and theirs.is_real:
        for quantization in _estimates(ours, theirs):
            yield replace(converted(theirs, ours.stored.dtype, quantization), quantization=None)


def _is_bare(values: Values) -> bool:
    return not values.is_real and values.stored.dtype in (np.int8, np.uint8)


def _estimates(codes: Values, real: Values) -> Iterator[Quantization]:
    """One scale and zero point; then a scale for each channel and no zero point, as older int8 models have."""
    x, y = sample(codes), sample(real)
    if x.size < _FEWEST_VALUES or not x.var():
        return
    scale = float(np.mean((x - x.mean()) * y) / x.var())
    if not 1e-30 < scale < 1e30 or abs(zero := x.mean() - y.mean() / scale) > 2**15:
        return
    yield Quantization(scale, round(zero))
    if len(codes.shape) == 4 and codes.stored.size >= _FEWEST_VALUES * codes.shape[1]:
        yield Quantization(_channel_scales(codes.real(), real.real(), scale).tolist(), 0, 1)


def _channel_scales(codes: Array, real: Array, otherwise: float) -> Array:
    # A clipped value says nothing of the scale.
    codes = np.where(np.abs(codes) < 127, codes, 0)
    with np.errstate(all="ignore"):
        scales = (codes * real).sum((0, 2, 3)) / (codes * codes).sum((0, 2, 3))
    return np.where(np.isfinite(scales) & (scales > 0), scales, otherwise)
