"""Arrays as the dense kernels take them: flat, read-only, channels innermost, in a dtype that the CPU computes in."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.backends.cpu.jit.pointers import address
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, DType

_CACHE_LINE = 64


def dtypes(value: Value | None) -> tuple[DType, DType]:
    """The dtype of an input that is present, and the one in which sums of its products are computed.

    Unsigned integers wrap to the same bits as signed ones, so they share a kernel.
    """
    assert value is not None
    assert value.dtype is not None
    wide = value.dtype.itemsize == 8
    if value.dtype.kind in "iu":
        return value.dtype, np.dtype(np.int64 if wide else np.int32)
    return value.dtype, np.dtype(np.float64 if wide else np.float32)


def flat(array: Array, dtype: DType) -> Array:
    """The elements in C order. Always read-only, or Numba would compile each kernel twice."""
    elements = np.ascontiguousarray(array, dtype).ravel()
    elements.setflags(write=False)
    return elements


@functools.cache
def nothing(dtype: DType) -> Array:
    """Stands in for an optional argument of a kernel, where `None` would compile a second version."""
    return flat(np.empty(0), dtype)


def aligned_empty(shape: Sequence[int], dtype: DType) -> Array:
    """A new array that begins on a cache line, so that no vector straddles two."""
    room = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -address(room) % _CACHE_LINE)


def channels_last_order(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def channels_last_view(x: Array) -> Array:
    """A view of `x [N, C, ...]` as `[N, ..., C]`."""
    return x.transpose(channels_last_order(x.ndim))


def to_channels_first(y: Array) -> Array:
    """A view of `y [N, ..., C]` as `[N, C, ...]`."""
    return y.transpose(0, y.ndim - 1, *range(1, y.ndim - 1))


def element_strides(shape: Sequence[int]) -> list[int]:
    """Of a C-ordered array."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def grid(*axes: Array) -> Array:
    """Every sum of one offset from each axis, in C order."""
    return functools.reduce(np.add.outer, axes, np.zeros((), np.int64)).ravel()
