"""float16 and bfloat16, which are only stored: an op widens them to float32, and rounds its result."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opscope_engine.backends.cpu.context import Context, Launch
from opscope_engine.backends.cpu.jit.scalars import Formula
from opscope_engine.backends.cpu.kernels.elementwise.programs import Operand, Step, Term
from opscope_engine.backends.cpu.kernels.elementwise.tile_walk import plan_walk
from opscope_engine.backends.cpu.layouts import Ints, dense_strides, memory_order
from opscope_engine.backends.cpu.simd import half_floats
from opscope_engine.tensors import Array, DType

_FLOAT32 = np.dtype(np.float32)


class _Conversions(NamedTuple):
    widen: Formula
    narrow: Formula
    round: Formula


HALVES = {
    "float16": _Conversions(half_floats.from_float16, half_floats.to_float16, half_floats.round_to_float16),
    "bfloat16": _Conversions(half_floats.from_bfloat16, half_floats.to_bfloat16, half_floats.round_to_bfloat16),
}


def is_conversion(step: Step) -> bool:
    return any(step.formula in conversions for conversions in HALVES.values())


def widened(operand: Operand) -> Term:
    if operand.dtype.name not in HALVES:
        return operand
    if operand.data is not None:
        return Operand(operand.shape, _FLOAT32, data=operand.data.astype(_FLOAT32))
    return Step(HALVES[operand.dtype.name].widen, _FLOAT32, (operand,))


def rounded(term: Term, dtype: DType) -> Term:
    """A float32 term that holds what `dtype` would."""
    return Step(HALVES[dtype.name].round, _FLOAT32, (term,)) if dtype.name in HALVES else term


def narrowed(term: Term, dtype: DType) -> Term:
    return Step(HALVES[dtype.name].narrow, dtype, (term,)) if dtype.name in HALVES else term


def _plan(
    context: Context, shape: Ints, strides: Ints, source: DType, target: DType
) -> tuple[Callable[[], Array], Launch]:
    operand, order = Operand(shape, source), memory_order(shape, strides)
    formula = HALVES[source.name].widen if target == _FLOAT32 else HALVES[target.name].narrow
    if _FLOAT32 not in (source, target):
        raise TypeError(f"no conversion from {source} to {target}")
    step, own = Step(formula, target, (operand,)), dense_strides(shape, order, target.itemsize)
    return context.allocator(shape, target, own), plan_walk(context, shape, order, [own, strides], [operand], [step])


def recast(context: Context, x: Array, dtype: DType) -> Array:
    """From a half to float32, or back. The axes keep their order in memory."""
    allocate, launch = context.planned(_plan, x.shape, x.strides, x.dtype, dtype)
    out = allocate()
    launch(out, x)
    return out
