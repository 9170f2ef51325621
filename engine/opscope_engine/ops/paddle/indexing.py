"""Ops that pick elements."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, flat, never_scalar, rank_of, values_of
from opscope_engine.ops.paddle.table import INTS, op, required
from opscope_engine.ops.paddle.terms import dtype_numbered, listed

_SLICE = {"axes": required("ints"), "starts": INTS, "ends": INTS, "decrease_axis": INTS, "infer_flags": INTS}


def _sliced(g: Expansion, x: Term, wholes: dict[str, Term | None], lists: Sequence[Term | None]) -> Term:
    starts, ends, *steps = (
        listed(g, () if whole else lists[at :: len(wholes)], whole, g.attrs[name])
        for at, (name, whole) in enumerate(wholes.items())
    )
    y = g.add("Slice", x, starts, ends, list(g.attrs["axes"]), *steps)
    dropped = list(g.attrs["decrease_axis"])
    return never_scalar(g, g.add("Squeeze", y, dropped)) if dropped else y


@op("slice", "Movement", "Input StartsTensor? EndsTensor? StartsTensorList/EndsTensorList?...", attributes=_SLICE)
def slice_(g: Expansion, x: Term, starts: Term | None, ends: Term | None, *lists: Term | None) -> Term:
    """A range of each of some axes. Those in decrease_axis are then removed."""
    return _sliced(g, x, {"starts": starts, "ends": ends}, lists)


@op(
    "strided_slice",
    "Movement",
    "Input StartsTensor? EndsTensor? StridesTensor? StartsTensorList/EndsTensorList/StridesTensorList?...",
    attributes={**_SLICE, "strides": INTS},
)
def strided_slice(
    g: Expansion, x: Term, starts: Term | None, ends: Term | None, strides: Term | None, *lists: Term | None
) -> Term:
    """A range of each of some axes, with a step."""
    return _sliced(g, x, {"starts": starts, "ends": ends, "strides": strides}, lists)


@op("gather", "Movement", "X Index Axis?", attributes={"axis": 0}, reads="Axis")
def gather(g: Expansion, x: Term, index: Term, axis: Term | None) -> Term:
    """Picks indices along an axis."""
    index = flat(g, index) if rank_of(index) > 1 else index
    return g.add("Gather", x, index, axis=values_of(axis)[0] if axis else g.attrs["axis"])


@op("index_select", "Movement", "X Index", attributes={"dim": 0})
def index_select(g: Expansion, x: Term, index: Term) -> Term:
    """Picks indices along an axis."""
    return g.add("Gather", x, flat(g, index), axis=g.attrs["dim"])


@op("gather_nd", "Movement", "X Index")
def gather_nd(g: Expansion, x: Term, index: Term) -> Term:
    """Picks elements or slices, each by a row of indices."""
    return g.add("GatherND", x, cast(g, index, np.int64))


@op("lookup_table lookup_table_v2", "Movement", "W Ids", attributes={"padding_idx": -1})
def lookup_table(g: Expansion, table: Term, ids: Term) -> Term:
    """The table's row for each id, or zeros for padding_idx. In the first version, ids end in an axis of size 1."""
    if table.dtype == np.int8:
        raise UnsupportedError("opscope has no int8 form of it")
    if g.op == "lookup_table":
        ids = g.add("Squeeze", ids, [-1])
    if g.attrs["padding_idx"] == -1:
        return g.add("Gather", table, ids)
    is_padding = g.add("Equal", ids, g.attrs["padding_idx"])
    rows = g.add("Gather", table, g.add("Where", is_padding, 0, ids))
    return g.add("Where", g.add("Unsqueeze", is_padding, [-1]), 0, rows)


@op("where_index", "Movement", "Condition")
def where_index(g: Expansion, condition: Term) -> Term:
    """A row of indices for each element that is not zero."""
    return g.add("Transpose", g.add("NonZero", condition), perm=(1, 0))


@op(
    "one_hot_v2",
    "Movement",
    "X depth_tensor?",
    attributes={"depth": -1, "dtype": 5, "allow_out_of_range": False},
    reads="depth_tensor",
)
def one_hot(g: Expansion, x: Term, depth: Term | None) -> Term:
    """A new last axis, with 1 at each element's value and 0 elsewhere."""
    classes = g.add("Range", np.int64(0), values_of(depth)[0] if depth else g.attrs["depth"], 1)
    matches = g.add("Equal", g.add("Unsqueeze", cast(g, x, np.int64), [-1]), classes)
    return cast(g, matches, dtype_numbered(g.attrs["dtype"]))
