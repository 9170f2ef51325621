"""Whether the other side was fed otherwise: with another scale, offset, channel order or layout."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from opscope_engine.analysis.compare.runner import Watch
from opscope_engine.analysis.compare.values import Values, converted, distance, rms, sample
from opscope_engine.analysis.compare.verdict.cases import Case
from opscope_engine.analysis.compare.verdict.limits import excess, is_within
from opscope_engine.tensors import Array

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_FROM_PIXELS = [(1.0, 0.0), (1 / 255, 0.0), (1 / 127.5, -1.0), (1 / 255 / _DEVIATION, -_MEAN / _DEVIATION)]
"""The usual ranges of a picture, each as a factor and an offset on 0 to 255. The last is ImageNet's."""

_STEPS = 8
_VALUES_PER_UNKNOWN = 16


@dataclass(frozen=True, eq=False)
class OtherFeed:
    cause: str
    array: Array
    """As our input stores it."""


def other_feed(case: Case, name: str, watch: Watch) -> OtherFeed | None:
    """A change to one input of a failing stretch that takes nearly all of its error away."""
    fed = case.ours.runner.wiring.values(name, case.ours.inputs[name])
    if (
        case.result.shape != case.theirs.shape
        or not (fed.is_real or fed.stored.dtype == np.uint8)
        or fed.stored.size < 2
    ):
        return None
    search = _Search(case, name, fed, watch)
    # Each try is a run, so the range and the order are chosen one after the other.
    factor, offset = min(search.usual_changes(), key=lambda change: rms(search.residual(fed.real(), *change)))
    changes = [(factor, offset), *search.usual_changes()[:1]]
    tried = [(*order, *change) for order in _orders(fed.real()) for change in changes]
    cause, numbers, factor, offset = min(tried, key=lambda each: rms(search.residual(*each[1:])))
    for size in dict.fromkeys((1, search.channels)):
        # A few outputs can be fitted by anything.
        has_room = np.count_nonzero(np.abs(search.target) > rms(search.target) / 10) >= 2 * size * _VALUES_PER_UNKNOWN
        if has_room and fed.is_real and not search.explains(numbers, factor, offset):
            factor, offset = search.fitted(numbers, factor, offset, size)
    causes = [*filter(None, (cause, _change_text(factor, offset)))]
    if not causes or not search.explains(numbers, factor, offset):
        return None
    return OtherFeed(f"it was fed {name!r} {' and '.join(causes)}", search.stored(numbers, factor, offset))


class _Search:
    def __init__(self, case: Case, name: str, fed: Values, watch: Watch) -> None:
        self._case, self._name, self._fed, self._watch = case, name, fed, watch
        self._axis = next(iter(_colour_axes(fed.stored)), None)
        self.channels = 1 if self._axis is None else fed.shape[self._axis]
        self.target = sample(case.theirs)

    def usual_changes(self) -> list[tuple[Array, Array]]:
        ranges = _FROM_PIXELS[: 4 if self.channels == 3 else 3] if self._fed.is_real else []
        changes = [(b / a, d - c * b / a) for (a, c), (b, d) in product(ranges, ranges) if a is not b]
        return [(np.atleast_1d(factor), np.atleast_1d(offset)) for factor, offset in ((1.0, 0.0), *changes)]

    def stored(self, numbers: Array, factor: Array, offset: Array) -> Array:
        shape = [-1 if axis == self._axis else 1 for axis in range(numbers.ndim)]
        changed = Values(numbers * factor.reshape(shape) + offset.reshape(shape))
        return converted(changed, self._fed.stored.dtype, self._fed.quantization).stored

    def residual(self, numbers: Array, factor: Array, offset: Array) -> Array:
        result = self._result(numbers, factor, offset)
        return self.target * 0 + 1e30 if result is None else sample(result) - self.target

    def explains(self, numbers: Array, factor: Array, offset: Array) -> bool:
        case, result = self._case, self._result(numbers, factor, offset)
        if result is None or distance(result, case.theirs) > distance(case.result, case.theirs) / 10:
            return False
        return case.rule.precision != "float32" or is_within(excess(result, case.theirs, case.rule), case.rule)

    def fitted(self, numbers: Array, factor: Array, offset: Array, size: int) -> tuple[Array, Array]:
        """By Gauss and Newton, with `size` factors and offsets."""
        best = np.concatenate([np.resize(factor, size), np.resize(offset, size)])
        residual = self.residual(numbers, *np.split(best, 2))
        for _ in range(_STEPS):
            gain = rms(best[:size]) or 1.0
            nudges = np.diag(np.repeat([gain, gain * (rms(numbers) or 1.0)], size) / 100)
            slopes = [self.residual(numbers, *np.split(best + nudge, 2)) - residual for nudge in nudges]
            moved = best - np.linalg.lstsq(np.transpose(slopes), residual)[0] @ nudges
            remaining = self.residual(numbers, *np.split(moved, 2))
            if not rms(remaining) < 0.9 * rms(residual):
                break
            best, residual = moved, remaining
        return best[:size], best[size:]

    def _result(self, numbers: Array, factor: Array, offset: Array) -> Values | None:
        result = self._case.ours.run({self._name: self.stored(numbers, factor, offset)}, self._watch)
        return result if result is not None and result.shape == self._case.theirs.shape else None


def _orders(numbers: Array) -> Iterator[tuple[str, Array]]:
    yield "", numbers
    for axis in _colour_axes(numbers):
        yield "with swapped colour channels (RGB and BGR)", numbers.take([2, 1, 0, 3][: numbers.shape[axis]], axis)
    for source, target in ((1, 3), (3, 1)) if numbers.ndim == 4 else ():
        yield "in a transposed layout (NCHW and NHWC)", np.moveaxis(numbers, source, target).reshape(numbers.shape)


def _colour_axes(array: Array) -> list[int]:
    """Channels come first or last, after the batch."""
    axes = (array.ndim - 3, array.ndim - 1) if array.ndim >= 3 else ()
    return [axis for axis in axes if array.shape[axis] in (3, 4)]


def _change_text(factor: Array, offset: Array) -> str:
    def numbers(array: Array) -> str:
        texts = [f"{value:.4g}" for value in array]
        return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"

    parts = [f"scaled by {numbers(factor)}"] if np.abs(factor - 1).max() > 1e-5 else []
    parts += [f"offset by {numbers(offset)}"] if np.abs(offset).max() > 1e-5 * np.abs(factor).max() else []
    return " and then ".join(parts)
