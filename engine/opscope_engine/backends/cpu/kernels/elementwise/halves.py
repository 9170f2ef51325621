"""float16 and bfloat16, which are only stored: an op widens them to float32, and rounds its result."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.jit.scalars import Formula
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.programs import Operand, Step, Term
from opscope_engine.backends.cpu.kernels.elementwise.tile_walk import plan_walk
from opscope_engine.backends.cpu.layouts import Ints, dense_strides, lie_alike, memory_order
from opscope_engine.backends.cpu.simd import half_floats
from opscope_engine.tensors import Array, DType

Pass: TypeAlias = Callable[[Array], Array]

_FLOAT32 = np.dtype(np.float32)


class _Conversions(NamedTuple):
    widen: Formula
    narrow: Formula
    round: Formula


HALVES = {
    "float16": _Conversions(half_floats.from_float16, half_floats.to_float16, half_floats.round_to_float16),
    "bfloat16": _Conversions(half_floats.from_bfloat16, half_floats.to_bfloat16, half_floats.round_to_bfloat16),
}


def is_rounding(term: Term) -> bool:
    return isinstance(term, Step) and any(term.formula is own.round for own in HALVES.values())


def rounded(term: Term, dtype: DType) -> Term:
    """A float32 term that holds what `dtype` would."""
    if dtype.name not in HALVES:
        return term
    formula = HALVES[dtype.name].round
    source = term.reads[0] if isinstance(term, Step) and term.formula is formulas.relu else term
    return term if isinstance(source, Step) and source.formula is formula else Step(formula, _FLOAT32, (term,))


def _plan(context: Context, formula: Formula, shape: Ints, strides: Ints, source: DType, target: DType) -> Pass:
    operand, order = Operand(shape, source), memory_order(shape, strides)
    own = dense_strides(shape, order, target.itemsize)
    allocate = context.allocator(shape, target, own)
    launch = plan_walk(context, shape, order, [own, strides], [operand], [Step(formula, target, (operand,))])
    is_dense = lie_alike(shape, strides, dense_strides(shape, order, source.itemsize))

    def run(x: Array) -> Array:
        out = allocate()
        launch(out, x)
        if context.tracers and source != target and is_dense and x.size:
            context.tracers[0].note_conversion(source, target)
        return out

    return run


def _applied(context: Context, formula: Formula, x: Array, dtype: DType) -> Array:
    """The axes keep their order in memory."""
    return context.planned(_plan, formula, x.shape, x.strides, x.dtype, dtype)(x)


def widen(context: Context, x: Array) -> Array:
    return _applied(context, HALVES[x.dtype.name].widen, x, _FLOAT32)


def round_to(context: Context, x: Array, dtype: DType) -> Array:
    """From float32 to the float32 that holds what `dtype` would."""
    return _applied(context, HALVES[dtype.name].round, x, _FLOAT32) if dtype.name in HALVES else x


def narrow(context: Context, x: Array, dtype: DType) -> Array:
    """`x` must be rounded already: in a replay, it stands in for the result where that is widened again."""
    return _applied(context, HALVES[dtype.name].narrow, x, dtype)
