"""Reductions and running sums. `onnx.reference` would take their sums in the input's own precision."""

import math

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.tensors import Array

_TERMS = {"ReduceL1": np.abs, "ReduceL2": np.square, "ReduceSumSquare": np.square}
_FINISHES = {"ReduceL2": np.sqrt, "ReduceLogSum": np.log}


def _axes(use: Use, x: Array, given: Array | None) -> tuple[int, ...]:
    axes = tuple(use.attrs.get("axes", ()) if given is None else given.ravel().tolist())
    return axes if axes or use.attrs.get("noop_with_empty_axes") else tuple(range(x.ndim))


@override("ReduceSum", "ReduceMean", "ReduceLogSum", *_TERMS)
def summed(use: Use, x: Array, given: Array | None = None) -> Array:
    op, axes = use.call.op, _axes(use, x, given)
    total = np.sum(_TERMS[op](wide(x)) if op in _TERMS else wide(x), axes).reshape(use.shape)
    if op == "ReduceMean":
        count = math.prod(x.shape[axis] for axis in axes)
        return (total - np.fmod(total, count)) // count if x.dtype.kind in "iu" else total / count
    return _FINISHES[op](total) if op in _FINISHES else total


@override("ReduceLogSumExp")
def log_sum_exp(use: Use, x: Array, given: Array | None = None) -> Array:
    x, axes = x.astype(np.float64), _axes(use, x, given)
    peak = np.nan_to_num(np.max(x, axes, keepdims=True, initial=-np.inf), posinf=0, neginf=0)
    return (np.log(np.sum(np.exp(x - peak), axes, keepdims=True)) + peak).reshape(use.shape)


@override("CumSum", "CumProd")
def running(use: Use, x: Array, axis: Array) -> Array:
    ufunc, step = np.add if use.call.op == "CumSum" else np.multiply, -1 if use.attrs["reverse"] else 1
    terms = np.moveaxis(x, axis.item(), 0)[::step]
    if use.attrs["exclusive"]:
        terms = np.concatenate([np.full_like(terms[:1], ufunc.identity), terms[:-1]])
    # In the input's own precision, as runtimes do.
    return np.moveaxis(ufunc.accumulate(terms, dtype=x.dtype)[::step], 0, axis.item())


@override("TopK")
def top_k(use: Use, x: Array, k: Array | None = None) -> list[Array]:
    """Among equals the lower index comes first. NaN counts as the largest value."""
    axis = use.attrs["axis"]
    if use.attrs.get("largest", 1):
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(wide(x), axis), axis, kind="stable"), axis)
    else:
        order = np.argsort(wide(x), axis, kind="stable")
    best = order.take(np.arange(use.shape[axis]), axis)
    return [np.take_along_axis(x, best, axis), best]
