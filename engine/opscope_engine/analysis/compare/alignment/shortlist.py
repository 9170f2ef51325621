"""The few dumps that are worth measuring against a tensor, since measuring all against all takes quadratic time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from opscope_engine.analysis.compare.alignment.readings import Given, readings
from opscope_engine.analysis.compare.values import Values, sample
from opscope_engine.tensors import Array

_SKETCHED = 128
_LISTED = 8
_MASK, _HUGE = -9e3, 1e100


class Shortlist:
    """Of the dumps that can be read in one shape and dtype, by a few values from each reading."""

    def __init__(self, given: Mapping[str, Given], free: Iterable[str], like: Values, layouts: Collection[str]) -> None:
        found = [
            (name, _sketch(reading.values))
            for name in free
            for reading in readings(given[name], like, layouts, is_dump=True)
            if not reading.is_fitted
        ]
        self._names = [name for name, _ in found]
        self._rows: dict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(self._names):
            self._rows[name].append(row)
        self._is_free = np.ones(len(found), bool)
        sketches = np.reshape([sketch for _, sketch in found], (len(found), _sketch(like).size))
        self._forms = [(form, np.einsum("ij,ij->i", form, form)) for form in _forms(sketches)]

    def take(self, name: str) -> None:
        self._is_free[self._rows.get(name, [])] = False

    def nearest(self, values: Values) -> list[str]:
        """In the dumps' order."""
        rows = np.flatnonzero(self._is_free)
        if rows.size > 2 * _LISTED:
            pairs = zip(self._forms, _forms(_sketch(values)), strict=True)
            distances = [(squares - 2 * (theirs @ ours))[rows] for (theirs, squares), ours in pairs]
            rows = np.unique([rows[np.argsort(each, kind="stable")[:_LISTED]] for each in distances])
        return list(dict.fromkeys(self._names[row] for row in rows))


def _sketch(values: Values) -> Array:
    numbers = sample(values)
    places = np.random.default_rng(0).choice(numbers.size, min(numbers.size, _SKETCHED), replace=False)
    # An attention mask would drown the rest, and is another number on each side.
    return np.where(numbers[places] > _MASK, np.minimum(numbers[places], _HUGE), 0)


def _forms(sketches: Array) -> tuple[Array, Array]:
    """As they are; and without scale and offset, which a dump of integers may not state."""
    centred = sketches - sketches.sum(-1, keepdims=True) / max(sketches.shape[-1], 1)
    lengths = np.linalg.norm(centred, axis=-1, keepdims=True)
    return sketches, centred / np.where(lengths > 0, lengths, 1)
