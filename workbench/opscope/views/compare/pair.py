"""Our tensor beside the other side's, and where they differ."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from opscope.state.statistics import glance_at, is_real
from opscope.views.inspector.planes import Cursor, HeatMap, colour_span, first_cursor, heat_map, plane_of
from opscope_engine.analysis.compare import Finding, Report
from opscope_engine.tensors import Array

FEW_VALUES = 24
"""Tensors this small are listed rather than drawn."""

MOST_LISTED = 48

Index = tuple[int, ...]
Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class TensorPair:
    ours: Array | None
    """`None` if it could not be computed."""
    theirs: Array
    difference: Array | None
    """Ours minus theirs, if they are numbers of one shape."""
    worst: Index | None
    """Where they are furthest apart, if they differ."""

    @property
    def is_drawn(self) -> bool:
        sides = [side for side in (self.ours, self.theirs) if side is not None]
        are_numbers = all(is_real(side.dtype) and side.size for side in sides)
        return are_numbers and max(side.size for side in sides) > FEW_VALUES


def narrowed(report: Report, finding: Finding) -> Report:
    """A report in which the tensor's name means this finding, even if a node has that name too."""
    return replace(report, findings=(finding,))


def pair_of(report: Report, finding: Finding, inherited: bool) -> TensorPair:
    """Ours is the whole run's if `inherited`, and else what the node makes of the other side's inputs."""
    tensors = narrowed(report, finding).tensors(finding.tensor)
    ours, theirs = tensors.get("ours" if inherited else "own"), tensors["theirs"]
    if ours is None or ours.shape != theirs.shape or not (is_real(ours.dtype) and is_real(theirs.dtype)):
        return TensorPair(ours, theirs, None, None)
    difference = _subtracted(ours, theirs)
    # NaN counts as the largest.
    worst = np.unravel_index(np.argmax(np.abs(difference)), difference.shape) if difference.any() else None
    return TensorPair(ours, theirs, difference, None if worst is None else tuple(map(int, worst)))


def cursor_at_worst(pair: TensorPair, layout: str | None) -> Cursor:
    cursor = first_cursor(pair.theirs.shape, layout if pair.theirs.ndim == 4 else None)
    return cursor if pair.worst is None else replace(cursor, index=pair.worst)


def heat_maps(pair: TensorPair, cursor: Cursor, side: int) -> list[tuple[HeatMap, Span] | None]:
    """Ours and theirs on one scale, and the difference on the scale of the whole tensor's."""
    ours, theirs = (None if array is None else _plane(array, cursor, pair) for array in (pair.ours, pair.theirs))
    both = np.concatenate([plane.ravel().astype(np.float64) for plane in (ours, theirs) if plane is not None])
    shared = colour_span(glance_at(both))
    maps = [None if plane is None else (heat_map(plane, side, shared), shared) for plane in (ours, theirs)]
    if pair.difference is None:
        return [*maps, None]
    span = colour_span(glance_at(pair.difference))
    return [*maps, (heat_map(plane_of(pair.difference, cursor), side, span), span)]


def listed_indices(pair: TensorPair) -> list[Index]:
    """All of a small pair's. Of a larger one, the first that differ, or else the first."""
    sides = [side for side in (pair.ours, pair.theirs) if side is not None]
    if pair.theirs.size > MOST_LISTED and pair.ours is not None and pair.ours.shape == pair.theirs.shape:
        differing = np.argwhere(pair.ours.astype(object) != pair.theirs.astype(object))[:MOST_LISTED]
        if len(differing):
            return [tuple(map(int, index)) for index in differing]
    return sorted({index for side in sides for index in islice(np.ndindex(side.shape), MOST_LISTED)})[:MOST_LISTED]


def _subtracted(ours: Array, theirs: Array) -> Array:
    """A NaN or an infinity that both sides have is no difference."""
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, a - b)


def _plane(array: Array, cursor: Cursor, pair: TensorPair) -> Array:
    """A tensor of another shape than the other side's shows its nearest channel."""
    if array.shape != pair.theirs.shape:
        own = Cursor(cursor.roles, (0,) * array.ndim) if array.ndim == pair.theirs.ndim else first_cursor(array.shape)
        cursor = own.moved(channels=min(cursor.at("channels"), own.size("channels", array.shape) - 1))
    return plane_of(array, cursor)
