"""Reductions whose sums `onnx.reference` takes in the input's own precision."""

import math

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override, wide
from opscope_engine.tensors import Array

_TERMS = {"ReduceL1": np.abs, "ReduceL2": np.square, "ReduceSumSquare": np.square}
_FINISHES = {"ReduceL2": np.sqrt, "ReduceLogSum": np.log}


@override("ReduceSum", "ReduceMean", "ReduceLogSum", *_TERMS)
def summed(use: Use, x: Array, given: Array | None = None) -> Array:
    op, axes = use.call.op, tuple(use.attrs.get("axes", ()) if given is None else given.ravel().tolist())
    if not axes and not use.attrs.get("noop_with_empty_axes"):
        axes = tuple(range(x.ndim))
    total = np.sum(_TERMS[op](wide(x)) if op in _TERMS else wide(x), axes).reshape(use.shape)
    if op == "ReduceMean":
        return total / math.prod(x.shape[axis] for axis in axes)
    return _FINISHES[op](total) if op in _FINISHES else total
