"""Matrix products."""

import re
from collections import Counter

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import flops
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.onnx_inference import infer_with_onnx
from opscope_engine.ops.rules.operands import (
    at_least_rank,
    broadcast,
    described,
    differ,
    expect_shape,
    expect_single,
    expect_stretches,
    is_single,
    operand,
    ranked,
    with_size,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Dim, Shape

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


def _check_depth(call: Call, right_at: int, columns: Dim, rows: Dim) -> None:
    if differ(columns, rows):
        raise ShapeError(
            f"inputs {described(call, 0)} and {described(call, right_at)} cannot be multiplied: "
            f"{columns} columns meet {rows} rows"
        )


def _product_shape(call: Call, right_at: int) -> Shape | None:
    left, right = at_least_rank(call, 0, 1), at_least_rank(call, right_at, 1)
    if left is None or right is None:
        return None
    _check_depth(call, right_at, left[-1], right[-2:][0])
    subject = f"the batch axes of inputs {described(call, 0)} and {described(call, right_at)}"
    batch = broadcast(call, (left[:-2], right[:-2]), subject) or ()
    return (*batch, *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


@rule("MatMul", family="MatMul", flops=flops.matmul)
def matmul(call: Call) -> Value:
    return Value(_product_shape(call, 1))


def _check_parameter(call: Call, position: int, matrix_at: int) -> None:
    """A scale or zero point is one value, or one for each row of the left matrix or each column of the right."""
    shape, matrix = operand(call, position).shape, operand(call, matrix_at).shape
    if shape is None or matrix is None or is_single(shape):
        return
    if len(matrix) == 1:
        expect_single(call, position)
    elif len(shape) == 1:
        size, what = (matrix[-1], "column") if matrix_at else (matrix[-2], "row")
        expect_shape(call, position, (size,), f"a value for each {what} of {described(call, matrix_at)}")
    else:
        expect_stretches(call, position, with_size(matrix, len(matrix) - (2 if matrix_at else 1), 1))


@rule("MatMulInteger", family="MatMul", flops=flops.matmul)
def matmul_integer(call: Call) -> Value:
    shape = _product_shape(call, 1)
    _check_parameter(call, 2, 0)
    _check_parameter(call, 3, 1)
    return Value(shape)


@rule("QLinearMatMul", family="MatMul", flops=flops.matmul)
def qlinear_matmul(call: Call) -> Value:
    shape = _product_shape(call, 3)
    for position, matrix_at in ((1, 0), (2, 0), (4, 3), (5, 3)):
        _check_parameter(call, position, matrix_at)
    expect_single(call, 6, 7)
    return Value(shape)


@rule("Gemm", family="MatMul", flops=flops.matmul)
def gemm(call: Call) -> Value:
    left = at_least_rank(call, 0, 1) if call.opset >= 29 else ranked(call, 0, 2, "a matrix")
    right = ranked(call, 1, 2, "a matrix")
    if left is None:
        return Value()
    *rows, left_depth = (*left[:-2], *left[-2:][::-1]) if call.attrs["transA"] else left
    right_depth, columns = right[::-1] if call.attrs["transB"] else right
    _check_depth(call, 1, left_depth, right_depth)
    expect_stretches(call, 2, (*rows, columns))
    return Value((*rows, columns))


@rule("Det", family="MatMul")
def det(call: Call) -> Value:
    shape = at_least_rank(call, 0, 2)
    if shape is not None and differ(*shape[-2:]):
        raise ShapeError(f"input {described(call, 0)} must hold square matrices")
    return Value(None if shape is None else shape[:-2])


def _parse_equation(call: Call) -> tuple[list[str], str]:
    equation = call.attrs["equation"]
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(_TERM.fullmatch(term) for term in (*terms, result)):
        raise InvalidError(f"equation {equation!r} must be terms of letters, each with at most one '...'")
    if len(terms) != len(call.inputs):
        raise InvalidError(f"equation {equation!r} has {len(terms)} terms, but the node has {len(call.inputs)} inputs")
    counts = Counter(filter(str.isalpha, left))
    if not arrow:
        result = "..." + "".join(sorted(letter for letter, count in counts.items() if count == 1))
    letters = result.replace("...", "")
    if len(set(letters)) != len(letters) or not set(letters) <= set(counts):
        raise InvalidError(f"each output letter of equation {equation!r} must occur once there, and in an input")
    return terms, result


@rule("Einsum", family="MatMul", flops=flops.einsum)
def einsum(call: Call) -> Value:
    terms, result = _parse_equation(call)
    sizes: dict[str, list[Shape | None]] = {"...": [()]}
    for position, term in enumerate(terms):
        head, dots, tail = term.partition("...")
        if dots:
            shape = at_least_rank(call, position, len(head + tail))
        else:
            shape = ranked(call, position, len(head), f"its term is {term!r}")
        if shape is None:
            return Value()
        rest = len(shape) - len(tail)
        sizes["..."].append(shape[len(head) : rest])
        own: dict[str, Dim] = {}
        for letter, size in zip(head + tail, shape[: len(head)] + shape[rest:], strict=True):
            if differ(own.setdefault(letter, size), size):
                raise ShapeError(f"the axes {letter!r} of input {described(call, position)} must have one size")
            sizes.setdefault(letter, []).append((size,))
    inputs = " and ".join(described(call, position) for position in range(len(terms)))
    joined = {label: broadcast(call, found, f"the axes {label!r} of {inputs}") or () for label, found in sizes.items()}
    if joined["..."] and "..." not in result:
        raise InvalidError(f"the output of equation {call.attrs['equation']!r} needs a '...', as its inputs have one")
    return Value(tuple(size for label in re.findall(r"\.\.\.|\w", result) for size in joined[label]))


rule("GroupedMatMul", family="MatMul", flops=flops.matmul)(infer_with_onnx)
