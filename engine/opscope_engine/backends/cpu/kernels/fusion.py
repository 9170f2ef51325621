"""Chains of float32 ops as one kernel: elementwise ops by themselves, or after a convolution or a matrix product."""

import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.conv.convolution import bind_convolution, convolution_result
from opscope_engine.backends.cpu.kernels.elementwise import formulas
from opscope_engine.backends.cpu.kernels.elementwise.mapping import EXPRESSIONS, expression_kernel, operand_of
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
from opscope_engine.backends.cpu.operands import FLOAT32, shape_of
from opscope_engine.backends.cpu.registry import fuser
from opscope_engine.backends.cpu.simd import transcendental
from opscope_engine.backends.protocol import Fusion, Kernel, Link

_MOST_STEPS = 16
_MOST_OPERANDS = 32


def _longest_expression(
    chain: Sequence[Link], head: Operand | None, accepts: Callable[[Operand], bool]
) -> tuple[int, Term] | None:
    """How many links can be fused, and their expression. `head` stands for a first link that has none."""
    shape, longest = shape_of(chain[0].output), None
    terms: list[Term] = [head] if head else []
    positions = itertools.count(len(chain[0].sources) if head else 0)
    for link in chain[len(terms) :]:
        call = link.call
        if call.domain or call.op not in EXPRESSIONS or (link.output.shape, link.output.dtype) != (shape, FLOAT32):
            break
        reads = [
            operand_of(value, next(positions)) if source is None else terms[source]
            for value, source in zip(call.inputs, link.sources, strict=True)
        ]
        if (step := EXPRESSIONS[call.op](call, FLOAT32, *reads)) is None:
            break
        operands, steps = terms_under(root := _merged(step))
        if not all(operand.dtype == FLOAT32 and accepts(operand) for operand in operands) or not _fits(operands, steps):
            break
        terms.append(step)
        if link.can_end and len(terms) > 1:
            longest = len(terms), root
    return longest


def _fits(operands: Sequence[Operand], steps: Sequence[Step]) -> bool:
    """At worst each operand of several numbers needs a buffer, as does each result that waits for a reader."""
    waiting = sum(any(step in later.reads for later in steps[place + 2 :]) for place, step in enumerate(steps))
    buffers = sum(np.prod(operand.shape) != 1 for operand in operands) + waiting + 1
    return bool(buffers <= MAX_BUFFERS) and len(steps) <= _MOST_STEPS and len(operands) <= _MOST_OPERANDS


def _merged(root: Step) -> Term:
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


@fuser
def fuse_floats(chain: Sequence[Link], context: Context) -> Fusion | None:
    first, shape = chain[0], shape_of(chain[0].output)
    if first.call.domain or first.output.dtype != FLOAT32 or 0 in shape:
        return None
    if head := _head(first):
        (bind, result), own = head, Operand(shape, FLOAT32)
        found = _longest_expression(chain, own, lambda operand: result.spread(operand) is not None)
        return found and Fusion(found[0], bind(first.call, (first.output,), context, Tail(own, found[1])))
    found = _longest_expression(chain, None, lambda operand: True)
    return found and Fusion(found[0], expression_kernel(context, found[1], shape))
