"""How far a sound op may be from the other side's result, given the arithmetic of both."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opscope_engine.analysis.compare.values import Values, differing, peak, real_range, reals, rms
from opscope_engine.analysis.compare.verdict.metrics import finite_parts, is_identical
from opscope_engine.analysis.compare.wiring import WEIGHTED
from opscope_engine.tensors import Array

TOLERANCES = {"float32": 1e-4, "float16": 5e-3, "bfloat16": 4e-2, "int8": 5e-2}
"""For floats, of an element against the values around it. For int8, of the error's RMS against the tensor's."""

GROSS = 1 / 4
"""An error with this share of the signal's RMS is never put down to rounding."""

SUMMING = WEIGHTED | {"Pooling", "Reduction", "Normalization", "Signal", "Detection", "Other"}
EXACT = frozenset({"Shape", "Movement"})

_ROUNDING = frozenset({"Convolution", "MatMul", "Pooling", "Signal", "Quantization"})
"""The families whose 8-bit results are rounded, whether or not a scale is known."""

_GAP = 16
"""Values that are this many times smaller than all the rest are of another kind, as scores are beside pixels."""

_MEANINGFUL = 0.25
_ENOUGH_VALUES = 16
_PROBABILITY_STEP = 1 / 128


@dataclass(frozen=True)
class Rule:
    precision: str
    """The coarser side's floats, or "int8" if one side quantises and the other does not, or does otherwise."""
    tolerance: float
    families: frozenset[str]
    """Of the ops that are judged together."""
    rounds: bool
    """Whether the result is integers that stand for rounded real numbers."""
    is_hidden: bool = False
    """Whether the other side may round in places that cannot be seen, as behind dumps."""
    slack: float = 0.0
    """An absolute error that is allowed besides."""


class Excess(NamedTuple):
    """An error as a multiple of its limit: at the worst element, and over the whole tensor."""

    worst: float
    bulk: float


class Loss(NamedTuple):
    """The error that rounding and clipping the result do not explain, and its limit: at their peak, and as RMS."""

    error: Excess
    limit: Excess
    gross: float
    """Above 1, the error has the size of the signal, so that nothing excuses it."""
    drowned: Array | None = None
    """Where small values beside large ones are lost, though not to the result's own scale. They are judged apart."""


def is_rounded(result: Values, families: frozenset[str]) -> bool:
    is_bytes = result.stored.dtype in (np.int8, np.uint8)
    return result.quantization is not None or (is_bytes and bool(families & _ROUNDING))


def excess(ours: Values, theirs: Values, rule: Rule) -> Excess:
    if is_identical(ours, theirs):
        return Excess(0.0, 0.0)
    finite = finite_parts(*reals(ours, theirs))
    if finite is None:
        return Excess(math.inf, math.inf)
    a, b = finite
    with np.errstate(all="ignore"):
        if not ours.is_real and not rule.rounds:
            return _of_exact(differing(ours, theirs))
        if rule.precision == "int8" and (loss := quantisation_loss(ours, theirs, rule)):
            least = loss.gross if loss.drowned is None else math.inf
            return Excess(*(max(error / limit, least) for error, limit in zip(loss.error, loss.limit, strict=True)))
        if rule.rounds:
            return _of_rounding(np.abs(a - b) / (ours.step or 1), rule)
        return _of_floats(a, b, 0.0 if ours.resolution else theirs.resolution, rule)


def lost_values(a: Array, b: Array) -> float:
    """The size of a kind of value that has drowned in the rounding of much larger ones beside it, or else 0."""
    return _lost(a, b)[0]


def _lost(a: Array, b: Array) -> tuple[float, Array | None]:
    """With a mask of those values."""
    for fine in (a, b):
        for axis in range(fine.ndim):
            peaks = _slice_peaks(np.abs(fine), axis)
            ordered = np.sort(peaks, None)
            gaps = np.flatnonzero((ordered[:-1] >= _MEANINGFUL) & (ordered[1:] > _GAP * ordered[:-1]))
            if not gaps.size:
                continue
            small = peaks <= ordered[gaps[0]]
            values, errors = fine.compress(small.ravel(), axis), (a - b).compress(small.ravel(), axis)
            # A channel that a ReLU has all but silenced is small too, but mostly zeros.
            if np.count_nonzero(values) > values.size / 2 and rms(errors) > rms(values) / 3:
                return float(ordered[gaps[0]]), np.broadcast_to(small, fine.shape)
    return 0.0, None


