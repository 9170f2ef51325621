"""Apply an elementwise expression to every element of its operands, with broadcasting."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import TypeAlias

import numpy as np

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit.scalars import Formula
from opscope_engine.backends.cpu.kernels.elementwise.halves import is_rounding
from opscope_engine.backends.cpu.kernels.elementwise.programs import Operand, Step, Term, terms_under
from opscope_engine.backends.cpu.kernels.elementwise.tile_walk import plan_walk
from opscope_engine.backends.cpu.layouts import Ints, by_strides, dense_strides, memory_order
from opscope_engine.backends.cpu.operands import dtype_of, numeric, shape_of
from opscope_engine.backends.protocol import Kernel, named, traceable
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType

Builder: TypeAlias = Callable[..., Step | None]
"""From the call, the result's dtype and a term for each input to the op's expression; `None` if it has none."""

EXPRESSIONS: dict[str, Builder] = {}

_strides_of = attrgetter("strides")


def _broadcast_strides(shape: Ints, strides: Ints, rank: int) -> Ints:
    own = [0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True)]
    return ((0,) * rank + tuple(own))[len(own) :]


def _plan(context: Context, root: Term, shape: Ints, given: Sequence[Ints]) -> tuple[Callable[[], Array], Launch]:
    """The result lies in memory in the order of the largest operand."""
    operands, steps = terms_under(root)
    strides = [_broadcast_strides(operand.shape, own, len(shape)) for operand, own in zip(operands, given, strict=True)]
    leader = max(strides, key=lambda steps: math.prod(size for size, step in zip(shape, steps, strict=True) if step))
    order = memory_order(shape, leader)
    out_strides = dense_strides(shape, order, root.dtype.itemsize)
    launch = plan_walk(context, shape, order, [out_strides, *strides], operands, steps)
    return context.allocator(shape, root.dtype, out_strides), launch


def _plan_formula(
    context: Context, formula: Formula, dtype: DType, *arrays: tuple[Ints, Ints, DType]
) -> tuple[Callable[[], Array], Launch]:
    root = Step(formula, dtype, tuple(Operand(shape, own) for shape, _, own in arrays))
    shapes, strides, _ = zip(*arrays, strict=True)
    return _plan(context, root, np.broadcast_shapes(*shapes), strides)


def apply(context: Context, formula: Formula, dtype: DType, *operands: Array) -> Array:
    """`formula(*operands)` as a new array of `dtype`, for up to three arrays."""
    allocate, launch = context.planned(
        _plan_formula, formula, dtype, *[(x.shape, x.strides, x.dtype) for x in operands]
    )
    out = allocate()
    launch(out, *operands)
    return out


def expression_kernel(context: Context, root: Term, shape: Ints) -> Kernel:
    operands, steps = terms_under(root)
    constants = tuple(operand.data for operand in operands if operand.position is None)
    numbers = iter(range(len(constants)))
    places = [next(numbers) if operand.position is None else len(constants) + operand.position for operand in operands]
    pick = itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))
    plan = by_strides(lambda *strides: _plan(context, root, shape, strides))

    def run(*inputs: Array) -> Array:
        arrays = pick(constants + inputs)
        allocate, launch = plan(*map(_strides_of, arrays))
        out = allocate()
        launch(out, *arrays)
        return out

    return named(f"map {formula_names(steps) or 'rounding'}", traceable(run))


def formula_names(steps: Sequence[Step]) -> str:
    return " + ".join(step.formula.__name__.strip("_") for step in steps if not is_rounding(step))


def operand_of(value: Value | None, position: int) -> Operand | None:
    return None if value is None else Operand(shape_of(value), dtype_of(value), position, value.data)


def expression(*ops: str) -> Callable[[Builder], Builder]:
    """Say how these ops are written as an expression, which lets them join a fused chain."""

    def register(builder: Builder) -> Builder:
        EXPRESSIONS.update(dict.fromkeys(ops, builder))
        return builder

    return register


def expression_of(call: Call, output: Value) -> Step | None:
    terms = [operand_of(value, position) for position, value in enumerate(call.inputs)]
    return EXPRESSIONS[call.op](call, dtype_of(output), *terms)


def bind_expression(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    root = expression_of(call, outputs[0])
    assert root is not None
    return expression_kernel(context, root, shape_of(outputs[0]))


def elementwise(*ops: str) -> Callable[[Builder], Builder]:
    """Like `expression`, for ops that always have one. It is then their kernel too."""
    numeric(*ops)(bind_expression)
    return expression(*ops)
