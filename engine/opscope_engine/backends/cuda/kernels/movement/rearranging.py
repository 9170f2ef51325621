"""The one kernel that moves elements, and broadcasting by means of it."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numba import cuda

from opscope_engine.backends.cuda.jit.dialect import split
from opscope_engine.backends.cuda.jit.signatures import Bytes, Ints, device_kernel
from opscope_engine.backends.cuda.jit.words import load, store
from opscope_engine.backends.cuda.launching import one_each, prepare
from opscope_engine.backends.cuda.memory import DeviceTensor, Fetch, Inputs, Shape, empty, table
from opscope_engine.tensors import Array, DType

FILL = -1
"""In place of a pick: the element takes the fill value."""


@device_kernel
def rearrange(
    y: Bytes, x: Bytes, fill: Bytes, axes: Ints, picks: Ints, count: int, rank: int, source: int, target: int, size: int
) -> None:
    """`y[target + Σ i × to] = x[source + Σ pick(i) × stride]`, with an `i` for each axis.

    `axes` is `[rank, (length, stride, to, where its picks begin or -1)]`, the last axis first.
    """
    rest = cuda.grid(1)
    if rest >= count:
        return
    inside = True
    for axis in range(rank):
        rest, position = split(rest, axes[4 * axis])
        target += position * axes[4 * axis + 2]
        if axes[4 * axis + 3] >= 0:
            position = picks[axes[4 * axis + 3] + position]
            inside = inside and position != FILL
        source += position * axes[4 * axis + 1]
    store(y, target, size, load(x, source, size) if inside else load(fill, 0, size))


@dataclass(frozen=True, eq=False)
class Axis:
    """An axis of the result. A step along it is `stride` elements in the source, unless `picks` gives the positions."""

    length: int
    stride: int
    picks: Array | None = None


def dense_strides(shape: Sequence[int]) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def axes_of(shape: Sequence[int]) -> list[Axis]:
    return [Axis(length, stride) for length, stride in zip(shape, dense_strides(shape), strict=True)]


def _merged(axes: Sequence[Axis], targets: Shape) -> list[tuple[Axis, int]]:
    """The same walk with the fewest axes, the last first: each one costs every thread a division."""
    merged: list[tuple[Axis, int]] = []
    for axis, to in zip(reversed(axes), reversed(targets), strict=True):
        if axis.picks is None and axis.length == 1:
            continue
        if merged and axis.picks is None:
            inner, inner_to = merged[-1]
            if inner.picks is None and (axis.stride, to) == (inner.stride * inner.length, inner_to * inner.length):
                merged[-1] = dataclasses.replace(inner, length=inner.length * axis.length), inner_to
                continue
        merged.append((axis, to))
    return merged


def plan_move(
    axes: Sequence[Axis], dtype: DType, source: int = 0, target: int = 0, targets: Shape | None = None
) -> Callable[..., None]:
    """A function of `y` and `x`. It may be given the fill value, and other picks in place of the planned ones."""
    lengths = [axis.length for axis in axes]
    rows, picks = [], list[Array]()
    for axis, to in _merged(axes, targets or dense_strides(lengths)):
        rows.append((axis.length, axis.stride, to, -1 if axis.picks is None else sum(map(len, picks))))
        if axis.picks is not None:
            picks.append(axis.picks)
    layout, planned, count = table(rows), table((), *picks), math.prod(lengths)
    launch = prepare(rearrange, one_each(count), count, len(rows), source, target, dtype.itemsize)

    def move(
        y: DeviceTensor, x: DeviceTensor, fill: DeviceTensor | None = None, picks: DeviceTensor | None = None
    ) -> None:
        launch(y, x, fill or x, layout, picks or planned)

    return move


def moved(
    x: Fetch,
    axes: Sequence[Axis],
    shape: Shape,
    dtype: DType,
    source: int = 0,
    fill: Fetch | None = None,
    picks: Fetch | None = None,
) -> Fetch:
    """The elements that `axes` walk over, as a tensor of `shape`."""
    move = plan_move(axes, dtype, source)

    def run(inputs: Inputs) -> DeviceTensor:
        y = empty(shape, dtype)
        move(y, x(inputs), fill(inputs) if fill else None, picks(inputs) if picks else None)
        return y

    return run


def transposed(x: Fetch, sizes: Shape, order: Sequence[int], dtype: DType) -> Fetch:
    shape, axes = tuple(sizes[axis] for axis in order), axes_of(sizes)
    long_axes = [axis for axis in order if sizes[axis] != 1]
    if long_axes == sorted(long_axes):
        return lambda inputs: x(inputs).reshape(shape)
    return moved(x, [axes[axis] for axis in order], shape, dtype)


def _aligned(sizes: Shape, shape: Shape) -> Shape:
    """With as many axes as `shape`. Any that are dropped have one element."""
    return ((1,) * len(shape) + sizes)[len(sizes) :]


def expanded(x: Fetch, sizes: Shape, shape: Shape, dtype: DType) -> Fetch:
    if math.prod(sizes) == math.prod(shape):
        return x
    own = axes_of(_aligned(sizes, shape))
    axes = [axis if axis.length == length else Axis(length, 0) for axis, length in zip(own, shape, strict=True)]
    return moved(x, axes, shape, dtype)


@dataclass(frozen=True)
class Spread:
    """An operand as elementwise kernels read it: for element `i` of the result, its element `i // inner % count`."""

    fetch: Fetch
    inner: int
    count: int


def spread(x: Fetch, sizes: Shape, shape: Shape, dtype: DType) -> Spread:
    """An operand that is broadcast between two of its own axes is first expanded there."""
    sizes = _aligned(sizes, shape)
    own = np.flatnonzero(np.array(sizes) != 1)
    first, end = (int(own[0]), int(own[-1]) + 1) if own.size else (0, 0)
    span = shape[first:end]
    return Spread(expanded(x, sizes[first:end], span, dtype), math.prod(shape[end:]), math.prod(span))
