"""Ops that join, split, pad, repeat and reorder tensors."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.composites import (
    flipped,
    mirror_padded,
    stacked,
    unstacked,
)
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import (
    NotKnownYet,
    as_indices,
    described,
    int64s,
    integer,
    integers,
    reshaped,
    shape_of,
)
from opscope_engine.ops.rules.operands import axis_of, differ
from opscope_engine.ops.tflite.operands import activated, expect_count, zero_of
from opscope_engine.ops.tflite.table import op


@op("TRANSPOSE", family="Movement", inputs="input perm", reads="perm", int32="perm")
def transpose(g: Expansion, x: Term, perm: Term) -> Term:
    """Puts the axes in the order `perm`."""
    order = integers(perm, len(shape_of(x)))
    return g.add("Transpose", x, perm=[axis_of(axis, len(order)) for axis in order] or None)


@op("CONCATENATION", family="Movement", inputs="inputs...")
def concatenation(g: Expansion, *inputs: Term) -> Term:
    """Joins tensors along an axis that they have."""
    if all(x.shape == () for x in inputs):
        inputs = tuple(reshaped(g, x, 1) for x in inputs)
    return activated(g, g.add("Concat", *inputs, axis=g.attrs["axis"]))


@op("PACK", family="Movement", inputs="inputs...", defaults={"values_count": 2})
def pack(g: Expansion, *inputs: Term) -> Term:
    """Stacks `values_count` tensors along a new axis."""
    expect_count(g, "values_count", len(inputs), "inputs")
    return stacked(g, inputs, g.attrs["axis"])


@op("UNPACK", family="Movement", inputs="input", outputs="outputs...", defaults={"num": 2})
def unpack(g: Expansion, x: Term) -> Sequence[Term]:
    """The `num` tensors that lie along an axis."""
    expect_count(g, "num", len(g.wanted), "outputs")
    return unstacked(g, x, g.attrs["axis"])


@op(
    "SPLIT",
    family="Movement",
    inputs="axis input",
    outputs="outputs...",
    reads="axis",
    int32="axis",
    defaults={"num_splits": 2},
)
def split(g: Expansion, axis: Term, x: Term) -> Sequence[Term]:
    """Cuts a tensor into `num_splits` equal parts."""
    expect_count(g, "num_splits", count := len(g.wanted), "outputs")
    size = shape_of(x)[axis_of(integer(axis), len(shape_of(x)))]
    if isinstance(size, int) and size % count:
        raise ShapeError(f"axis {integer(axis)} of input {described(x)} does not divide into {count} equal parts")
    return g.add("Split", x, axis=integer(axis), num_outputs=count, outputs=count)


@op(
    "SPLIT_V",
    family="Movement",
    inputs="input sizes axis",
    outputs="outputs...",
    reads="sizes axis",
    int32="axis",
    defaults={"num_splits": 2},
)
def split_v(g: Expansion, x: Term, sizes: Term, axis: Term) -> Sequence[Term]:
    """Cuts a tensor into parts of the given sizes. One may be -1, for the rest."""
    expect_count(g, "num_splits", count := len(g.wanted), "outputs")
    parts = integers(sizes, count)
    if parts.count(-1) == 1:
        whole = shape_of(x)[axis_of(integer(axis), len(shape_of(x)))]
        if not isinstance(whole, int):
            raise NotKnownYet
        parts[parts.index(-1)] = whole - sum(parts) - 1
    return g.add("Split", x, parts, axis=integer(axis), outputs=count)


def checked_pairs(pairs: Term, count: int) -> list[tuple[int, int]]:
    """What to add or take away, before and after each of `count` axes."""
    values = integers(pairs, 2 * count)
    if min(values, default=0) < 0:
        raise InvalidError(f"input {pairs.name!r} holds a negative number: {values}")
    return list(zip(values[::2], values[1::2], strict=True))


def padded(g: Expansion, x: Term, pairs: Sequence[tuple[int, int]], value: Term | None = None) -> Term:
    pads = int64s(*(pair[side] for side in (0, 1) for pair in pairs))
    return g.add("Pad", x, pads, zero_of(x) if value is None else reshaped(g, value))


@op("PAD", "PADV2", family="Movement", inputs="input paddings value?", reads="paddings")
def pad(g: Expansion, x: Term, paddings: Term, value: Term | None) -> Term:
    """Adds zeros, or `value`. `paddings` has a row for each axis: how many before, and how many after."""
    return padded(g, x, checked_pairs(paddings, len(shape_of(x))), value)


@op("MIRROR_PAD", family="Movement", inputs="input paddings", reads="paddings")
def mirror_pad(g: Expansion, x: Term, paddings: Term) -> Term:
    """Adds mirror images: REFLECT leaves the edge out of them, and SYMMETRIC repeats it."""
    if g.attrs["mode"] not in ("REFLECT", "SYMMETRIC"):
        raise InvalidError(f"mode must be 'REFLECT' or 'SYMMETRIC', not {g.attrs['mode']!r}")
    return mirror_padded(g, x, checked_pairs(paddings, len(shape_of(x))), g.attrs["mode"] == "SYMMETRIC")


@op("REVERSE_V2", family="Movement", inputs="input axes", reads="axes", int32="axes")
def reverse(g: Expansion, x: Term, axes: Term) -> Term:
    """Reverses the order along the given axes."""
    return flipped(g, x, integers(axes))


@op("REVERSE_SEQUENCE", family="Movement", inputs="input lengths", defaults={"seq_dim": 1})
def reverse_sequence(g: Expansion, x: Term, lengths: Term) -> Term:
    """Reverses the first `lengths[i]` steps of each batch item."""
    rank = len(shape_of(x))
    first = [axis_of(g.attrs[name], rank, name) for name in ("seq_dim", "batch_dim")]
    if first[0] == first[1]:
        raise InvalidError("seq_dim and batch_dim must differ")
    order = [*first, *(axis for axis in range(rank) if axis not in first)]
    y = g.add("ReverseSequence", g.add("Transpose", x, perm=order), as_indices(g, lengths), time_axis=0, batch_axis=1)
    return g.add("Transpose", y, perm=np.argsort(order))


@op("TILE", family="Movement", inputs="input multiples", reads="multiples")
def tile(g: Expansion, x: Term, multiples: Term) -> Term:
    """Repeats the whole tensor along each axis."""
    return g.add("Tile", x, as_indices(g, multiples))


def _on_diagonal(g: Expansion, diagonal: Term, others: Term) -> Term:
    """`diagonal` is `[..., rows]`; `others` has the result's last two sizes."""
    rows, columns = (g.add("Range", 0, g.add("Gather", g.add("Shape", others), axis), 1) for axis in (-2, -1))
    chosen = g.add("Equal", g.add("Unsqueeze", rows, [1]), columns)
    return g.add("Where", chosen, g.add("Unsqueeze", diagonal, [-1]), others)


@op("MATRIX_DIAG", family="Movement", inputs="diagonal")
def matrix_diag(g: Expansion, diagonal: Term) -> Term:
    """Square matrices with the last axis as their diagonal."""
    size = g.add("Shape", diagonal, start=-1)
    return _on_diagonal(g, diagonal, g.add("Expand", zero_of(diagonal), g.add("Concat", size, size, axis=0)))


@op("MATRIX_SET_DIAG", family="Movement", inputs="input diagonal")
def matrix_set_diag(g: Expansion, x: Term, diagonal: Term) -> Term:
    """The matrices of the last two axes, with another diagonal."""
    shape, given = shape_of(x), shape_of(diagonal)
    if len(shape) < 2 or len(given) != len(shape) - 1:
        raise ShapeError(f"diagonal {described(diagonal)} must have one axis less than input {described(x)}")
    rows, columns = shape[-2:]
    if not isinstance(rows, int) or not isinstance(columns, int):
        raise NotKnownYet
    if differ(given[-1], min(rows, columns)):
        raise ShapeError(f"diagonal {described(diagonal)} does not fit input {described(x)}")
    return _on_diagonal(g, g.add("Pad", diagonal, [0, max(rows - columns, 0)], None, [-1]), x)
