"""Chains of float ops as one kernel: elementwise ops by themselves, or after a convolution or a matrix product.

They compute in float32. Where an op's result is a float16 or a bfloat16, a step of the chain rounds to that.
"""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.conv.convolution import bind_convolution, convolution_result
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.halves import HALVES, is_conversion, narrowed, rounded, widened
from opscope_engine.backends.cpu.kernels.elementwise.mapping import (
    EXPRESSIONS,
    expression_kernel,
    formula_names,
    operand_of,
)
from opscope_engine.backends.cpu.kernels.elementwise.programs import (
    MAX_BUFFERS,
    Operand,
    Step,
    Term,
    rewritten,
    terms_under,
)
from opscope_engine.backends.cpu.kernels.matmul.epilogue import Result, Tail
from opscope_engine.backends.cpu.kernels.matmul.matmul import bind_gemm, bind_matmul, is_linear_layer, product_result
from opscope_engine.backends.cpu.operands import FLOAT32, dtype_of, shape_of, through_float32, widened_value
from opscope_engine.backends.cpu.registry import Binder, fuser
from opscope_engine.backends.cpu.simd import transcendental
from opscope_engine.backends.protocol import Fusion, Kernel, Link, is_traceable, named, traceable
from opscope_engine.ops.call import Value
from opscope_engine.tensors import Array, DType

_MOST_STEPS = 16
_MOST_OPERANDS = 32


def _is_float(dtype: DType | None) -> bool:
    return dtype is not None and (dtype == FLOAT32 or dtype.name in HALVES)


def _unrounded(link: Link, reads: Sequence[Term | None]) -> Term | None:
    """What a link computes in float32."""
    call = link.call
    if call.op == "Cast":
        return reads[0]
    wide = dataclasses.replace(call, inputs=tuple(value and widened_value(value) for value in call.inputs))
    return EXPRESSIONS[call.op](wide, FLOAT32, *reads)


def _longest_expression(
    chain: Sequence[Link], head: Term | None, accepts: Callable[[Operand], bool] | None = None
) -> tuple[int, Term] | None:
    """How many links can be fused, and their expression. `head` stands for a first link that has none.

    With `accepts` it is for an epilogue, which takes only float32.
    """
    shape, longest = shape_of(chain[0].output), None
    terms: list[Term] = [head] if head else []
    fusable = (lambda dtype: dtype == FLOAT32) if accepts else _is_float
    positions = itertools.count(len(chain[0].sources) if head else 0)
    for link in chain[len(terms) :]:
        call, dtype = link.call, dtype_of(link.output)
        if call.domain or call.op not in (*EXPRESSIONS, "Cast") or link.output.shape != shape:
            break
        if not fusable(dtype):
            break
        reads = [
            (operand := operand_of(value, next(positions))) and widened(operand) if source is None else terms[source]
            for value, source in zip(call.inputs, link.sources, strict=True)
        ]
        if (term := _unrounded(link, reads)) is None:
            break
        operands, steps = terms_under(root := _merged(narrowed(term, dtype)))
        if not all(fusable(own.dtype) and (not accepts or accepts(own)) for own in operands):
            break
        if not _fits(operands, steps):
            break
        terms.append(rounded(term, dtype))
        if link.can_end and len(terms) > 1 and steps:
            longest = len(terms), root
    return longest


def _fits(operands: Sequence[Operand], steps: Sequence[Step]) -> bool:
    """At worst each operand of several numbers needs a buffer, as does each result that waits for a reader."""
    waiting = sum(any(step in later.reads for later in steps[place + 2 :]) for place, step in enumerate(steps))
    buffers = sum(np.prod(operand.shape) != 1 for operand in operands) + waiting + 1
    ops = sum(not is_conversion(step) for step in steps)
    return bool(buffers <= MAX_BUFFERS) and ops <= _MOST_STEPS and len(operands) <= _MOST_OPERANDS


def _merged(root: Term) -> Term:
    """Two common pairs of steps have a formula that rounds as they do, and takes one pass."""

    def merge(step: Step) -> Step:
        for inner, other in itertools.permutations(step.reads) if len(step.reads) == 2 else ():
            if not isinstance(inner, Step):
                continue
            if (step.formula, inner.formula, inner.reads) == (operator.mul, transcendental.sigmoid, (other,)):
                return Step(formulas.silu, step.dtype, (other,))
            if (step.formula, inner.formula) == (operator.add, operator.mul) and _is_small(other):
                x, factor = sorted(inner.reads, key=_is_small)
                if _is_small(factor):
                    return Step(formulas.scale_shift, step.dtype, (x, factor, other))
        return step

    return rewritten(root, merge)


def _is_small(term: Term) -> bool:
    return isinstance(term, Operand) and term.data is not None and sum(size > 1 for size in term.shape) <= 1


def _head(link: Link) -> tuple[Callable[..., Kernel], Result] | None:
    """The binder of a link that takes a tail, and the layout of its result."""
    call = link.call
    if call.op in ("Conv", "ConvTranspose"):
        return bind_convolution, convolution_result(link.output, FLOAT32)
    if call.op == "MatMul" and len(shape_of(call.inputs[1])) > 1:
        return bind_matmul, product_result(link.output, FLOAT32)
    if call.op == "Gemm" and is_linear_layer(call, link.output):
        return bind_gemm, product_result(link.output, FLOAT32)
    return None


def _after_half_head(chain: Sequence[Link], bind: Binder, context: Context) -> Fusion | None:
    """The sums stay in float32 until one pass rounds them, and does the rest."""
    first, shape = chain[0], shape_of(chain[0].output)
    found = _longest_expression(chain, rounded(Operand(shape, FLOAT32, 0), dtype_of(first.output)))
    if not found:
        return None
    head = through_float32(bind, packs_weights=True)(first.call, (Value(shape, FLOAT32),), context)
    tail, count = expression_kernel(context, found[1], shape), len(first.sources)

    def run(*inputs: Array) -> Array:
        return tail(head(*inputs[:count]), *inputs[1:])

    name = f"{getattr(head, 'kernel_name', first.call.op)} + {formula_names(terms_under(found[1])[1])}"
    return Fusion(found[0], named(name, traceable(run) if is_traceable(head) else run))


@fuser
def fuse_floats(chain: Sequence[Link], context: Context) -> Fusion | None:
    first, shape = chain[0], shape_of(chain[0].output)
    if first.call.domain or not _is_float(first.output.dtype) or 0 in shape:
        return None
    if head := _head(first):
        (bind, result), own = head, Operand(shape, FLOAT32)
        if first.output.dtype != FLOAT32:
            return _after_half_head(chain, bind, context)
        found = _longest_expression(chain, own, lambda operand: result.spread(operand) is not None)
        return found and Fusion(found[0], bind(first.call, (first.output,), context, Tail(own, found[1])))
    found = _longest_expression(chain, None, lambda operand: True)
    return found and Fusion(found[0], expression_kernel(context, found[1], shape))
