"""The order in which a tensor's axes lie in memory, so that a result can keep the order of its input."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from opscope_engine.tensors import Array, DType

Ints: TypeAlias = tuple[int, ...]

PLANS_KEPT = 8192
"""Strides are known only in a run, so plans are looked up by them. Nodes of equal shapes share a plan."""

T = TypeVar("T")


def by_strides(plan: Callable[..., T]) -> Callable[..., T]:
    """Remember a bound kernel's plans for the strides of its inputs, which seldom change."""
    return functools.lru_cache(8)(plan)


@functools.lru_cache(PLANS_KEPT)
def memory_order(shape: Ints, strides: Ints) -> Ints:
    """The axes, outermost first. Those of one element or no stride say nothing, and keep their places."""
    telling = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
    ranked = iter(sorted(telling, key=lambda axis: -abs(strides[axis])))
    return tuple(next(ranked) if axis in telling else axis for axis in range(len(shape)))


@functools.lru_cache(PLANS_KEPT)
def inverse(order: Ints) -> Ints:
    return tuple(order.index(axis) for axis in range(len(order)))


@functools.lru_cache(PLANS_KEPT)
def dense_strides(shape: Ints, order: Ints, itemsize: int) -> Ints:
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = itemsize
        itemsize *= max(shape[axis], 1)
    return tuple(strides)


def lie_alike(shape: Ints, strides: Ints, others: Ints) -> bool:
    return all(size == 1 or step == other for size, step, other in zip(shape, strides, others, strict=True))


def can_reshape(shape: Ints, strides: Ints, new_shape: Ints) -> bool:
    """Whether strides can show the array in the new shape: each run of evenly spaced elements is a run of its axes."""
    runs, _ = coalesce(shape, tuple(range(len(shape))), [strides])
    return {*itertools.accumulate(runs, operator.mul)} <= {*itertools.accumulate(new_shape, operator.mul)}


def sealed(array: Array, dtype: DType | type | None = None) -> Array:
    """The array in C order and read-only. Numba would compile a kernel again for each other kind of array."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


def along(axis: int, index: slice | Array) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis."""
    return (*[slice(None)] * axis, index)


def coalesce(shape: Ints, order: Ints, strides: Sequence[Ints]) -> tuple[list[int], list[list[int]]]:
    """The fewest nested loops that visit several arrays in `order`: their lengths, and each one's step per array."""
    sizes: list[int] = []
    steps: list[list[int]] = []
    for axis in order:
        if shape[axis] == 1:
            continue
        step = [of_array[axis] for of_array in strides]
        if steps and steps[-1] == [stride * shape[axis] for stride in step]:
            sizes[-1] *= shape[axis]
            steps[-1] = step
        else:
            sizes.append(shape[axis])
            steps.append(step)
    return sizes, steps
