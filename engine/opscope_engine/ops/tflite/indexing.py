"""Ops that read or write at indices which are themselves tensors."""

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import as_indices, cast, dtype_of, reshaped, shape_of, sizes_from
from opscope_engine.ops.rules.operands import axis_of
from opscope_engine.ops.tflite.integer.blocks import dequantised_rows
from opscope_engine.ops.tflite.operands import zero_of
from opscope_engine.ops.tflite.table import op


@op("GATHER", family="Movement", inputs="input indices")
def gather(g: Expansion, x: Term, indices: Term) -> Term:
    """Picks along an axis. The first `batch_dims` axes of input and indices run together."""
    if not g.attrs["batch_dims"]:
        return g.add("Gather", x, as_indices(g, indices), axis=g.attrs["axis"])
    rank, depth = len(shape_of(x)), len(shape_of(indices))
    axis, batch = axis_of(g.attrs["axis"], rank), g.attrs["batch_dims"]
    batch += depth if batch < 0 else 0
    if not 0 <= batch <= min(axis, depth):
        raise InvalidError(f"batch_dims {g.attrs['batch_dims']} must be at most the axis, and the rank of the indices")
    front = g.add("Transpose", x, perm=(*range(batch), axis, *range(batch, axis), *range(axis + 1, rank)))
    y = g.add("GatherND", front, g.add("Unsqueeze", as_indices(g, indices), [-1]), batch_dims=batch)
    # y is [batch, picked, before the axis, after it].
    after = depth + axis - batch
    order = (*range(batch), *range(depth, after), *range(batch, depth), *range(after, rank + depth - batch - 1))
    return g.add("Transpose", y, perm=order)


@op("GATHER_ND", family="Movement", inputs="input indices")
def gather_nd(g: Expansion, x: Term, indices: Term) -> Term:
    """Picks the parts whose leading indices lie along the last axis of `indices`."""
    return g.add("GatherND", x, as_indices(g, indices))


@op("EMBEDDING_LOOKUP", family="Movement", inputs="ids table block_scales?", int32="ids")
def embedding_lookup(g: Expansion, ids: Term, table: Term, block_scales: Term | None) -> Term:
    """The table's row for each id."""
    if block_scales is not None:
        return cast(g, dequantised_rows(g, table, block_scales, ids), g.stated[0].dtype or np.float32)
    return g.add("Gather", table, ids)


@op("SCATTER_ND", family="Movement", inputs="indices updates shape", reads="shape", int32="indices shape")
def scatter_nd(g: Expansion, indices: Term, updates: Term, shape: Term) -> Term:
    """Zeros of the given shape, to which the updates are added at their indices."""
    zeros = g.add("Expand", zero_of(updates), as_indices(g, shape))
    reduction = "none" if dtype_of(updates).kind == "b" else "add"
    return g.add("ScatterND", zeros, as_indices(g, indices), updates, reduction=reduction)


@op("SPARSE_TO_DENSE", family="Movement", inputs="indices shape values default", reads="shape")
def sparse_to_dense(g: Expansion, indices: Term, shape: Term, values: Term, default: Term) -> Term:
    """A tensor that is `default`, except for `values` at the indices."""
    places = as_indices(g, indices)
    if len(shape_of(indices, 0, 1, 2)) < 2:
        places = reshaped(g, places, -1, 1)
    dense = g.add("Expand", reshaped(g, default), as_indices(g, shape))
    return g.add("ScatterND", dense, places, g.add("Expand", values, sizes_from(g, places, 0, 1)))


@op("SEGMENT_SUM", family="Reduction", inputs="input segment_ids", reads="segment_ids", int32="segment_ids")
def segment_sum(g: Expansion, x: Term, ids: Term) -> Term:
    """Adds up the rows that have the same id. The ids rise from 0."""
    shape_of(ids, 1)
    if ids.data is None or ids.data.dtype == object:
        return Term((None, *shape_of(x)[1:]), x.dtype)
    shape = g.add("Concat", [int(ids.data.max(initial=-1)) + 1], sizes_from(g, x, 1), axis=0)
    return g.add(
        "ScatterND", g.add("Expand", zero_of(x), shape), g.add("Unsqueeze", as_indices(g, ids), [1]), x, reduction="add"
    )


@op("ONE_HOT", family="Movement", inputs="indices depth on off", reads="depth", int32="depth", defaults={"axis": -1})
def one_hot(g: Expansion, indices: Term, depth: Term, on: Term, off: Term) -> Term:
    """Along a new axis of size `depth`: `on` at each index, and `off` elsewhere."""
    rank = len(shape_of(indices)) + 1
    axis = axis_of(g.attrs["axis"], rank)
    places = g.add("Range", 0, reshaped(g, as_indices(g, depth)), 1)
    places = reshaped(g, places, g.add("Shape", places), *[1] * (rank - 1 - axis))
    chosen = g.add("Equal", g.add("Unsqueeze", as_indices(g, indices), [axis]), places)
    return g.add("Where", chosen, reshaped(g, on), reshaped(g, off))


@op("WHERE", family="Movement", inputs="condition")
def where(g: Expansion, condition: Term) -> Term:
    """The indices of the elements that are not zero, as int64 `[count, rank]`."""
    return g.add("Transpose", g.add("NonZero", condition), perm=(1, 0))


@op("BUCKETIZE", family="UnaryOp", inputs="input")
def bucketize(g: Expansion, x: Term) -> Term:
    """For each element, the number of `boundaries` that are not above it."""
    boundaries = np.array(g.attrs.get("boundaries", ()), np.float32).astype(np.float64)
    below = g.add("Less", g.add("Unsqueeze", cast(g, x, np.float64), [-1]), boundaries)
    return g.add("ReduceSum", cast(g, g.add("Not", below), np.int32), [-1], keepdims=0)
