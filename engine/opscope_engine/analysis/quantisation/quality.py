"""How far a net's outputs are from the original's, over some samples."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array, is_floating

Outputs: TypeAlias = Sequence[Mapping[str, Array]]
Metric: TypeAlias = Callable[[Mapping[str, Array], Mapping[str, Array]], float]

_LEAST, _MOST = 1e-15, 1e6
"""Bounds on an error's power as a share of the signal's, so that sums and ratios of errors stay finite."""


def decibels(noise: float) -> float:
    return -10 * math.log10(max(noise, _LEAST))


@dataclass(frozen=True, eq=False)
class Quality:
    noises: Mapping[str, Array]
    """For each output and sample: the error's energy, over that of the output in an average sample."""
    max_errors: Mapping[str, float]

    @property
    def noise(self) -> float:
        """Each output counts alike, however large its values."""
        return max(float(np.mean([each.mean() for each in self.noises.values()])), _LEAST)

    @property
    def sqnr(self) -> float:
        """Of the worst output."""
        return min(map(self.sqnr_of, self.noises))

    def sqnr_of(self, name: str) -> float:
        return decibels(float(self.noises[name].mean()))


def quality_of(outputs: Outputs, expected: Outputs) -> Quality:
    """Indices and counts have no SQNR, so they are left out unless there is nothing else."""
    names = [name for name, array in expected[0].items() if is_floating(array.dtype)] or list(expected[0])
    noises, max_errors = {}, {}
    for name in names:
        rights = [each[name].astype(np.float64) for each in expected]
        errors = [_error(each[name], right) for each, right in zip(outputs, rights, strict=True)]
        signal = float(np.mean([np.square(right).sum() for right in rights])) or 1.0
        noises[name] = np.minimum([np.square(error).sum() / signal for error in errors], _MOST)
        max_errors[name] = max(float(np.abs(error).max(initial=0)) for error in errors)
    return Quality(noises, max_errors)


def _error(ours: Array, right: Array) -> Array:
    """A result of another size, as where NMS keeps another number of boxes, counts as lost."""
    if ours.size != right.size:
        return right
    return np.nan_to_num(ours.reshape(right.shape) - right, nan=1e30, posinf=1e30, neginf=-1e30)


def score_of(metric: Metric, outputs: Outputs, expected: Outputs) -> float:
    scores = [metric(ours, right) for ours, right in zip(outputs, expected, strict=True)]
    for score in scores:
        if not isinstance(score, Real | np.bool_) or not math.isfinite(score):
            raise InvalidError(f"metric must return a finite number, not {score!r}")
    return float(np.mean(scores))
