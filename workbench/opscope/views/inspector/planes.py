"""Cuts a tensor of any rank into flat planes, one for each channel, and shrinks a plane to fit a screen."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from opscope.state.statistics import Glance, glance_at
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array, shape_text

Role: TypeAlias = Literal["channels", "rows", "columns", "fixed"]

LAYOUTS: dict[str, tuple[Role, ...]] = {
    "NCHW": ("fixed", "channels", "rows", "columns"),
    "NHWC": ("fixed", "rows", "columns", "channels"),
}


@dataclass(frozen=True)
class Cursor:
    """The part that each axis plays, and one element. The plane on show is the one through that element."""

    roles: tuple[Role, ...]
    index: tuple[int, ...]

    def at(self, role: Role) -> int:
        return self.index[self.roles.index(role)] if role in self.roles else 0

    def size(self, role: Role, shape: tuple[int, ...]) -> int:
        return shape[self.roles.index(role)] if role in self.roles else 1

    def moved(self, **positions: int) -> "Cursor":
        """The same roles, at other `channels`, `rows` or `columns`."""
        index = tuple(positions.get(role, old) for role, old in zip(self.roles, self.index, strict=True))
        return replace(self, index=index)


@dataclass(frozen=True)
class HeatMap:
    """A plane as float32 in [-1, 1], with its NaN and Inf. A cell stands for a `block` of elements."""

    cells: Array
    block: tuple[int, int]


def first_cursor(shape: tuple[int, ...], layout: str | None = None) -> Cursor:
    """Follow a known layout if it gives planes worth seeing. Else guess from the last three axes longer than 1."""
    if layout is not None:
        known = Cursor(LAYOUTS[layout], (0,) * len(shape))
        if min(known.size("rows", shape), known.size("columns", shape)) > 1:
            return known
    long_axes = [axis for axis, size in enumerate(shape) if size > 1][-3:]
    parts: tuple[Role, ...] = ("rows", "columns")
    if len(long_axes) == 3:
        first, middle, last = (shape[axis] for axis in long_axes)
        channels_last = middle != last and (first == middle or last <= 4 < first)
        parts = LAYOUTS["NHWC" if channels_last else "NCHW"][1:]
    roles = dict(zip(long_axes, parts, strict=False))
    return Cursor(tuple(roles.get(axis, "fixed") for axis in range(len(shape))), (0,) * len(shape))


def with_role(cursor: Cursor, axis: int, role: Role) -> Cursor:
    """Give an axis a role. The axis that had it takes this one's old role."""
    roles = list(cursor.roles)
    if role != "fixed" and role in roles:
        roles[roles.index(role)] = roles[axis]
    roles[axis] = role
    return replace(cursor, roles=tuple(roles))


def parse_index(text: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """An index as NumPy takes it, or one number that counts through the flattened tensor."""
    try:
        numbers = [int(part) for part in re.split(r"[\s,\[\]()]+", text) if part]
    except ValueError:
        raise InvalidError(f"{text!r} is no index. Type whole numbers, with commas between them.") from None
    flat = len(numbers) == 1 and len(shape) != 1
    sizes = (math.prod(shape),) if flat else shape
    if len(numbers) != len(sizes) or not all(-size <= n < size for n, size in zip(numbers, sizes, strict=True)):
        raise InvalidError(f"index {numbers} is outside the shape {shape_text(shape)}.")
    index = tuple(number % size for number, size in zip(numbers, sizes, strict=True))
    return tuple(map(int, np.unravel_index(index[0], shape))) if flat else index


def place_of(array: Array, figure: str) -> tuple[int, ...] | None:
    """The first "NaN" or "Inf", or the first finite "min" or "max"."""
    if figure in ("NaN", "Inf"):
        matches = np.isnan(array) if figure == "NaN" else np.isinf(array)
    else:
        glance = glance_at(array)
        matches = array == (glance.low if figure == "min" else glance.high)
    return tuple(map(int, np.unravel_index(np.argmax(matches), array.shape))) if matches.any() else None


def plane_of(array: Array, cursor: Cursor) -> Array:
    """A view `[rows, columns]`."""
    kept = [role for role in cursor.roles if role in ("rows", "columns")]
    picks = [slice(None) if role in kept else at for role, at in zip(cursor.roles, cursor.index, strict=True)]
    plane = array[(*picks, ...)]
    if kept == ["columns", "rows"]:
        return plane.T
    return plane.reshape(cursor.size("rows", array.shape), cursor.size("columns", array.shape))


def colour_span(glance: Glance) -> tuple[float, float]:
    """The values at the two ends of the colour bar. With both signs present, zero is in the middle."""
    if glance.low is None:
        return 0.0, 0.0
    low, high = float(glance.low), float(glance.high)
    if low < 0 < high:
        return -max(-low, high), max(-low, high)
    return (low, high) if low < high else (min(low, 0.0), max(high, 0.0))


def heat_map(plane: Array, side: int, span: tuple[float, float] | None = None) -> HeatMap:
    """At most `side` cells each way. A cell takes its block's largest magnitude, so no spike or NaN is lost."""
    # A channel of a channels-last tensor takes a cache line for each value, and is read four times below.
    plane = np.ascontiguousarray(plane) if plane.size <= side * side * 64 else plane
    low, high = span or colour_span(glance_at(plane))
    limit = side * side // 16 if 1 in plane.shape else side  # A vector is drawn wrapped, so more of it fits.
    block = (-(-plane.shape[0] // limit), -(-plane.shape[1] // limit))
    with np.errstate(invalid="ignore", over="ignore"):
        cells = (plane if block == (1, 1) else _pool(np.maximum, plane, block)).astype(np.float64)
        if block != (1, 1):
            least = _pool(np.minimum, plane, block).astype(np.float64)
            cells = np.where(np.abs(least) > np.abs(cells), least, cells)
        palest = min(max(0.0, low), high)
        cells = (cells - palest) / (max(high - palest, palest - low) or 1)
        return HeatMap(np.ascontiguousarray(cells, np.float32), block)


def strongest_in_cell(
    array: Array, cursor: Cursor, block: Sequence[int], row: int, column: int
) -> tuple[int, ...] | None:
    """The index of the element whose value a heat map's cell shows, or `None` if the plane has no such cell."""
    plane, top, left = plane_of(array, cursor), row * block[0], column * block[1]
    if top >= plane.shape[0] or left >= plane.shape[1]:
        return None
    values = np.abs(plane[top : top + block[0], left : left + block[1]].astype(np.float64))
    down, across = np.unravel_index(np.argmax(values), values.shape)
    return cursor.moved(rows=top + int(down), columns=left + int(across)).index


def _pool(pick: np.ufunc, plane: Array, block: tuple[int, int]) -> Array:
    """Whole strided slices at a time: `reduceat` is several times slower on short runs."""
    for size in block:
        pooled = plane[::size].copy()
        for offset in range(1, size):
            part = plane[offset::size]
            pick(pooled[: len(part)], part, out=pooled[: len(part)])
        plane = pooled.T
    return plane
