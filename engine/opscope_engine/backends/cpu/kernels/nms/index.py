"""A spatial index over the boxes that NMS has not yet decided: a packed R-tree that shrinks as they go.

Each box is in it once, whatever its size, so its memory is linear. It only ever narrows down which pairs the exact
formula is asked about: it may offer too many, and never too few.
"""

import math
from typing import NamedTuple

import numpy as np

from opscope_engine.backends.cpu.jit import jit
from opscope_engine.backends.cpu.jit.scalars import scalar
from opscope_engine.backends.cpu.kernels.nms.overlap import Box, box_at, meet, put_box, signed_area
from opscope_engine.backends.cpu.kernels.nms.ranking import ordinal
from opscope_engine.ops.nms.rules import PRODUCT, QUOTIENT
from opscope_engine.tensors import Array

FAN = 16
"""Children to a node."""

_INF, _NAN = np.float32("inf"), np.float32("nan")
_EVERYWHERE = (-_INF, -_INF, _INF, _INF)
_EMPTY = (_INF, _INF, -_INF, -_INF)
_ABSENT = (_NAN, _NAN, _NAN, _NAN)
"""Unlike `_EMPTY`, it does not even meet `_EVERYWHERE`."""

_LAST_TIER = 7
_SIZE_SAMPLES = 64


class Index(NamedTuple):
    bounds: Array
    """`[nodes + boxes, 4]`. Node `n` has the `FAN` children from `first_child[n]`; the boxes follow the nodes."""
    first_child: Array
    box_in: Array
    """For each row of `bounds` after the nodes, the box's place in `corners`."""
    row_of: Array
    """For each box, its row of `bounds`."""
    stack: Array
    found: Array
    """Where `search` leaves its answer."""


def build_index(corners: Array, formula: int) -> Index:
    """Sort the boxes by size, then into strips along one axis, then along the other, and group neighbours."""
    count = len(corners)
    strip = FAN * (math.isqrt(count // FAN) + 1)
    keys = np.empty(count, np.int64)
    _key_across(corners, keys)
    keys.sort()
    box_in = keys & 0xFFFF_FFFF
    sample = corners[:: count // _SIZE_SAMPLES + 1]
    with np.errstate(over="ignore"):
        usual = np.sort(np.abs(sample[:, 2:] - sample[:, :2]), axis=0)[len(sample) // 2]
    _key_along(corners, box_in, strip, usual, formula, keys)
    box_in = np.argsort(keys)

    # The rows of each level, the root's first. All but that are padded to whole families.
    levels = [-(-count // FAN) * FAN]
    while levels[0] > FAN:
        levels.insert(0, -(-levels[0] // FAN**2) * FAN)
    starts = np.cumsum([0, 1, *levels])
    index = Index(
        bounds=np.full((starts[-1], 4), _NAN),
        first_child=np.zeros(starts[-2], np.int64),
        box_in=box_in,
        row_of=keys,
        stack=np.empty(FAN * len(starts), np.int64),
        found=np.empty(count, np.int64),
    )
    _fill(corners, formula, starts, index)
    return index


@scalar
def extent(box: Box, formula: int) -> Box:
    """A box suppresses, or is suppressed by, only those whose extent meets its own."""
    if formula == PRODUCT and signed_area(box) < 0:
        return _EVERYWHERE
    return min(box[0], box[2]), min(box[1], box[3]), max(box[0], box[2]), max(box[1], box[3])


@scalar
def _tier(side: np.float32, usual: np.float32) -> int:
    """Boxes far above the usual size are grouped apart, or each would stretch a node of small ones."""
    tier, bound = 0, 3.0 * usual
    while tier < _LAST_TIER and side > bound:
        tier, bound = tier + 1, 4.0 * bound
    return tier


@jit
def _key_across(corners: Array, keys: Array) -> None:
    for box in range(len(corners)):
        keys[box] = (ordinal(corners[box, 0] + corners[box, 2]) << 32) | box


@jit
def _key_along(corners: Array, across: Array, strip: int, usual: Array, formula: int, keys: Array) -> None:
    for place, box in enumerate(across):
        x0, y0, x1, y1 = extent(box_at(corners, box), formula)
        tiers = _tier(x1 - x0, usual[0]) * (_LAST_TIER + 1) + _tier(y1 - y0, usual[1])
        keys[box] = (tiers << 56) + ((place // strip) << 32) + ordinal(y0 + y1)


@jit
def _fill(corners: Array, formula: int, starts: Array, index: Index) -> None:
    for place, box in enumerate(index.box_in):
        index.row_of[box] = starts[-2] + place
        put_box(index.bounds, starts[-2] + place, extent(box_at(corners, box), formula))
    for level in range(len(starts) - 3, -1, -1):
        for family in range((starts[level + 2] - starts[level + 1]) // FAN):
            node, first = starts[level] + family, starts[level + 1] + family * FAN
            index.first_child[node] = first
            _refit(index.bounds, node, first)


@scalar
def _refit(bounds: Array, node: int, first: int) -> None:
    x0, y0, x1, y1 = _EMPTY
    for child in range(first, first + FAN):
        # Written so that a NaN loses.
        x0 = bounds[child, 0] if bounds[child, 0] < x0 else x0
        y0 = bounds[child, 1] if bounds[child, 1] < y0 else y0
        x1 = bounds[child, 2] if bounds[child, 2] > x1 else x1
        y1 = bounds[child, 3] if bounds[child, 3] > y1 else y1
    put_box(bounds, node, (x0, y0, x1, y1) if x0 <= x1 else _ABSENT)


@scalar
def retire(index: Index, box: int) -> None:
    """No later search finds this box."""
    put_box(index.bounds, index.row_of[box], _ABSENT)


@scalar
def _window(box: Box, formula: int, threshold: np.float32) -> Box:
    """What another box must reach to overlap this one by more than the threshold.

    It must cover that share of each side, so the window is inset by it, and may well be inside out. The 1% that is
    left off is far more than float32 can be wrong by, unless the area or the threshold is near underflow.
    """
    x0, y0, x1, y1 = extent(box, formula)
    if formula not in (QUOTIENT, PRODUCT) or not (threshold > 1e-3 and 1e-20 < signed_area(box) < _INF):
        return x0, y0, x1, y1
    across = 0.99 * threshold * (np.float64(x1) - x0)
    along = 0.99 * threshold * (np.float64(y1) - y0)
    # Rounding is monotonic, so a float32 that passes the exact edge also passes the rounded one.
    return np.float32(x0 + across), np.float32(y0 + along), np.float32(x1 - across), np.float32(y1 - along)


@jit
def search(index: Index, box: Box, formula: int, threshold: np.float32) -> int:
    """Put in `index.found` the boxes that `box` may overlap by more than the threshold, and return their number."""
    bounds, first_child, box_in, _, stack, found = index
    window = _window(box, formula, threshold)
    nodes = len(first_child)
    stack[0], depth, count = 0, 1, 0
    while depth:
        depth -= 1
        node = stack[depth]
        first = first_child[node]
        before = depth + count
        for child in range(first, first + FAN):
            if not meet(window, box_at(bounds, child)):
                continue
            if child < nodes:
                stack[depth] = child
                depth += 1
            else:
                found[count] = box_in[child - nodes]
                count += 1
        if depth + count == before:
            # A visit in vain: the node may have grown too large for the boxes that are left in it.
            _refit(bounds, node, first)
    return count
