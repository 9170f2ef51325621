"""Sparse weights. A net holds them dense.

Some axes are split into blocks, whose inner parts become further axes, and all are put in `traversal_order`. Each
level then lists all its indices (dense) or, for each place reached so far, those with anything below them (CSR).
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.tensors import Array

_DENSE, _CSR = 0, 1


def plain_rows(rank: int) -> dict[str, Any]:
    """The form for weights that bring none: only the last axis is sparse."""
    return {"traversal_order": list(range(rank)), "dim_metadata": [{}] * (rank - 1) + [{"format": _CSR}]}


def densified(values: Array, shape: Sequence[int], sparsity: Mapping[str, Any]) -> Array:
    dense = np.zeros(shape, values.dtype)
    levels = _levels(dense, sparsity)
    places = np.zeros(1, np.int64)
    for size, level in zip(levels.shape, sparsity["dim_metadata"], strict=True):
        if level.get("format", _DENSE) == _DENSE:
            places = _all_below(places, size)
            continue
        segments, indices = (
            np.array((level.get(field) or {}).get("values", ()), np.int64)
            for field in ("array_segments", "array_indices")
        )
        counts = np.diff(segments)
        if len(segments) != len(places) + 1 or segments[0] or segments[-1] != len(indices) or (counts < 0).any():
            raise FormatError("the segments of a sparse axis do not divide its indices")
        if ((indices < 0) | (indices >= size)).any() or len(indices) > len(places) * size:
            raise FormatError(f"the indices of a sparse axis do not fit its size, {size}")
        places = np.repeat(places, counts) * size + indices
    if len(places) != len(values):
        raise FormatError(f"its sparse form has {len(places):,} places, but there are {len(values):,} values")
    levels[np.unravel_index(places, levels.shape)] = values
    return dense


def sparsified(dense: Array, like: Mapping[str, Any]) -> tuple[Array, dict[str, Any]]:
    """The values to store and their sparsity, with the order, blocks and kinds of level that `like` has."""
    levels = np.ascontiguousarray(_levels(np.ascontiguousarray(dense), like))
    # By the bits, so that -0.0 survives.
    stored = levels.reshape(-1).view(np.uint8)
    places, metadata = np.zeros(1, np.int64), []
    for depth, (size, level) in enumerate(zip(levels.shape, like["dim_metadata"], strict=True)):
        if level.get("format", _DENSE) == _DENSE:
            places = _all_below(places, size)
            metadata.append({"dense_size": size})
            continue
        used = np.count_nonzero(stored.reshape(math.prod(levels.shape[:depth]), size, -1)[places], axis=2) > 0
        rows, indices = np.nonzero(used)
        places = places[rows] * size + indices
        segments = np.concatenate([[0], np.cumsum(used.sum(axis=1))])
        metadata.append({"format": _CSR, **_vector("array_segments", segments), **_vector("array_indices", indices)})
    return levels.reshape(-1)[places], {**like, "dim_metadata": metadata}


def _all_below(places: Array, size: int) -> Array:
    return (places[:, None] * size + np.arange(size)).reshape(-1)


def _vector(field: str, values: Array) -> dict[str, Any]:
    largest = values.max(initial=0)
    kind = "Uint8" if largest < 2**8 else "Uint16" if largest < 2**16 else "Int32"
    return {f"{field}_type": f"{kind}Vector", field: {"values": values.astype(kind.lower())}}


def _levels(dense: Array, sparsity: Mapping[str, Any]) -> Array:
    """A view of `dense` with an axis for each level."""
    order, blocked = sparsity.get("traversal_order", []), sparsity.get("block_map", [])
    metadata, rank = sparsity.get("dim_metadata", []), dense.ndim
    fits = len(metadata) == rank + len(blocked) <= 32 and sorted(order) == list(range(len(metadata)))
    if not (fits and dense.size and rank and len({*blocked} & {*range(rank)}) == len(blocked)):
        raise FormatError(f"the order and blocks of its sparse form do not fit its shape {list(dense.shape)}")
    sizes, axes = list[int](), {}
    for axis, size in enumerate(dense.shape):
        axes[axis] = len(sizes)
        if axis not in blocked:
            sizes.append(size)
            continue
        inner = rank + blocked.index(axis)
        block = metadata[order.index(inner)].get("dense_size", 0)
        if block < 1 or size % block:
            raise FormatError(f"blocks of {block} do not divide its axis {axis}, of size {size}")
        axes[inner] = len(sizes) + 1
        sizes += [size // block, block]
    return dense.reshape(sizes).transpose([axes[level] for level in order])
