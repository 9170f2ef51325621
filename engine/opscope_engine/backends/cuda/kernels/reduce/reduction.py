"""The Reduce ops, global pools, ArgMax and ArgMin, and softmax."""

import math
from collections.abc import Sequence

from opscope_engine.backends.cpu.op_settings import reduced_axes
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cuda.kernels.elementwise.formulas import LOG
from opscope_engine.backends.cuda.kernels.matmul.epilogue import Step, plan_program
from opscope_engine.backends.cuda.kernels.movement.rearranging import transposed
from opscope_engine.backends.cuda.kernels.reduce import rows
from opscope_engine.backends.cuda.kernels.reduce.rows import prepare_rows
from opscope_engine.backends.cuda.launching import launched
from opscope_engine.backends.cuda.memory import FLOAT32, INT64, Fetch, Shape
from opscope_engine.backends.cuda.registry import head, input_of, is_float32, kernel
from opscope_engine.ops.call import Call, Value

_FOLDS = {
    "GlobalAveragePool": rows.MEAN,
    "GlobalMaxPool": rows.HIGHEST,
    "ReduceL1": rows.SUM_OF_SIZES,
    "ReduceL2": rows.NORM,
    "ReduceLogSum": rows.SUM,
    "ReduceLogSumExp": rows.LOG_SUM_EXP,
    "ReduceMax": rows.HIGHEST,
    "ReduceMean": rows.MEAN,
    "ReduceMin": rows.LOWEST,
    "ReduceProd": rows.PRODUCT,
    "ReduceSum": rows.SUM,
    "ReduceSumSquare": rows.SUM_OF_SQUARES,
}


def _around(sizes: Shape, first: int, end: int) -> tuple[int, int, int]:
    return math.prod(sizes[:first]), math.prod(sizes[first:end]), math.prod(sizes[end:])


def reduced(x: Fetch, sizes: Shape, axes: Sequence[int], how: int, steps: Sequence[Step], shape: Shape) -> Fetch:
    """Axes that lie apart are first brought together."""
    first = min(axes, default=0)
    later = [axis for axis in range(first, len(sizes)) if axis not in axes]
    order = [*range(first), *axes, *later]
    layout = _around(tuple(sizes[axis] for axis in order), first, first + len(axes))
    launch = prepare_rows(rows.reduce_rows, *layout, how)
    return launched(launch, [transposed(x, sizes, order, FLOAT32)], shape, rest=plan_program(steps, shape))


@head("reduce_rows", *_FOLDS)
def bind_reduction(call: Call, shape: Shape, tail: Sequence[Step]) -> Fetch:
    sizes = shape_of(call.inputs[0])
    axes = range(2, len(sizes)) if call.op.startswith("Global") else reduced_axes(call)
    steps = [Step(LOG), *tail] if call.op == "ReduceLogSum" else tail
    return reduced(input_of(call, 0), sizes, axes, _FOLDS[call.op], steps, shape)


@kernel("search_rows", "ArgMax", "ArgMin", when=is_float32)
def bind_search(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    sizes, how = shape_of(call.inputs[0]), rows.HIGHEST if call.op == "ArgMax" else rows.LOWEST
    axis, last = call.attrs["axis"] % len(sizes), bool(call.attrs.get("select_last_index"))
    launch = prepare_rows(rows.search_rows, *_around(sizes, axis, axis + 1), how, last)
    return launched(launch, [input_of(call, 0)], shape_of(outputs[0]), INT64)


@kernel("softmax_rows", "Softmax", "LogSoftmax", when=is_float32)
def bind_softmax(call: Call, outputs: tuple[Value, ...]) -> Fetch:
    shape = shape_of(outputs[0])
    axis = call.attrs["axis"] % len(shape)
    # Before opset 13 a row is everything from `axis` on.
    layout = _around(shape, axis, axis + 1 if call.opset >= 13 else len(shape))
    return launched(prepare_rows(rows.softmax_rows, *layout, call.op == "LogSoftmax"), [input_of(call, 0)], shape)
