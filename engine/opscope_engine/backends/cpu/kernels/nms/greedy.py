"""Greedy NMS of one class: the plain loop while few boxes are kept, and then a spatial index, with the same result."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.nms.index import Index, build_index, extent, retire, search
from opscope_engine.backends.cpu.kernels.nms.overlap import NAN, Box, box_at, meet, suppresses
from opscope_engine.ops.nms.rules import QUOTIENT
from opscope_engine.tensors import Array

PLAIN_KEPT = 192
"""With this many boxes kept, comparing a candidate with them all costs as much as indexing it."""
PLAIN_LEFT = 256
"""Fewer candidates than this do not repay the index's fixed cost."""

NOBODY = -1

_LANES = 32


class Sweep(NamedTuple):
    """Boxes are known by their place in `corners`."""

    kept: Array
    suppressors: Array
    """For each box, the first kept box that removes it, or `NOBODY`. Only complete if the limit was not reached."""


def sweep(corners: Array, formula: int, threshold: float, limit: int, eta: float = 1) -> Sweep:
    """Go through boxes that are best first, and keep up to `limit` that no box kept before suppresses.

    Each kept box multiplies the threshold by `eta`, for as long as it is above 0.5.
    """
    count = len(corners)
    limit = min(limit, count)
    suppressors = np.full(count, NOBODY)
    if formula == QUOTIENT and threshold == 1 and eta == 1:
        # No quotient exceeds 1, and on a heap of equal boxes the index could not spare us one pair.
        return Sweep(np.arange(limit), suppressors)
    kept = np.empty(limit, np.int64)
    enough = limit if limit < 2 * PLAIN_KEPT else PLAIN_KEPT
    decided, size, settled = _sweep_plainly(
        corners, formula, np.float32(threshold), np.float32(eta), enough, count - PLAIN_LEFT, kept, suppressors
    )
    if decided < count and size < limit:
        index = build_index(corners[decided:], formula)
        size = _sweep_indexed(corners, index, formula, np.float32(settled), decided, size, kept, suppressors)
    return Sweep(kept[:size], suppressors)


@scalar
def _lanes_met(extents: Array, start: int, box: Box) -> np.uint32:
    """A bit for each box of the block at `start` that meets `box`. The loop has no branch, so it becomes vectors."""
    met = np.uint32(0)
    for lane in range(_LANES):
        at = np.uint64(start + lane)
        x0, y0 = extents[at], extents[at + np.uint64(_LANES)]
        x1, y1 = extents[at + np.uint64(2 * _LANES)], extents[at + np.uint64(3 * _LANES)]
        met = np.uint32(met | (np.uint32(meet((x0, y0, x1, y1), box)) << np.uint32(lane)))
    return met


@jit
def _sweep_plainly(
    corners: Array,
    formula: int,
    threshold: np.float32,
    eta: np.float32,
    enough: int,
    last_chance: int,
    kept: Array,
    suppressors: Array,
) -> tuple[int, int, np.float32]:
    """Compare each box with all those kept. Returns how many are decided, how many kept, and the threshold by then.

    It leaves off before box `last_chance` if `enough` are kept and the threshold has stopped falling.
    """
    # The kept boxes, as `[block, coordinate, lane]`. A block is set to NaN, which meets nothing, when it is begun.
    extents = np.empty(4 * (len(kept) + _LANES), np.float32)
    size = 0
    for candidate in range(len(corners)):
        falling = eta < 1 and threshold > 0.5
        if size == len(kept) or (size >= enough and candidate < last_chance and not falling):
            return candidate, size, threshold
        box = box_at(corners, candidate)
        reach = extent(box, formula)
        suppressor, first = NOBODY, 0
        while first < size and suppressor == NOBODY:
            met = np.int64(_lanes_met(extents, 4 * first, reach))
            while met and suppressor == NOBODY:
                other = kept[first + trailing_zeros(met)]
                if suppresses(box_at(corners, other), box, formula, threshold):
                    suppressor = other
                met &= met - 1
            first += _LANES
        suppressors[candidate] = suppressor
        if suppressor == NOBODY:
            lane = size % _LANES
            if lane == 0:
                extents[4 * size : 4 * (size + _LANES)] = NAN
            for coordinate in range(4):
                extents[4 * (size - lane) + coordinate * _LANES + lane] = reach[coordinate]
            kept[size] = candidate
            size += 1
            if falling:
                threshold *= eta
    return len(corners), size, threshold


@jit
def _sweep_indexed(
    corners: Array,
    index: Index,
    formula: int,
    threshold: np.float32,
    decided: int,
    size: int,
    kept: Array,
    suppressors: Array,
) -> int:
    """Let each kept box in turn remove its neighbours, beginning with the `size` that are kept already.

    `index` holds the boxes from `decided` on. Returns how many are kept in the end.
    """
    candidate = decided
    for turn in range(len(kept)):
        if turn == size:
            while candidate < len(corners) and suppressors[candidate] != NOBODY:
                candidate += 1
            if candidate == len(corners):
                break
            retire(index, candidate - decided)
            kept[size] = candidate
            size += 1
            candidate += 1
        box = box_at(corners, kept[turn])
        for place in range(search(index, box, formula, threshold)):
            other = index.found[place]
            if suppresses(box, box_at(corners, decided + other), formula, threshold):
                suppressors[decided + other] = kept[turn]
                retire(index, other)
    return size
