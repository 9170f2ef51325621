"""Soft-NMS of one class (Bodla et al., 2017): a kept box lowers its neighbours' scores instead of removing them."""

import math

import numpy as np

from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.nms.greedy import NOBODY, Sweep
from opscope_engine.backends.cpu.kernels.nms.index import Index, build_index, retire, search
from opscope_engine.backends.cpu.kernels.nms.overlap import ONE, ZERO, Box, box_at, iou, suppresses
from opscope_engine.tensors import Array

LINEAR = 0.0
"""In place of a Gaussian's `sigma`."""


def soft_sweep(
    corners: Array,
    scores: Array,
    formula: int,
    threshold: float,
    sigma: float,
    lowest: np.float32,
    limit: int,
    cuts: bool = False,
) -> Sweep:
    """Keep the best box, lower the others' `scores` in place, and drop those that fall below `lowest`; repeat.

    Scores are not negative, and the earlier box wins a tie. A box's suppressor is the one that lowered it last.
    With `cuts`, a box that overlaps by more than `threshold` is dropped whatever its score.
    """
    suppressors = np.full(len(corners), NOBODY)
    kept = np.empty(min(limit, len(corners)), np.int64)
    if not len(kept):
        return Sweep(kept, suppressors)
    index = build_index(corners, formula)
    reach = np.float32(threshold if sigma == LINEAR else 0)
    cut = np.float32(threshold if cuts else np.inf)
    size = _soften(corners, scores, index, formula, reach, cut, float(sigma), lowest, kept, suppressors)
    return Sweep(kept[:size], suppressors)


@scalar
def _weight(kept: Box, other: Box, formula: int, threshold: np.float32, sigma: float) -> np.float32:
    """`1 − IoU` where hard NMS would remove the box, or `exp(−IoU² / sigma)` at any overlap."""
    overlap = iou(kept, other, formula)
    if not overlap > ZERO:
        return ONE
    overlap = min(overlap, ONE)
    if sigma == LINEAR:
        return ONE - overlap if suppresses(kept, other, formula, threshold) else ONE
    return np.float32(math.exp(-(np.float64(overlap) ** 2) / sigma))


@scalar
def _sink(heap: Array, size: int, keys: Array, place: int) -> None:
    """Restore a heap of boxes that has the highest key on top, and of equal keys the earliest box."""
    box = heap[place]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _precedes(keys, heap[child + 1], heap[child]):
            child += 1
        if _precedes(keys, box, heap[child]):
            break
        heap[place], place = heap[child], child
    heap[place] = box


@scalar
def _precedes(keys: Array, a: int, b: int) -> bool:
    return bool(keys[a] > keys[b] or (keys[a] == keys[b] and a < b))


@jit
def _soften(
    corners: Array,
    scores: Array,
    index: Index,
    formula: int,
    threshold: np.float32,
    cut: np.float32,
    sigma: float,
    lowest: np.float32,
    kept: Array,
    suppressors: Array,
) -> int:
    # Scores only fall, so a box's key in the heap need not be brought up to date until it comes to the top.
    keys, heap = scores.copy(), np.arange(len(scores))
    waiting, size = len(heap), 0
    for place in range(waiting // 2, -1, -1):
        _sink(heap, waiting, keys, place)
    while waiting and size < len(kept):
        best = heap[0]
        dropped = suppressors[best] != NOBODY
        stale = keys[best] != scores[best]
        if stale and not dropped:
            keys[best] = scores[best]
        else:
            waiting -= 1
            heap[0] = heap[waiting]
        _sink(heap, waiting, keys, 0)
        if stale or dropped:
            continue
        kept[size] = best
        size += 1
        retire(index, best)
        box = box_at(corners, best)
        for place in range(search(index, box, formula, threshold)):
            other = index.found[place]
            weight = _weight(box, box_at(corners, other), formula, threshold, sigma)
            # An infinite score times zero would be NaN.
            scores[other] = scores[other] * weight if weight > ZERO else ZERO
            if scores[other] < lowest or (cut <= ONE and suppresses(box, box_at(corners, other), formula, cut)):
                suppressors[other] = best
                retire(index, other)
    return size
