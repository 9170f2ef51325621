"""Values from a file, in the shape of the input that takes them."""

import math

from opscope_engine.data.inputs.settings import Assumptions
from opscope_engine.errors import FeedError
from opscope_engine.graph.inference import compatible
from opscope_engine.tensors import Array, Shape, TensorInfo, shape_text


def fits(shape: tuple[int, ...], wanted: Shape | None) -> bool:
    return compatible(TensorInfo(shape), TensorInfo(wanted))


def fixed_count(wanted: Shape | None) -> int:
    """The values that it takes if each open size is 1."""
    return math.prod(dim for dim in wanted or () if isinstance(dim, int))


def open_axes(wanted: Shape) -> list[int]:
    return [axis for axis, dim in enumerate(wanted) if not isinstance(dim, int)]


def filled(count: int, wanted: Shape | None) -> tuple[int, ...] | None:
    """The shape that `count` values fill. The last open size takes what is left, and any others are 1."""
    if wanted is None:
        return (count,)
    fixed, axes = fixed_count(wanted), open_axes(wanted)
    if not fixed or count % fixed or (not axes and count != fixed):
        return None
    return tuple(
        dim if isinstance(dim, int) else count // fixed if axis == axes[-1] else 1 for axis, dim in enumerate(wanted)
    )


def counted_for(wanted: Shape | None) -> str:
    return f"{'a multiple of ' if open_axes(wanted or ()) else ''}{fixed_count(wanted):,}"


def in_stated_shape(values: Array, shape: tuple[int, ...]) -> Array:
    try:
        return values.reshape(shape)
    except ValueError:
        raise FeedError(f"its {values.size:,} values do not fill the shape {shape_text(shape)}") from None


def from_flat(values: Array, wanted: Shape | None, assumed: Assumptions) -> Array:
    shape = filled(values.size, wanted)
    if shape is None:
        raise FeedError(f"it holds {values.size:,} values, and the input takes {counted_for(wanted)}")
    if len(open_axes(wanted or ())) > 2:
        raise FeedError(f"nothing says which sizes its {values.size:,} values have. Give their shape")
    if len(shape) > 1:
        assumed.append(("shape", f"Its {values.size:,} values fill {shape_text(shape)}, the last axis first."))
    return values.reshape(shape)


def from_array(array: Array, wanted: Shape | None, assumed: Assumptions) -> Array:
    """Axes of one may come and go. An array that does not fit is returned as it is, for the run's own check."""
    if wanted is None or fits(array.shape, wanted):
        return array
    if array.ndim <= 1 and filled(array.size, wanted):
        return from_flat(array, wanted, assumed)
    shape = _with_axes_of_one(array.shape, wanted)
    if shape is not None:
        assumed.append(("shape", f"Its shape {shape_text(array.shape)} becomes {shape_text(shape)}."))
    return array if shape is None else array.reshape(shape)


def from_table(table: Array, wanted: Shape | None, assumed: Assumptions) -> Array:
    """Line ends may mean nothing. But rows that could be the input's are never cut up into other rows."""
    if table.ndim < 2 or (1 in table.shape and not (wanted is not None and fits(table.shape, wanted))):
        return from_flat(table.ravel(), wanted, assumed)
    if wanted is None or fits(table.shape, wanted) or _with_axes_of_one(table.shape, wanted):
        return from_array(table, wanted, assumed)
    rows, columns = table.shape
    if _with_axes_of_one((columns, rows), wanted):
        raise FeedError(
            f"it has {rows:,} rows of {columns:,} values, which is the wrong way round. "
            "Transpose it, or give a shape to read it row by row"
        )
    row_lengths = {fixed_count(wanted[axis:]) for axis in range(len(wanted))}
    if open_axes(wanted) and fixed_count(wanted) > 1 and columns not in row_lengths:
        raise FeedError(f"its rows have {columns:,} values each. To read it row by row all the same, give a shape")
    return from_flat(table.ravel(), wanted, assumed)


def from_nested(array: Array, wanted: Shape | None, assumed: Assumptions) -> Array:
    """Brackets state a shape. It gives way only where it, or the input's, is a single row."""
    if array.ndim > 1 and (wanted is None or _with_axes_of_one(array.shape, wanted) is not None):
        return from_array(array, wanted, assumed)
    if sum(size != 1 for size in array.shape) > 1 and sum(size != 1 for size in wanted or ()) > 1:
        raise FeedError(f"its brackets give the shape {shape_text(array.shape)}. To read it row by row, give a shape")
    return from_flat(array.ravel(), wanted, assumed)


def _with_axes_of_one(shape: tuple[int, ...], wanted: Shape) -> tuple[int, ...] | None:
    """Matched from the last axis, so that it is the batch that becomes 1."""
    if not wanted:
        return () if math.prod(shape) == 1 else None
    if shape and fits(shape[-1:], wanted[-1:]) and (rest := _with_axes_of_one(shape[:-1], wanted[:-1])) is not None:
        return (*rest, shape[-1])
    if shape[-1:] == (1,):
        return _with_axes_of_one(shape[:-1], wanted)
    if fits((1,), wanted[-1:]) and (rest := _with_axes_of_one(shape, wanted[:-1])) is not None:
        return (*rest, 1)
    return None
