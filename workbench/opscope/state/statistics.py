"""Figures that sum a tensor up, and numbers as text."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opscope_engine.containers import is_container, tensors_in
from opscope_engine.tensors import Array, DType, dtype_text, shape_text

BINS = 64
# Elements that are widened to float64 at a time: this stays in cache, and a large tensor is never doubled.
CHUNK = 1 << 15
LISTED_VALUES = 8


@dataclass(frozen=True, slots=True)
class Glance:
    """What is cheap enough to note of every tensor in a run. `low` and `high` span its finite values."""

    dtype: DType
    shape: tuple[int, ...]
    low: Any = None
    high: Any = None
    nonfinite: tuple[str, ...] = ()


@dataclass(frozen=True)
class Statistics:
    """Mean, deviation and histogram are those of the finite values. The bins divide `edges` evenly."""

    glance: Glance
    mean: float | None = None
    std: float | None = None
    zeros: int = 0
    nans: int = 0
    infs: int = 0
    histogram: tuple[int, ...] = ()
    edges: tuple[float, float] = (0.0, 0.0)


def is_real(dtype: DType) -> bool:
    """Bools, integers and floats, the narrow types of ml_dtypes included."""
    return dtype.kind in "biuf" or dtype.type.__module__.startswith("ml_dtypes")


def is_whole(dtype: DType) -> bool:
    return dtype.kind in "biu" or dtype.name.startswith(("int", "uint"))


def _glance_at_all(container: Array) -> Glance:
    glances = [glance_at(tensor) for tensor in tensors_in(container)]
    ends = [end for glance in glances for end in (glance.low, glance.high) if end is not None]
    kinds = tuple(kind for kind in ("NaN", "Inf") if any(kind in glance.nonfinite for glance in glances))
    return Glance(container.dtype, container.shape, min(ends, default=None), max(ends, default=None), kinds)


def glance_at(array: Array) -> Glance:
    if is_container(array.dtype):
        return _glance_at_all(array)
    if not array.size or not is_real(array.dtype):
        return Glance(array.dtype, array.shape)
    with np.errstate(invalid="ignore"):
        low, high = array.min(), array.max()
        if math.isfinite(low) and math.isfinite(high):
            return Glance(array.dtype, array.shape, low, high)
        kinds = tuple(kind for kind, test in (("NaN", np.isnan), ("Inf", np.isinf)) if test(array).any())
        finite = array[np.isfinite(array)]
    low, high = (finite.min(), finite.max()) if finite.size else (None, None)
    return Glance(array.dtype, array.shape, low, high, kinds)


def statistics_of(array: Array) -> Statistics:
    glance = glance_at(array)
    nans = int(np.count_nonzero(np.isnan(array))) if "NaN" in glance.nonfinite else 0
    infs = int(np.count_nonzero(np.isinf(array))) if "Inf" in glance.nonfinite else 0
    if glance.low is None:
        return Statistics(glance, nans=nans, infs=infs)

    # Values are scaled by a power of two to about 1, which is exact and keeps squares from overflowing.
    exponent = math.frexp(max(abs(float(glance.low)), abs(float(glance.high))))[1]
    unit = math.ldexp(1.0, min(max(exponent, -1000), 1000))
    edges, bins = _bins(glance)
    start, stop = edges[0] / unit, edges[1] / unit
    counts = np.zeros(bins + 1, np.int64)
    count, zeros, mean, squares = 0, 0, 0.0, 0.0
    for chunk in _finite_chunks(array, all_finite=not glance.nonfinite):
        zeros += int(np.count_nonzero(chunk == 0))
        chunk *= 1 / unit
        positions = (chunk - start) * (bins / (stop - start) if stop > start else 0)
        counts += np.bincount(positions.astype(np.intp), minlength=bins + 1)
        # Chan's update: unlike a sum of squares, it keeps a small deviation about a large mean.
        chunk_mean = float(chunk.mean())
        chunk -= chunk_mean
        share = chunk.size / (count + chunk.size)
        squares += float(np.square(chunk, out=chunk).sum()) + (chunk_mean - mean) ** 2 * count * share
        mean += (chunk_mean - mean) * share
        count += chunk.size
    counts[bins - 1] += counts[bins]
    std = math.sqrt(squares / count)
    return Statistics(glance, mean * unit, std * unit, zeros, nans, infs, tuple(counts[:bins].tolist()), edges)


def _bins(glance: Glance) -> tuple[tuple[float, float], int]:
    """The histogram's span and its number of bins. Each bin of integers holds equally many of them."""
    low, high = float(glance.low), float(glance.high)
    if not is_whole(glance.dtype):
        return (low, high), BINS if high > low else 1
    values = int(glance.high) - int(glance.low) + 1
    width = -(-values // BINS)
    bins = -(-values // width)
    return (low, max(high, low + bins * width) if max(-low, high) < 2**52 else high), bins


def _finite_chunks(array: Array, all_finite: bool) -> Iterator[Array]:
    flat = array.ravel(order="K")
    for start in range(0, flat.size, CHUNK):
        chunk = flat[start : start + CHUNK].astype(np.float64)
        if not all_finite:
            chunk = chunk[np.isfinite(chunk)]
        if chunk.size:
            yield chunk


def elided(text: str, longest: int = 200) -> str:
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text):,} characters)"


