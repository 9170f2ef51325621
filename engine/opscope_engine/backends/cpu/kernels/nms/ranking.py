"""Boxes in order of score. Score and index share one integer, so NumPy's vector sort is stable enough."""

import numpy as np

from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.nms.overlap import ZERO
from opscope_engine.backends.cpu.layouts import sealed
from opscope_engine.ops.nms.rules import Rules
from opscope_engine.tensors import Array

_LOW_HALF = 0xFFFF_FFFF


def lowest_passing(score_threshold: float | None, rules: Rules) -> np.float32:
    """The least score that makes a box a candidate. It is NaN if there is none."""
    if score_threshold is None:
        return np.float32("-inf")
    threshold = np.float32(score_threshold)
    if rules.admits_equal_score:
        return threshold
    with np.errstate(over="ignore"):
        return np.float32("nan") if threshold == np.inf else np.nextafter(threshold, np.float32("inf"))


def ranked(scores: Array, lowest: np.float32, rules: Rules) -> Array:
    """The indices of the float32 scores that are at least `lowest`, best first. A NaN is never among them."""
    keys = np.empty(len(scores), np.int64)
    flip = _LOW_HALF if rules.higher_index_first else 0
    keys = keys[: _fill_keys(sealed(scores), lowest, flip, keys)]
    keys.sort()
    keys &= _LOW_HALF
    if flip:
        keys ^= flip
    return keys


@scalar
def ordinal(value: np.float32) -> np.int64:
    """An integer of 32 bits with a sign, which sorts as the float does. Both zeros have the same one."""
    bits = np.int64(np.float32(value + ZERO).view(np.int32))
    return bits ^ ((bits >> 31) & 0x7FFF_FFFF)


@jit
def _fill_keys(scores: Array, lowest: np.float32, flip: int, keys: Array) -> int:
    count = 0
    for index in range(len(scores)):
        if scores[index] >= lowest:
            keys[count] = (~ordinal(scores[index]) << 32) | (index ^ flip)
            count += 1
    return count
