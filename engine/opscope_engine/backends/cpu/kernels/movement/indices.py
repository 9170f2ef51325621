"""Values that index memory: their checks, and the offsets that they stand for."""

from collections.abc import Callable

import numpy as np

from opscope_engine.backends.cpu.layouts import Ints, dense_strides
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array


def check_range(values: Array, low: int, high: int, noun: str, place: str) -> None:
    if values.size and (values.min() < low or values.max() > high):
        stray = values[(values < low) | (values > high)].flat[0]
        allowed = f"it must be from {low} to {high}" if low <= high else "there is nothing to pick"
        raise InvalidError(f"{noun} {stray} is out of range for {place}: {allowed}")


def check_indices(indices: Array, size: int, axis: int) -> None:
    """A negative index counts from the end."""
    check_range(indices, -size, size - 1, "index", f"axis {axis}, of size {size}")


def positions_along(indices: Array, size: int, axis: int) -> Array:
    """Checked indices as int64 that are not negative."""
    check_indices(indices, size, axis)
    wide = indices.astype(np.int64, copy=False)
    return np.where(wide < 0, wide + size, wide) if wide.size and wide.min() < 0 else wide


def element_offsets(sizes: Ints, index_shape: Ints, axis: int) -> Callable[[Array], Array]:
    """A function from the indices of ScatterElements to checked offsets into the flat data."""
    axis %= len(sizes)
    strides = dense_strides(sizes, tuple(range(len(sizes))), 1)
    grids = np.indices(index_shape, np.int64, sparse=True)
    others = sum(grid * strides[other] for other, grid in enumerate(grids) if other != axis)
    return lambda indices: positions_along(indices, sizes[axis], axis) * strides[axis] + others


def tuple_offsets(sizes: Ints, indices: Array) -> Array:
    """For each index tuple of ScatterND, the checked number of the slice that it names."""
    offsets = np.zeros(indices.shape[:-1], np.int64)
    for axis in range(indices.shape[-1]):
        offsets = offsets * sizes[axis] + positions_along(indices[..., axis], sizes[axis], axis)
    return offsets
