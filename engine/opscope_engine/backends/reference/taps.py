"""A window's taps as slices, so that padding is never stored."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from opscope_engine.ops.windows import Window


def taps(placed: Window, counts: Sequence[int], sizes: Sequence[int]) -> Iterator[tuple[Any, Any, Any]]:
    """Indices of trailing axes: each tap, those of the `counts` windows in which it falls inside `sizes`, and where."""
    axes = []
    for axis, (count, size) in enumerate(zip(counts, sizes, strict=True)):
        stride, found = placed.strides[axis], []
        for tap in range(placed.kernel[axis]):
            offset = tap * placed.dilations[axis] - placed.begin[axis]
            first, last = max(-(offset // stride), 0), min((size - 1 - offset) // stride, count - 1)
            if first <= last:
                places = slice(first * stride + offset, last * stride + offset + 1, stride)
                found.append((tap, slice(first, last + 1), places))
        axes.append(found)
    for chosen in product(*axes):
        tap_index, windows, reached = zip(*chosen, strict=True)
        yield (..., *tap_index), (..., *windows), (..., *reached)
