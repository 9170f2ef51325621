"""The fixed-point primitives that work element by element, or row by row."""

import math

import numpy as np

from opscope_engine.backends.reference.overrides import Use, override
from opscope_engine.ops.fixed.rescale import rounded
from opscope_engine.tensors import Array


@override("FixedRescale")
def rescale(use: Use, sums: Array) -> Array:
    return use.attrs["rescale"](sums)


@override("FixedTable", "FixedPairTable")
def function(use: Use, *inputs: Array) -> Array:
    return use.attrs["function"](*(x.astype(np.int64) for x in inputs))


@override("FixedRows")
def rows(use: Use, x: Array) -> Array:
    if not x.size:
        return x
    formula, limits = use.attrs["formula"](), np.iinfo(use.dtype)
    peak = x.max(-1, keepdims=True) if formula.from_peak else np.iinfo(x.dtype).max
    gaps = peak - x.astype(np.int64)
    summary = formula.summarise(formula.terms[gaps].sum(-1, keepdims=True), formula.settings)
    return np.clip(formula.finish(formula.values[gaps], *summary) + formula.zero, limits.min, limits.max)


def _steps(real: Array, low: Array | int, high: Array | int) -> Array:
    return rounded(np.fmin(np.fmax(real, low), high))


@override("FixedQuantize")
def quantize(use: Use, x: Array, scale: Array, zero: Array) -> Array:
    limits = np.iinfo(use.dtype)
    return _steps(x / scale, limits.min - zero, limits.max - zero) + zero


def quantize_blocks(blocks: Array, asymmetric: bool) -> tuple[Array, Array]:
    """For each row of a float32 matrix: its steps from zero, and the size of one."""
    low, high = (pick.reduce(blocks, 1, keepdims=True, initial=0) for pick in (np.fmin, np.fmax))
    step: Array
    if asymmetric:
        exact = np.where(low == high, 1, (high - low).astype(np.float64) / 255)
        from_low = 128 + abs(low / exact) < 127 + abs(high / exact)
        zero = _steps(np.where(from_low, -128 - low / exact, 127 - high / exact), -128, 127).astype(np.float32)
        step = exact.astype(np.float32)
        steps = _steps(blocks * (1 / step), -128 - zero, 127 - zero)
    else:
        reach = np.where(low == high, 127, np.maximum(-low, high))
        step, steps = reach / 127, _steps(blocks * (127 / reach), -127, 127)
    return steps, step


@override("FixedDynamicQuantize")
def dynamic_quantize(use: Use, x: Array) -> tuple[Array, Array]:
    axes = use.attrs["axes"]
    blocks = x.reshape(math.prod(x.shape[:-axes]), math.prod(x.shape[-axes:]))
    steps, step = quantize_blocks(blocks, use.attrs["asymmetric"])
    return steps.reshape(x.shape), step.reshape(*x.shape[:-axes], *(1,) * axes)


@override("FixedWiden")
def widen(use: Use, x: Array) -> Array:
    return x.astype(np.int8)
