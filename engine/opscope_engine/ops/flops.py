"""How much arithmetic an ONNX op does. A multiply-add counts 2, and any other function of an element 1."""

import math
from collections.abc import Sequence

from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import FlopRule


def _count(value: Value | None, start: int = 0, stop: int | None = None) -> int:
    """The product of a run of sizes, or 0 if one is unknown."""
    if value is None or value.shape is None:
        return 0
    return math.prod(size if isinstance(size, int) else 0 for size in value.shape[start:stop])


def _per_output(call: Call, outputs: Sequence[Value]) -> int:
    return _count(outputs[0])


def _per_input(call: Call, outputs: Sequence[Value]) -> int:
    return _count(call.input(0))


def _convolution(call: Call, outputs: Sequence[Value]) -> int:
    weight = call.input(3 if call.op == "QLinearConv" else 1)
    positions = call.input(0) if call.op == "ConvTranspose" else outputs[0]
    return 2 * _count(positions) * _count(weight, 1)


def _matmul(call: Call, outputs: Sequence[Value]) -> int:
    depth = _count(call.input(0), -2, -1) if call.attrs.get("transA") else _count(call.input(0), -1)
    return 2 * _count(outputs[0]) * depth


def _einsum(call: Call, outputs: Sequence[Value]) -> int:
    terms = call.attrs["equation"].replace(" ", "").split("->")[0].split(",")
    sizes: dict[str | int, int] = {}
    for term, value in zip(terms, call.inputs, strict=True):
        if value is None or value.shape is None or not _count(value):
            return 0
        head, _, tail = term.partition("...")
        labels: list[str | int] = [*head, *range(len(head) + len(tail) - len(value.shape), 0), *tail]
        for axis, label in enumerate(labels):
            sizes[label] = max(sizes.get(label, 1), _count(value, axis, axis + 1))
    return min(len(terms), 2) * math.prod(sizes.values())


def _attention(call: Call, outputs: Sequence[Value]) -> int:
    keys = _count(call.input(1), -2, -1) + _count(call.input(4), -2, -1)
    return 2 * keys * (_count(call.input(0)) + _count(outputs[0]))


def _pooling(call: Call, outputs: Sequence[Value]) -> int:
    return _count(outputs[0]) * math.prod(call.attrs["kernel_shape"])


def _recurrent(call: Call, outputs: Sequence[Value]) -> int:
    return 2 * _count(call.input(0), 0, 2) * (_count(call.input(1)) + _count(call.input(2)))


def _normalization(call: Call, outputs: Sequence[Value]) -> int:
    """A scale and a shift; and but for a batch norm, whose statistics are given, a mean and a variance."""
    return (2 if call.op == "BatchNormalization" else 5) * _count(call.input(0))


_BY_OP: dict[str, FlopRule] = {
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul", "Gemm", "GroupedMatMul"), _matmul),
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), _pooling),
    "Einsum": _einsum,
    "Attention": _attention,
}
_BY_FAMILY: dict[str, FlopRule] = {
    "UnaryOp": _per_output,
    "BinaryOp": _per_output,
    "Quantization": _per_output,
    "Convolution": _convolution,
    "Pooling": _per_input,
    "Reduction": _per_input,
    "Normalization": _normalization,
    "Recurrent": _recurrent,
}


def flop_rule(op: str, family: str) -> FlopRule | None:
    return _BY_OP.get(op) or _BY_FAMILY.get(family)