def _of_exact(differs: Array) -> Excess:
    count = np.count_nonzero(differs)
    return Excess(2.0 if count else 0.0, math.sqrt(count) / 2)


def _of_rounding(steps: Array, rule: Rule) -> Excess:
    """Runtimes round differently, by one step. A long sum seldom lands on a tie; a mean of four often does."""
    if rule.families <= EXACT:
        return _of_exact(steps > 0.5)
    share = 0.1 if rule.families <= WEIGHTED | EXACT | {"Quantization"} else 0.5
    return Excess(round(peak(steps), 3), np.count_nonzero(steps > 0.5) / (share * steps.size + 3))


def _of_floats(a: Array, b: Array, resolution: float, rule: Rule) -> Excess:
    """Each element is held to the smallest of the rows, columns and channels that it lies in.

    So a score is not judged by the pixel coordinates beside it. A sum may cancel, and gets a share of the peak too.
    """
    size = np.maximum(np.abs(a), np.abs(b))
    largest = peak(size)
    floor = largest * (0.1 if rule.families & SUMMING else 0.01)
    smallest = np.finfo(np.float16 if rule.precision == "float16" else np.float32).smallest_normal
    ratios = np.abs(a - b) / (rule.tolerance * (local_peaks(size) + floor) + resolution + rule.slack + float(smallest))
    return Excess(peak(ratios), rms(np.minimum(ratios, 1)) * math.sqrt(ratios.size) / 2)


def quantisation_loss(ours: Values, theirs: Values, rule: Rule) -> Loss | None:
    """`None` if the shapes differ, or only one side has a NaN or an infinity."""
    finite = finite_parts(*reals(ours, theirs))
    if finite is None:
        return None
    a, b = finite
    step, largest, signal = max(ours.step, theirs.step), max(peak(a), peak(b)), max(rms(a), rms(b))
    tiny = float(np.finfo(np.float32).smallest_normal)
    # A dump that is only said to be quantised has at best 256 levels.
    half = (ours.step + theirs.step or (largest / 127 if rule.is_hidden else 0.0)) / 2
    error = np.abs(a - b)
    gross = rms(np.maximum(error - half, 0)) / (GROSS * signal + step / 2 + tiny)
    if a.size >= _ENOUGH_VALUES and not (largest <= 1 and step <= _PROBABILITY_STEP):
        # A scale that leaves the tensor only a level or two is itself the fault.
        gross = max(gross, rms(error) / (2 * GROSS * signal + tiny))
    _, drowned = _lost(a, b)
    if drowned is not None and (step or rule.is_hidden):
        gross = math.inf
    beyond = np.maximum(np.abs(_clipped(a, theirs) - _clipped(b, ours)) - half, 0)
    share = rule.tolerance if rule.is_hidden and rule.families & WEIGHTED else rule.tolerance / 5
    # Fixed-point kernels round twice, so some values are a step off.
    limit = Excess(4 * share * largest + step + tiny, share * signal + step / 5 + tiny)
    return Loss(Excess(peak(beyond), rms(beyond)), limit, gross, drowned)


def _clipped(numbers: Array, into: Values) -> Array:
    bounds = real_range(into) if into.quantization else into.bounds
    return numbers if bounds is None else np.clip(numbers, *bounds)


def is_within(found: Excess, rule: Rule) -> bool:
    """For plain floats and exact values, `bulk` has no limit of its own: it only tells a few ties from a fault."""
    return found.worst <= 1 and (found.bulk <= 1 or not (rule.rounds or rule.precision == "int8"))


def local_peaks(size: Array) -> Array:
    """For each element, the smallest peak among the rows, columns and channels that it lies in."""
    local = np.full((1,) * size.ndim, peak(size))
    for axis in range(size.ndim):
        local = np.minimum(local, _slice_peaks(size, axis))
    return local


def _slice_peaks(size: Array, axis: int) -> Array:
    return size.max(tuple(other for other in range(size.ndim) if other != axis), keepdims=True, initial=0)
