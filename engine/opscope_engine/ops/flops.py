"""FLOP rules, which a declaration names. A multiply-add counts 2, and any other function of an element 1."""

import math
from collections.abc import Sequence

from opscope_engine.ops.call import Call, Value


def elements(value: Value | None, start: int = 0, stop: int | None = None) -> int:
    """The product of a run of sizes, or 0 if one is unknown."""
    if value is None or value.shape is None:
        return 0
    return math.prod(size if isinstance(size, int) else 0 for size in value.shape[start:stop])


def per_output(call: Call, outputs: Sequence[Value]) -> int:
    return elements(outputs[0])


def per_input(call: Call, outputs: Sequence[Value]) -> int:
    return elements(call.input(0))


def convolution(call: Call, outputs: Sequence[Value]) -> int:
    weight = call.input(3 if call.op == "QLinearConv" else 1)
    positions = call.input(0) if call.op == "ConvTranspose" else outputs[0]
    return 2 * elements(positions) * elements(weight, 1)


def matmul(call: Call, outputs: Sequence[Value]) -> int:
    depth = elements(call.input(0), -2, -1) if call.attrs.get("transA") else elements(call.input(0), -1)
    return 2 * elements(outputs[0]) * depth


def einsum(call: Call, outputs: Sequence[Value]) -> int:
    terms = call.attrs["equation"].replace(" ", "").split("->")[0].split(",")
    sizes: dict[str | int, int] = {}
    for term, value in zip(terms, call.inputs, strict=True):
        if value is None or value.shape is None or not elements(value):
            return 0
        head, _, tail = term.partition("...")
        labels: list[str | int] = [*head, *range(len(head) + len(tail) - len(value.shape), 0), *tail]
        for axis, label in enumerate(labels):
            sizes[label] = max(sizes.get(label, 1), elements(value, axis, axis + 1))
    return min(len(terms), 2) * math.prod(sizes.values())


def attention(call: Call, outputs: Sequence[Value]) -> int:
    keys = elements(call.input(1), -2, -1) + elements(call.input(4), -2, -1)
    return 2 * keys * (elements(call.input(0)) + elements(outputs[0]))


def pooling(call: Call, outputs: Sequence[Value]) -> int:
    return elements(outputs[0]) * math.prod(call.attrs["kernel_shape"])


def recurrent(call: Call, outputs: Sequence[Value]) -> int:
    return 2 * elements(call.input(0), 0, 2) * (elements(call.input(1)) + elements(call.input(2)))


def normalization(call: Call, outputs: Sequence[Value]) -> int:
    """A scale and a shift; and but for a batch norm, whose statistics are given, a mean and a variance."""
    return (2 if call.op == "BatchNormalization" else 5) * elements(call.input(0))
