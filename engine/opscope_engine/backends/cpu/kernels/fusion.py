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
from opscope_engine.backends.cpu.kernels.elementwise.halves import HALVES, is_rounding, rounded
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
from opscope_engine.backends.cpu.operands import FLOAT32, dtype_of, in_float32, shape_of, with_halves
from opscope_engine.backends.cpu.registry import fuser
from opscope_engine.backends.cpu.simd import transcendental
from opscope_engine.backends.protocol import Fusion, Kernel, Link

_MOST_STEPS = 16
_MOST_OPERANDS = 32


def _is_float(link: Link) -> bool:
    return not link.call.domain and (link.output.dtype == FLOAT32 or dtype_of(link.output).name in HALVES)


def _is_fusible_cast(link: Link) -> bool:
    """Alone, a cast to the same dtype is a view. It lets a signalling NaN through, which rounding would make quiet."""
    call = link.call
    return call.op == "Cast" and (link.sources[0] is not None or dtype_of(call.inputs[0]) != link.output.dtype)


def _wide_links(chain: Sequence[Link], has_head: bool) -> list[Link]:
    """The links at the start that might be fused, with their inputs in float32."""
    links: list[Link] = []
    for link in chain:
        is_head = has_head and not links
        is_elementwise = link.call.op in EXPRESSIONS or _is_fusible_cast(link)
        if not (_is_float(link) and (is_head or is_elementwise) and link.output.shape == chain[0].output.shape):
            break
        links.append(dataclasses.replace(link, call=in_float32(link.call, packs_weights=is_head)))
    return links


def _longest_expression(
    chain: Sequence[Link], head: Term | None, accepts: Callable[[Operand], bool]
) -> tuple[int, Term] | None:
    """How many links can be fused, and their expression. `head` stands for a first link that has none."""
    longest = None
    terms: list[Term] = [head] if head else []
    positions = itertools.count(len(chain[0].sources) if head else 0)
    for link in chain[len(terms) :]:
        call = link.call
        reads = [
            operand_of(value, next(positions)) if source is None else terms[source]
            for value, source in zip(call.inputs, link.sources, strict=True)
        ]
        if (term := reads[0] if call.op == "Cast" else EXPRESSIONS[call.op](call, FLOAT32, *reads)) is None:
            break
        terms.append(rounded(term, dtype_of(link.output)))
        operands, steps = terms_under(root := _merged(terms[-1]))
        if not all(operand.dtype == FLOAT32 and accepts(operand) for operand in operands) or not _fits(operands, steps):
            break
        if link.can_end and len(terms) > 1 and steps:
            longest = len(terms), root
    return longest


def _fits(operands: Sequence[Operand], steps: Sequence[Step]) -> bool:
    """At worst each operand of several numbers needs a buffer, as does each result that waits for a reader."""
    waiting = sum(any(step in later.reads for later in steps[place + 2 :]) for place, step in enumerate(steps))
    buffers = sum(np.prod(operand.shape) != 1 for operand in operands) + waiting + 1
    ops = sum(not is_rounding(step) for step in steps)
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


@fuser
def fuse_floats(chain: Sequence[Link], context: Context) -> Fusion | None:
    first, shape = chain[0], shape_of(chain[0].output)
    if not _is_float(first) or 0 in shape:
        return None
    head, sums = _head(first), Operand(shape, FLOAT32)
    links = _wide_links(chain, head is not None)
    start = rounded(sums, dtype_of(first.output)) if head else None
    if not (
        found := _longest_expression(links, start, lambda operand: not head or head[1].spread(operand) is not None)
    ):
        return None
    length, root = found
    if head:
        wide = head[0](links[0].call, (first.output,), context, Tail(sums, root))
    else:
        wide = expression_kernel(context, root, shape)
    inputs = [
        (given, taken)
        for link, widened in zip(chain[:length], links, strict=False)
        for given, taken, source in zip(link.call.inputs, widened.call.inputs, link.sources, strict=True)
        if source is None
    ]
    return Fusion(length, with_halves(context, wide, inputs, [chain[length - 1].output], is_rounded=True))
