"""Einsum, as batched matrix products of the operands from left to right."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from opscope_engine.backends.cpu.channels_last import dtypes
from opscope_engine.backends.cpu.context import Context
from opscope_engine.backends.cpu.kernels.matmul.matmul import pack_matrices, plan_matmul
from opscope_engine.backends.cpu.operands import shape_of
from opscope_engine.backends.cpu.registry import kernel
from opscope_engine.backends.protocol import Kernel
from opscope_engine.ops.call import Call, Value
from opscope_engine.tensors import Array, DType


@dataclass(frozen=True)
class _Term:
    """An operand or a partial result. Its labels are distinct, and none has size 1, so nothing needs broadcasting."""

    labels: list[str]
    compute: Callable[[Sequence[Array]], Array]


def _labels(text: str, rank: int) -> list[str]:
    """A label for each axis. Those under an ellipsis are numbered from the right, which is how they broadcast."""
    head, dots, tail = text.partition("...")
    hidden = rank - len(head + tail) if dots else 0
    return [*head, *(str(number) for number in range(hidden, 0, -1)), *tail]


def _result_text(equation: str) -> str:
    terms, arrow, result = equation.partition("->")
    if arrow:
        return result
    letters = re.findall("[A-Za-z]", terms)
    return "..." + "".join(sorted(letter for letter in letters if letters.count(letter) == 1))


def _operand(position: int, labels: list[str], shape: tuple[int, ...]) -> _Term:
    """A view of an input, without axes of size 1, and along the diagonal of those that share a label."""
    distinct = {label: size for label, size in zip(labels, shape, strict=True) if size != 1}

    def view(inputs: Sequence[Array]) -> Array:
        array = inputs[position]
        steps = list(zip(labels, array.strides, strict=True))
        strides = [sum(step for own, step in steps if own == label) for label in distinct]
        return np.lib.stride_tricks.as_strided(array, list(distinct.values()), strides, writeable=False)

    return _Term(list(distinct), view)


def _as_matrices(term: _Term, groups: Sequence[list[str]], size: dict[str, int]) -> tuple[list[int], list[int]]:
    """The order of axes and the shape that make each group of labels one axis."""
    order = [term.labels.index(label) for group in groups for label in group]
    return order, [math.prod(size[label] for label in group) for group in groups]


def _product(context: Context, dtype: DType, a: _Term, b: _Term, kept: Collection[str], size: dict[str, int]) -> _Term:
    """Sums over the labels that both terms have, but for those `kept`."""
    batch = [label for label in a.labels if label in b.labels and label in kept]
    summed = [label for label in a.labels if label in b.labels and label not in kept]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    a_order, a_shape = _as_matrices(a, (batch, rows, summed), size)
    b_order, b_shape = _as_matrices(b, (batch, summed, columns), size)
    multiply = plan_matmul(context, dtype, a_shape, b_shape)
    labels = batch + rows + columns

    def compute(inputs: Sequence[Array]) -> Array:
        left = a.compute(inputs).transpose(a_order).reshape(a_shape)
        right = b.compute(inputs).transpose(b_order).reshape(b_shape)
        return multiply(left, pack_matrices(right, dtype)).reshape([size[label] for label in labels])

    return _Term(labels, compute)


def _summed(context: Context, dtype: DType, term: _Term, kept: Collection[str], size: dict[str, int]) -> _Term:
    """Sums over all labels but those `kept`, as a product with ones."""
    dropped = [label for label in term.labels if label not in kept]
    if not dropped:
        return term
    ones = np.broadcast_to(dtype.type(1), [size[label] for label in dropped])
    return _product(context, dtype, term, _Term(dropped, lambda inputs: ones), kept, size)


@kernel("Einsum")
def bind_einsum(call: Call, outputs: tuple[Value, ...], context: Context) -> Kernel:
    stored, dtype = dtypes(call.inputs[0])
    equation, shape = call.attrs["equation"].replace(" ", ""), shape_of(outputs[0])
    shapes = [shape_of(value) for value in call.inputs]
    if any(0 in own for own in shapes):
        return lambda *inputs: np.zeros(shape, stored)
    labels = [_labels(text, len(own)) for text, own in zip(equation.partition("->")[0].split(","), shapes, strict=True)]
    size = {label: n for pair in zip(labels, shapes, strict=True) for label, n in zip(*pair, strict=True) if n != 1}
    result = [label for label in _labels(_result_text(equation), len(shape)) if label in size]
    terms = [_operand(position, labels[position], own) for position, own in enumerate(shapes)]

    def still_needed(first: int) -> set[str]:
        return set(result).union(*(term.labels for term in terms[first:]))

    total = _summed(context, dtype, terms[0], still_needed(1), size)
    for position in range(1, len(terms)):
        kept = still_needed(position + 1)
        term = _summed(context, dtype, terms[position], kept.union(total.labels), size)
        total = _product(context, dtype, total, term, kept, size)
    order = [total.labels.index(label) for label in result]
    return lambda *inputs: total.compute(inputs).transpose(order).reshape(shape).astype(stored, copy=False)
