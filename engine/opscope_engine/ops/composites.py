"""Operations that several formats have and ONNX lacks, written in core ops."""

from collections.abc import Iterable, Sequence
from typing import Any

from opscope_engine.errors import ShapeError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import described, int64s, rank_of, shape_of

BEFORE_ALL, AFTER_ALL = -(2**63), 2**63 - 1
"""Bounds of a slice that lie outside any axis."""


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
    return g.add("Sqrt", g.add("AveragePool", g.add("Mul", x, x), **window))
