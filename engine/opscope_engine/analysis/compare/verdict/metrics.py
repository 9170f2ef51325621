"""How far two tensors are apart. These figures are for the reader: `limits` gives the verdict."""

import math
from dataclasses import dataclass

import numpy as np

from opscope_engine.analysis.compare.values import Values, held_range, peak, reals, rms
from opscope_engine.tensors import Array

_NEGLIGIBLE = 1e-4
"""Below this share of the peak, a value is too small to take an error relative to it."""


@dataclass(frozen=True)
class Difference:
    """Between real values. It is infinite where the shapes differ, or where only one side has a NaN or an infinity."""

    max_abs: float
    max_rel: float
    """The largest error of an element, as a share of the larger of its two values."""
    sqnr: float
    """The other side's power over that of the error, in dB."""
    cosine: float
    steps: float | None
    """`max_abs` in quantisation steps, if a side is quantised."""
    clipped: int
    """How many of one side's values lie outside the range that the other's quantisation can hold."""
    nans: tuple[int, int]
    """Ours and theirs."""


def measure(ours: Values, theirs: Values) -> Difference:
    step = max((side.step for side in (ours, theirs) if side.quantization), default=0.0)
    if is_identical(ours, theirs):
        return Difference(0.0, 0.0, math.inf, 1.0, 0.0 if step else None, 0, (0, 0))
    a, b = reals(ours, theirs)
    finite = finite_parts(a, b)
    is_whole = finite is not None and finite[0] is a
    nans = (0, 0) if is_whole else (int(np.isnan(a).sum()), int(np.isnan(b).sum()))
    if finite is None:
        return Difference(math.inf, math.inf, -math.inf, 0.0, math.inf if step else None, 0, nans)
    a, b = finite
    with np.errstate(all="ignore"):
        error, size = a - b, np.maximum(np.abs(a), np.abs(b))
        largest, noise, our_rms, their_rms = peak(error), rms(error), rms(a), rms(b)
        relative = peak(error / np.maximum(size, _NEGLIGIBLE * size.max())) if largest else 0.0
        sqnr = float(20 * np.log10(np.float64(their_rms) / noise)) if noise else math.inf
        cosine = float(np.mean(a * b) / our_rms / their_rms) if our_rms and their_rms else float(not noise)
    clipped = _clipped(b, ours) + _clipped(a, theirs)
    return Difference(largest, relative, sqnr, cosine, largest / step if step else None, clipped, nans)


def is_identical(a: Values, b: Values) -> bool:
    return a.quantization == b.quantization and np.array_equal(a.stored, b.stored)


def finite_parts(a: Array, b: Array) -> tuple[Array, Array] | None:
    """Both with zeros for the NaNs and infinities that they share. `None` if they differ in those, or in shape."""
    if a.shape != b.shape:
        return None
    finite = np.isfinite(a) & np.isfinite(b)
    if finite.all():
        return a, b
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return None
    return np.where(finite, a, 0), np.where(finite, b, 0)


def _clipped(numbers: Array, into: Values) -> int:
    if into.quantization is None and into.bounds is None:
        return 0
    least, greatest = held_range(into)
    return int(np.count_nonzero((numbers < least - into.step) | (numbers > greatest + into.step)))
