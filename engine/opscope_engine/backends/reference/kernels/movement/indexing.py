"""Ops that read or write by index."""

import numpy as np

from opscope_engine.backends.reference.overrides import Use, along, override
from opscope_engine.errors import InvalidError
from opscope_engine.tensors import Array

_COMBINE = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def check_range(values: Array, low: int, high: int, what: str) -> None:
    wrong = values[(values < low) | (values > high)]
    if wrong.size:
        raise InvalidError(f"{what} {wrong.flat[0]} is out of range: it must be from {low} to {high}")


def _checked(indices: Array, size: int) -> Array:
    check_range(indices, -size, size - 1, "index")
    return indices


def _element_index(use: Use, x: Array, indices: Array) -> tuple[Array, ...]:
    axis = use.attrs["axis"]
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = _checked(indices, x.shape[axis])
    return tuple(index)


def _tuple_index(x: Array, indices: Array, batch: int) -> tuple[Array, ...]:
    """An index into `x[None]`; its first entry gives the result its shape even when the tuples are empty."""
    leading = np.indices(indices.shape[:-1], sparse=True)[:batch]
    picked = [_checked(indices[..., at], x.shape[batch + at]) for at in range(indices.shape[-1])]
    return (np.zeros(indices.shape[:-1], int), *leading, *picked)


def _means(x: Array, index: tuple[Array, ...], updates: Array) -> Array:
    """Each element's mean with its updates. Integers are summed as Python's, which cannot overflow."""
    whole = x.dtype.kind in "iu"
    sums, counts = x.astype(object if whole else np.longdouble), np.ones(x.shape, np.int64)
    np.add.at(sums, index, updates.astype(sums.dtype))
    np.add.at(counts, index, 1)
    return sums // counts if whole else (sums / counts).astype(np.float64)


def _scattered(use: Use, x: Array, index: tuple[Array, ...], updates: Array) -> Array:
    if use.attrs.get("reduction") == "mean":
        return _means(x, index, updates)
    y = x.copy()
    if combine := _COMBINE.get(use.attrs.get("reduction", "none")):
        combine.at(y, index, updates)
    else:
        y[index] = updates
    return y


@override("Gather")
def gather(use: Use, x: Array, indices: Array) -> Array:
    return x.take(_checked(indices, x.shape[use.attrs["axis"]]), use.attrs["axis"])


@override("GatherElements")
def gather_elements(use: Use, x: Array, indices: Array) -> Array:
    return x[_element_index(use, x, indices)]


@override("GatherND")
def gather_nd(use: Use, x: Array, indices: Array) -> Array:
    return x[None][_tuple_index(x, indices, use.attrs.get("batch_dims", 0))]


@override("Scatter", "ScatterElements")
def scatter_elements(use: Use, x: Array, indices: Array, updates: Array) -> Array:
    return _scattered(use, x, _element_index(use, x, indices), updates)


@override("ScatterND")
def scatter_nd(use: Use, x: Array, indices: Array, updates: Array) -> Array:
    return _scattered(use, x[None], _tuple_index(x, indices, 0), updates)[0]


@override("Compress")
def compress(use: Use, x: Array, condition: Array) -> Array:
    axis, chosen = use.attrs.get("axis"), np.flatnonzero(condition)
    check_range(chosen, 0, (x.size if axis is None else x.shape[axis]) - 1, "true position")
    return x.take(chosen, axis)


@override("OneHot")
def one_hot(use: Use, indices: Array, depth: Array, values: Array) -> Array:
    axis, count = use.attrs["axis"], use.shape[use.attrs["axis"]]
    chosen = np.expand_dims(indices.astype(np.int64), axis)
    if use.call.opset >= 11:
        chosen = np.where(chosen < 0, chosen + count, chosen)
    hot = chosen == along(np.arange(count), axis, chosen.ndim)
    return values[hot.astype(np.intp)]


@override("ReverseSequence")
def reverse_sequence(use: Use, x: Array, lengths: Array) -> Array:
    check_range(lengths, 0, x.shape[use.attrs["time_axis"]], "sequence length")
    y = x.copy()
    for sequence, length in zip(np.moveaxis(y, use.attrs["batch_axis"], 0), lengths, strict=True):
        sequence[:length] = sequence[:length][::-1]
    return y