def exact_text(value: Any) -> str:
    """The shortest text that reads back as this very value, in its own dtype."""
    if isinstance(value, bytes):
        return repr(bytes(value))
    if isinstance(value, str):
        return repr(str(value))
    if not isinstance(value, np.generic) or is_whole(value.dtype) or not is_real(value.dtype):
        return str(value)
    number = float(value)
    if not math.isfinite(number):
        return _nonfinite_text(number)
    if isinstance(value, np.floating):
        return _tidy(repr(float(np.format_float_scientific(value))))
    candidates = (float(f"{number:.{digits}g}") for digits in range(1, 18))
    return _tidy(repr(next(short for short in candidates if value.dtype.type(short) == value)))


def stated_text(value: float) -> str:
    """Most files hold single precision, whose shortest text is the one that their author wrote."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return exact_text(single if float(single) == value else np.float64(value))


def short_text(value: Any, digits: int = 4) -> str:
    if isinstance(value, np.generic) and is_whole(value.dtype):
        return str(value)
    number = float(value)
    return _tidy(f"{number:.{digits}g}") if math.isfinite(number) else _nonfinite_text(number)


def _tidy(text: str) -> str:
    return text.replace("e-0", "e-").replace("e+0", "e+")


def _nonfinite_text(number: float) -> str:
    return "NaN" if math.isnan(number) else "Inf" if number > 0 else "-Inf"


def describe(array: Array) -> str:
    """A tensor in one line that is the same on every machine.

    Kernels differ in their last bits from one processor to the next, so floats are rounded at the third digit of
    the tensor's largest magnitude, and zeros are not counted.
    """
    head = f"{dtype_text(array.dtype)} {shape_text(array.shape)}"
    if not array.size or is_container(array.dtype):
        return head
    if not is_real(array.dtype):
        listed = [exact_text(value) for value in array.flat[:LISTED_VALUES]]
        return f"{head} = {', '.join(listed)}{', …' if array.size > LISTED_VALUES else ''}"
    statistics = statistics_of(array)
    low, high = statistics.glance.low, statistics.glance.high
    scale = 0.0 if low is None else max(abs(float(low)), abs(float(high)))

    def rounded(value: Any) -> str:
        if isinstance(value, np.generic) and is_whole(value.dtype):
            return str(value)
        decimals = 2 - math.floor(math.log10(scale)) if scale else 0
        return short_text(round(float(value), decimals) + 0.0)

    if array.size <= LISTED_VALUES:
        return f"{head} = {', '.join(rounded(value) for value in array.flat)}"
    figures = {"min": low, "max": high, "mean": statistics.mean, "std": statistics.std}
    parts = [f"{label} {rounded(value)}" for label, value in figures.items() if value is not None]
    parts += [f"{count} {kind}" for kind, count in (("NaN", statistics.nans), ("Inf", statistics.infs)) if count]
    return f"{head} {', '.join(parts)}"
