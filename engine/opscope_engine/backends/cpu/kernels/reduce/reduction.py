"""The Reduce ops, ArgMax and ArgMin, and running sums and products."""

import math
import operator
from collections.abc import Callable

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.scalars import Formula, like, scalar
from opscope_engine.backends.cpu.kernels.elementwise.cast import convert
from opscope_engine.backends.cpu.kernels.elementwise.mapping import apply, expression_kernel
from opscope_engine.backends.cpu.kernels.elementwise.programs import Operand, Step, constant
from opscope_engine.backends.cpu.kernels.reduce import folding
from opscope_engine.backends.cpu.kernels.reduce.folding import fold
from opscope_engine.backends.cpu.layouts import Ints, along
from opscope_engine.backends.cpu.op_settings import reduced_axes
from opscope_engine.backends.cpu.operands import FLOAT64, dtype_of, numeric, shape_of
from opscope_engine.backends.cpu.simd import transcendental
from opscope_engine.backends.protocol import Kernel, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

_WIDE = 256
"""From this many elements in a slice, a running sum adds slice to slice."""

_FOLDS = {
    "ReduceL1": folding.SUM_OF_SIZES,
    "ReduceL2": folding.SUM_OF_SQUARES,
    "ReduceLogSum": folding.SUM,
    "ReduceMax": folding.HIGHEST,
    "ReduceMean": folding.SUM,
    "ReduceMin": folding.LOWEST,
    "ReduceProd": folding.PRODUCT,
    "ReduceSum": folding.SUM,
    "ReduceSumSquare": folding.SUM_OF_SQUARES,
}


def _finisher(op: str, count: int, shape: Ints, dtype: DType, context: Context) -> Callable[[Array], Array]:
    """From the fold of `count` elements, which has this shape, to the op's result."""
    if op in ("ReduceMax", "ReduceMin"):
        return lambda total: total
    if op in ("ReduceL2", "ReduceLogSum"):
        formula: Formula = math.sqrt if op == "ReduceL2" else transcendental.log
        return lambda total: convert(context, apply(context, formula, FLOAT64, total), dtype)
    divisor = count if op == "ReduceMean" else 1
    if dtype.kind == "f":
        quotient = Step(operator.truediv, dtype, (Operand(shape, FLOAT64, 0), constant(divisor, FLOAT64)))
        return expression_kernel(context, quotient, shape)
    if divisor <= 1:
        return lambda total: total.astype(dtype)
    return lambda total: np.asarray((total - np.fmod(total, divisor)) // divisor).astype(dtype)


@numeric(*_FOLDS)
def bind_reduce(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    how, axes, shape = _FOLDS[call.op], reduced_axes(call), shape_of(outputs[0])
    count = math.prod(shape_of(call.inputs[0])[axis] for axis in axes)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape_of(call.inputs[0])))
    finish = _finisher(call.op, count, kept, dtype_of(outputs[0]), context)
    return traceable(lambda x, given=None: finish(fold(context, how, x, axes)).reshape(shape))


@scalar
def _finite_or_zero(x: float) -> float:
    return x if abs(x) < math.inf else like(x, 0)


@scalar
def _exp_of_difference(x: float, peak: float) -> float:
    return transcendental.exp(x - _finite_or_zero(peak))


@scalar
def _log_plus(total: float, peak: float) -> float:
    return math.log(total) + _finite_or_zero(peak)


@numeric("ReduceLogSumExp")
def bind_log_sum_exp(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    axes, shape, dtype = reduced_axes(call), shape_of(outputs[0]), dtype_of(outputs[0])
    working = dtype if dtype.kind == "f" else FLOAT64

    def run(x: Array, given: Array | None = None) -> Array:
        x = convert(context, x, working)
        peak = fold(context, folding.HIGHEST, x, axes)
        total = fold(context, folding.SUM, apply(context, _exp_of_difference, working, x, peak), axes)
        return convert(context, apply(context, _log_plus, working, total, peak), dtype).reshape(shape)

    return run


@numeric("ArgMax", "ArgMin")
def bind_arg_extreme(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    axis, keepdims = call.attrs["axis"], bool(call.attrs["keepdims"])
    length = shape_of(call.inputs[0])[axis]
    search = np.argmax if call.op == "ArgMax" else np.argmin
    if call.attrs.get("select_last_index"):
        return lambda x: np.asarray(length - 1 - search(np.flip(x, axis), axis, keepdims=keepdims), np.int64)
    return lambda x: np.asarray(search(x, axis, keepdims=keepdims), np.int64)


@numeric("CumSum", "CumProd")
def bind_running(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    # Each result needs the one before it, so there is only one possible order.
    ufunc = np.add if call.op == "CumSum" else np.multiply

    def run(x: Array, given: Array) -> Array:
        axis = given.item() % x.ndim
        out = np.empty_like(x)
        source, target = (np.flip(x, axis), np.flip(out, axis)) if call.attrs["reverse"] else (x, out)
        if call.attrs["exclusive"]:
            target[along(axis, slice(1))] = ufunc.identity
            source, target = source[along(axis, slice(-1))], target[along(axis, slice(1, None))]
        if x.size < _WIDE * x.shape[axis] or abs(x.strides[axis]) == x.itemsize:
            ufunc.accumulate(source, axis, x.dtype, target)
            return out
        # NumPy would walk down each column in turn. Whole slices give the same results, and stay in the cache.
        target[along(axis, slice(1))] = source[along(axis, slice(1))]
        terms, totals = np.moveaxis(source, axis, 0), np.moveaxis(target, axis, 0)
        for place in range(1, len(terms)):
            ufunc(totals[place - 1], terms[place], totals[place])
        return out

    return run
