"""Wires for which Graphviz has given no route, and room for boxes that it has not placed."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count

import numpy as np

from opscope.views.graph.layout_dot import Point, Size
from opscope_engine.tensors import Array

CLEARANCE = 14
TURN = 30
"""The height that a wire takes to swing into its lane."""

_REMEMBERED_WIRES = 4096
"""Each edit draws every wire again, and nearly all are as they were."""

_T = np.linspace(0.05, 0.95, 24)[:, None]
_BEZIER = np.hstack([(1 - _T) ** 3, 3 * _T * (1 - _T) ** 2, 3 * _T**2 * (1 - _T), _T**3])


@lru_cache(maxsize=_REMEMBERED_WIRES)
def curve(start: Point, end: Point) -> Sequence[int]:
    """It leaves downwards, and arrives from above. `editor/wires.ts` draws the same during a drag."""
    (x0, y0), (x1, y1) = start, end
    reach = max((y1 - y0) / 2, min(abs(x1 - x0) / 4, TURN))
    x0, x1 = round(x0), round(x1)
    return x0, round(y0), x0, round(y0 + reach), x1, round(y1 - reach), x1, round(y1)


def bent_to(spline: Sequence[int], start: Point, end: Point) -> Sequence[int]:
    """Graphviz's spline, with its ends moved to the ports."""
    if len(spline) <= 8 and end[1] - start[1] < 2 * TURN:
        return curve(start, end)
    path = list(spline)
    for tip, handle, (x, y) in ((0, 2, start), (-2, -4, end)):
        path[handle] += round(x) - path[tip]
        path[tip], path[tip + 1] = round(x), round(y)
    return path


def route(start: Point, end: Point, boxes: Array) -> Sequence[int]:
    """A plain curve if that crosses no box, or else a way along a free lane. `boxes` is [left, top, right, bottom]."""
    (x0, y0), (x1, y1) = start, end
    plain = curve(start, end)
    if -TURN < y1 - y0 < 2 * TURN:
        return plain
    top, bottom = (y0 + CLEARANCE, y1 - CLEARANCE) if y1 > y0 else (y1, y0)
    between = boxes[(boxes[:, 3] > top) & (boxes[:, 1] < bottom)]
    points = (_BEZIER @ np.reshape(plain, (4, 2)))[:, None]
    if not ((points > between[:, :2] - 3) & (points < between[:, 2:] + 3)).all(axis=2).any():
        return plain
    lanes = np.concatenate([between[:, 0] - CLEARANCE, between[:, 2] + CLEARANCE])
    lane = next(
        x
        for x in lanes[np.argsort(abs(lanes - (x0 + x1) / 2), kind="stable")]
        if not ((between[:, 0] - 3 < x) & (x < between[:, 2] + 3)).any()
    )
    enters, leaves, turn = (y0 + TURN, y1 - TURN, 6) if y1 > y0 else (y0, y1, TURN)
    corners = [(x0, y0), (x0, y0 + 22), (lane, y0 + turn), (lane, enters)]
    corners += [(lane, enters), (lane, leaves), (lane, leaves), (lane, y1 - turn), (x1, y1 - 22), (x1, y1)]
    return [round(value) for corner in corners for value in corner]


def extent(centre: Point, size: Size) -> tuple[float, float, float, float]:
    return centre[0] - size[0] / 2, centre[1] - size[1] / 2, centre[0] + size[0] / 2, centre[1] + size[1] / 2


def free_spot(wish: Point, size: Size, boxes: Array) -> Point:
    """The nearest centre in the same row at which a box touches no other."""
    _, top, _, bottom = extent(wish, size)
    row = boxes[(boxes[:, 3] > top - 4) & (boxes[:, 1] < bottom + 4)]
    reach = size[0] / 2 + CLEARANCE
    x = next(x for x in _outwards(wish[0]) if not ((row[:, 0] < x + reach) & (row[:, 2] > x - reach)).any())
    return x, wish[1]


def _outwards(start: float) -> Iterator[float]:
    for distance in count(0, 22):
        yield start + distance
        yield start - distance
