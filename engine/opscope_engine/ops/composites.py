"""Operations that several formats have and ONNX lacks, written in core ops."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from opscope_engine.errors import ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import described, int64s, rank_of, reshaped, shape_of
from opscope_engine.ops.windows import window_count
from opscope_engine.tensors import Dim

BEFORE_ALL, AFTER_ALL = -(2**63), 2**63 - 1
"""Bounds of a slice that lie outside any axis."""


def square(g: Expansion, x: Term) -> Term:
    """Each element times itself."""
    return g.add("Mul", x, x)


def rsqrt(g: Expansion, x: Term) -> Term:
    """1 over the square root."""
    return g.add("Reciprocal", g.add("Sqrt", x))


def squared_difference(g: Expansion, a: Term, b: Term) -> Term:
    """`(a − b)²`."""
    return square(g, g.add("Sub", a, b))


def swish(g: Expansion, x: Term, beta: float = 1) -> Term:
    return g.add("Mul", x, g.add("Sigmoid", x if beta == 1 else g.add("Mul", x, beta)))


def stacked(g: Expansion, terms: Iterable[Term], axis: int) -> Term:
    return g.add("Concat", *(g.add("Unsqueeze", x, [axis]) for x in terms), axis=axis)


def unstacked(g: Expansion, x: Term, axis: int) -> list[Term]:
    """A tensor for each of the node's outputs."""
    count = len(g.wanted)
    return [g.add("Squeeze", part, [axis]) for part in g.add("Split", x, [1] * count, axis=axis, outputs=count)]


def flipped(g: Expansion, x: Term, axes: Sequence[int]) -> Term:
    backwards = int64s(*[-1] * len(axes))
    return g.add("Slice", x, backwards, int64s(*[BEFORE_ALL] * len(axes)), int64s(*axes), backwards)


def transposed_matrices(g: Expansion, x: Term) -> Term:
    if (rank := rank_of(x)) < 2:
        raise ShapeError(f"input {described(x)} must have rank 2 or more")
    return g.add("Transpose", x, perm=(*range(rank - 2), rank - 1, rank - 2))


def mirror_padded(g: Expansion, x: Term, pairs: Iterable[Sequence[int]], repeats_edge: bool) -> Term:
    """Adds mirror images before and after each axis."""
    shape, skipped, y = shape_of(x), int(not repeats_edge), x
    for axis, (before, after) in enumerate(pairs):
        if not before and not after:
            continue
        if min(before, after) < 0:
            raise ShapeError(f"axis {axis} of input {described(x)} cannot be mirrored by {[before, after]}")
        if isinstance(size := shape[axis], int) and max(before, after) > size - skipped:
            raise ShapeError(f"axis {axis} of input {described(x)} is too short to mirror {max(before, after)}")
        head = g.add("Slice", y, [skipped], [skipped + before], [axis])
        tail = g.add("Slice", y, [-1 - skipped], [-1 - skipped - after], [axis], [-1])
        y = g.add("Concat", flipped(g, head, [axis]), y, tail, axis=axis)
    return y


def root_mean_square_pool(g: Expansion, x: Term, **window: Any) -> Term:
    return g.add("Sqrt", g.add("AveragePool", square(g, x), **window))


def open_bounds(size: Dim, start: int | None, stop: int | None, step: int) -> tuple[int, int, int]:
    """Start, end and step for ONNX's Slice, from a range that may be open at either side."""
    first, last = (0, AFTER_ALL) if step > 0 else (-1, BEFORE_ALL)
    return first if start is None else start, last if stop is None else stop, step


def strided_sliced(
    g: Expansion,
    x: Term,
    entries: Sequence[tuple[int, int, int]],
    masks: Sequence[int],
    bounds_of: Callable[[Dim, int | None, int | None, int], tuple[int, int, int]] = open_bounds,
) -> Term:
    """TensorFlow's `x[start:stop:step, ...]`. The masks are begin, end, ellipsis, new axis and shrink axis."""
    count = len(entries)
    no_start, no_stop, gaps, new, indices = ([at for at in range(count) if mask >> at & 1] for mask in masks)
    new = [at for at in new if at not in gaps]
    skipped = rank_of(x) - (count - len(gaps) - len(new))
    if len(gaps) > 1 or skipped < 0:
        raise ShapeError(
            f"its {count} entries, of which at most one may be an ellipsis, do not fit input {described(x)}"
        )
    # Axes count in the shape that has the new ones.
    axes = [at + (skipped - 1 if gaps and at > gaps[0] else 0) for at in range(count)]
    x = g.add("Unsqueeze", x, [axes[at] for at in new]) if new else x
    ranges, dropped = {}, []
    for at, (axis, (start, stop, step)) in enumerate(zip(axes, entries, strict=True)):
        if at in gaps + new:
            continue
        if at in indices:
            ranges[axis] = _one_index(x, axis, 0 if at in no_start else start)
            dropped.append(axis)
        else:
            ranges[axis] = bounds_of(
                shape_of(x)[axis], None if at in no_start else start, None if at in no_stop else stop, step
            )
    if ranges:
        starts, stops, steps = (int64s(*column) for column in zip(*ranges.values(), strict=True))
        x = g.add("Slice", x, starts, stops, list(ranges), steps)
    return g.add("Squeeze", x, dropped) if dropped else x


def _one_index(x: Term, axis: int, index: int) -> tuple[int, int, int]:
    if isinstance(size := shape_of(x)[axis], int) and not -size <= index < size:
        raise ShapeError(f"index {index} is out of range for axis {axis} of input {described(x)}")
    return index, index + 1 or AFTER_ALL, 1


def window_places(
    g: Expansion, sizes: Sequence[int], kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int] = (1, 1)
) -> Term:
    """`[taps, rows, columns]`: where each tap of each window lies in a flattened picture of `sizes`."""
    if min(*kernel, *strides, *dilations) < 1:
        raise ShapeError("the sizes, strides and dilations of its window must be at least 1")
    rows, columns = (window_count(*axis) for axis in zip(sizes, kernel, strides, dilations, strict=True))
    if min(rows, columns) < 1:
        raise ShapeError(f"its window {list(kernel)} does not fit the padded size {list(sizes)}")
    counts = (*kernel, rows, columns)
    steps = (dilations[0] * sizes[1], dilations[1], strides[0] * sizes[1], strides[1])
    places = g.constant(0)
    for axis, (count, step) in enumerate(zip(counts, steps, strict=True)):
        places = g.add("Add", places, reshaped(g, g.add("Range", 0, count * step, step), count, *[1] * (3 - axis)))
    return reshaped(g, places, kernel[0] * kernel[1], rows, columns)
