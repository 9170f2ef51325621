"""A window's taps as slices, so that padding is never stored."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from opscope_engine.ops.windows import Window


def taps(placed: Window, counts: Sequence[int], sizes: Sequence[int]) -> Iterator[tuple[Any, Any, Any]]:
    """Indices of trailing axes: each tap, those of the `counts` windows in which it falls inside `sizes`, and where."""
    axes = []
    for axis, (count, size) in enumerate(zip(counts, sizes, strict=True)):
        stride, dilation, begin, found = placed.strides[axis], placed.dilations[axis], placed.begin[axis], []
        # A kernel may be far larger than the input, so only the taps that can reach it are tried.
        earliest, latest = (begin - (count - 1) * stride) // dilation, (begin + size) // dilation
        for tap in range(max(earliest, 0), min(latest + 1, placed.kernel[axis])):
            offset = tap * dilation - begin
            first, last = max(-(offset // stride), 0), min((size - 1 - offset) // stride, count - 1)
            if first <= last:
                places = slice(first * stride + offset, last * stride + offset + 1, stride)
                found.append((tap, slice(first, last + 1), places))
        axes.append(found)
    for chosen in product(*axes):
        tap_index, windows, reached = zip(*chosen, strict=True)
        yield (..., *tap_index), (..., *windows), (..., *reached)
