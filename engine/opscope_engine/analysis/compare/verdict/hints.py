"""The usual causes of a difference. Each is named only if undoing it takes nearly all of the error away."""

import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from opscope_engine.analysis.compare.values import Values, held_range, peak, rms
from opscope_engine.analysis.compare.verdict.limits import lost_values
from opscope_engine.analysis.compare.verdict.metrics import Difference
from opscope_engine.tensors import Array, shape_text

_LEFT_OVER = 0.1
_ENOUGH_VALUES = 4


def hints(ours: Values, theirs: Values, difference: Difference, precision: str) -> tuple[str, ...]:
    a, b = ours.real(), theirs.real()
    if a.shape != b.shape:
        shapes = f"the shapes differ: {shape_text(a.shape)} here, {shape_text(b.shape)} there"
        return (shapes, *itertools.islice(_transposed(a, b, lambda x, y: np.allclose(x, y, 1e-2, 1e-4)), 1))
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        counts = [f"{np.isnan(side).sum():,} NaN and {np.isinf(side).sum():,} infinite" for side in (a, b)]
        return (f"{counts[0]} values here, {counts[1]} there",)
    if not ours.is_real and ours.stored.dtype.itemsize > 1:
        return ()
    error = rms(a - b)

    def explains(x: Array, y: Array) -> bool:
        return rms(x - y) <= _LEFT_OVER * min(error, rms(y))

    found = []
    if difference.clipped and peak(_within(a, theirs) - _within(b, ours)) <= peak(a - b) / 2:
        found.append(f"{difference.clipped:,} of {a.size:,} values are clipped: the quantisation's range is too narrow")
    if error < _LEFT_OVER * rms(b) and (lost := lost_values(a, b)):
        found.append(
            f"values of up to {lost:.3g} are lost beside ones of {peak(a):.3g}: they need a scale of their own"
        )
    searches = (
        _activation,
        _swapped,
        _rescaled,
        _transposed,
        _shifted,
        _at_border,
        *([] if precision == "int8" else [_coarse]),
    )
    causes = itertools.chain.from_iterable(search(a, b, explains) for search in searches)
    return (*found, *itertools.islice(causes, 1 if a.size >= _ENOUGH_VALUES else 0))


Explains = Callable[[Array, Array], bool]


def _within(numbers: Array, other: Values) -> Array:
    return np.clip(numbers, *held_range(other))


def _activation(a: Array, b: Array, explains: Explains) -> Iterator[str]:
    sides: Mapping[str, tuple[Array, Array]] = {"there": (a, b), "here": (b, a)}
    for where, (free, bound) in sides.items():
        if bound.min() < bound.max() and explains(np.clip(free, bound.min(), bound.max()), bound):
            low = f"below {bound.min():.3g}" if free.min() < bound.min() else ""
            high = f"above {bound.max():.3g}" if free.max() > bound.max() else ""
            yield f"values {' and '.join(filter(None, (low, high)))} are cut off only {where}: another activation?"


def _colour_axes(array: Array) -> list[int]:
    return [axis for axis, size in enumerate(array.shape) if size in (3, 4) and array.ndim >= 3]


def _colours_swapped(array: Array, axis: int) -> Array:
    return array.take([2, 1, 0, 3][: array.shape[axis]], axis)


def _swapped(a: Array, b: Array, explains: Explains) -> Iterator[str]:
    for axis in _colour_axes(a):
        if explains(_colours_swapped(a, axis), b):
            yield f"swapped colour channels (RGB and BGR), along axis {axis}"


def _rescaled(a: Array, b: Array, explains: Explains) -> Iterator[str]:
    if not a.var() or not b.var():
        return
    factor = np.mean(a * b) / np.mean(a * a)
    if explains(a * factor, b):
        yield f"a constant factor: the other side is {factor:.5g} times ours"
    if explains(a + np.mean(b - a), b):
        yield f"a constant offset: the other side is ours {np.mean(b - a):+.5g}"
    slope = np.mean((a - a.mean()) * b) / a.var()
    offset = b.mean() - slope * a.mean()
    if explains(a * slope + offset, b) and rms(a * slope + offset - b) <= _LEFT_OVER * b.std():
        yield f"a constant factor and offset: the other side is {slope:.5g} times ours {offset:+.5g}"


def _transposed(a: Array, b: Array, explains: Explains) -> Iterator[str]:
    if a.size != b.size or a.ndim > 5:
        return
    axes = [axis for axis, size in enumerate(a.shape) if size > 1]
    for moved in itertools.islice(itertools.permutations(axes), 1, None):
        order = [dict(zip(axes, moved, strict=True)).get(axis, axis) for axis in range(a.ndim)]
        if explains(a.transpose(order).ravel(), b.ravel()):
            yield f"a transposed layout: the other side has our axes in the order {order}"
        elif a.shape == b.shape and explains(a.ravel(), b.transpose(order).ravel()):
            yield f"a transposed layout: we have the other side's axes in the order {order}"


def _shifted(a: Array, b: Array, explains: Explains) -> Iterator[str]:
    axes = [axis for axis, size in enumerate(a.shape) if size > 3]
    neighbours = [(axis,) for axis in axes] + [(axis, axis + 1) for axis in axes if axis + 1 in axes]
    for along in neighbours:
        inside = tuple(slice(1, -1) if axis in along else slice(None) for axis in range(a.ndim))
        if explains(a[inside], b[inside]):
            continue
        for shift in itertools.product((1, -1), repeat=len(along)):
            if explains(np.roll(a, shift, along)[inside], b[inside]):
                moves = " and ".join(f"{by:+} along axis {axis}" for by, axis in zip(shift, along, strict=True))
                yield f"a shift by one pixel: the other side is ours moved {moves}. Is the padding the same?"


def _at_border(a: Array, b: Array, explains: Explains) -> Iterator[str]:
    for along in ((2, 3), (1, 2)) if a.ndim == 4 else ():
        inside = tuple(slice(1, -1) if axis in along else slice(None) for axis in range(4))
        if a[inside].size and explains(a[inside], b[inside]):
            yield "only the border differs. Is the padding the same?"


def _coarse(a: Array, b: Array, explains: Explains) -> Iterator[str]:
    fewer, more = sorted((np.unique(a), np.unique(b)), key=len)
    if 16 < len(fewer) <= min(256, len(more) / 4) and peak(a - b) < 4 * (step := np.diff(fewer).min()):
        yield f"one side's values are {step:.3g} apart. If it is meant to be quantised, give precision='int8'"
