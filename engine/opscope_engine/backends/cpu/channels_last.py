"""Arrays as the dense kernels take them: flat, read-only, channels innermost, in a dtype that the CPU computes in."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from opscope_engine.backends.cpu.pointers import address
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, DType

_CACHE_LINE = 64
_FEW_CHANNELS = 4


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


def to_channels_last(x: Array, dtype: DType, begin: Sequence[int] = (), end: Sequence[int] = ()) -> Array:
    """`x [N, C, ...]` as flat `[N, ..., C]`, with zeros round its spatial axes. No copy if it already lies so."""
    moved = x.transpose(0, *range(2, x.ndim), 1)
    if not any(begin) and not any(end):
        if moved.flags.c_contiguous:
            return flat(moved, dtype)
        padded = inside = aligned_empty(moved.shape, dtype)
    else:
        spans = list(zip(begin, x.shape[2:], end, strict=True))
        padded = np.zeros((x.shape[0], *map(sum, spans), x.shape[1]), dtype)
        inside = padded[:, *(slice(before, before + size) for before, size, _ in spans)]
    if x.shape[1] <= _FEW_CHANNELS and not moved.flags.c_contiguous:
        # NumPy's inner loop would run over the channels, and be all overhead.
        for channel in range(x.shape[1]):
            inside[..., channel] = moved[..., channel]
    else:
        inside[...] = moved
    return flat(padded, dtype)


def to_channels_first(y: Array) -> Array:
    """A view of `y [N, ..., C]` as `[N, C, ...]`."""
    return y.transpose(0, y.ndim - 1, *range(1, y.ndim - 1))


def element_strides(shape: Sequence[int]) -> list[int]:
    """Of a C-ordered array."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def grid(*axes: Array) -> Array:
    """Every sum of one offset from each axis, in C order."""
    return functools.reduce(np.add.outer, axes, np.zeros((), np.int64)).ravel()
