"""The fixed-point primitives: what each takes and gives. Pictures are NHWC."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from opscope_engine.errors import ShapeError
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, ShapeRule, Slot
from opscope_engine.ops.primitives import primitive
from opscope_engine.ops.rules.operands import (
    at_least_rank,
    broadcast,
    described,
    differ,
    expect_shape,
    numbers,
    operand,
    ranked,
)
from opscope_engine.ops.windows import output_sizes
from opscope_engine.tensors import Dim, DType, Shape

_PICTURE = "[batch, height, width, channels]"
_SUM = np.dtype(np.int32)
_DTYPES = {
    "byte": ("int8", "uint8"),
    "short": ("int8", "uint8", "int16"),
    "sum": ("int32",),
    "long": ("int32", "int64"),
    "real": ("float32",),
}


def _elements(shape: Shape | None) -> int:
    sizes = numbers(shape)
    return 0 if sizes is None else math.prod(sizes)


def _declare(
    op: str, inputs: dict[str, str], outputs: int = 1, cost: Callable[[Call], int] = lambda call: 1
) -> Callable[[ShapeRule], ShapeRule]:
    """`inputs` gives each slot's kind of dtype, and `cost` the operations for each element of the output."""

    def flops(call: Call, results: Sequence[Value]) -> int:
        return cost(call) * _elements(results[0].shape)

    def register(rule: ShapeRule) -> ShapeRule:
        slots = tuple(
            Slot(name, name, optional=name == "bias", dtypes=tuple(map(np.dtype, _DTYPES[kind])))
            for name, kind in inputs.items()
        )
        results = (Slot("y", "y", mixed=True),) * outputs
        primitive(Declaration(op, "Quantization", slots, results, {}, rule, flops))
        return rule

    return register


def _check_count(call: Call, count: int, channels: Dim, what: str) -> None:
    if count != 1 and differ(count, channels):
        raise ShapeError(f"there are {count} {what} for the {channels} channels made from {described(call, 0)}")


def _product_dtype(call: Call, channels: Dim) -> DType:
    expect_shape(call, 2, (channels,), "a bias for each output channel")
    _check_count(call, np.size(call.attrs["w_zero"]), channels, "zero points")
    if (rescale := call.attrs["rescale"]) is None:
        return _SUM
    _check_count(call, rescale.factors.size, channels, "scales")
    return rescale.dtype


def _terms_from(axis: int) -> Callable[[Call], int]:
    return lambda call: 2 * _elements((operand(call, 1).shape or (None,))[axis:])


@_declare("FixedConv", {"x": "short", "w": "byte", "bias": "sum"}, cost=_terms_from(1))
def conv(call: Call) -> Value:
    """`rescale(Σ (x − x_zero) × (w − w_zero) + bias)`, summed in 32 bits that wrap. The sizes decide the groups.

    `window` holds ONNX's attributes for that. `rescale` rounds twice and gives bytes, or is `None` for the bare sums.
    """
    batch, height, width, channels = ranked(call, 0, 4, _PICTURE)
    filters, *kernel, per_group = ranked(call, 1, 4, "[filters, height, width, channels]")
    if 0 in (filters, per_group, channels):
        raise ShapeError(f"input {described(call, 0)} or weight {described(call, 1)} has no channels")
    if isinstance(channels, int) and isinstance(per_group, int):
        groups, left_over = divmod(channels, per_group)
        if left_over or (isinstance(filters, int) and filters % groups):
            raise ShapeError(
                f"input {described(call, 0)} has {channels} channels, which do not fit weight {described(call, 1)}: "
                f"it has {filters} filters of {per_group} channels"
            )
    sizes = output_sizes(call.attrs["window"], (height, width), tuple(kernel))
    return Value((batch, *sizes, filters), _product_dtype(call, filters))


@_declare("FixedMatMul", {"x": "short", "w": "byte", "bias": "sum"}, cost=_terms_from(-1))
def matmul(call: Call) -> Value:
    """As `FixedConv`, for `x [..., rows, depth]` and `w [..., columns, depth]`."""
    left, right = at_least_rank(call, 0, 2), at_least_rank(call, 1, 2)
    if left is None or right is None:
        return Value(None, _product_dtype(call, None))
    both = f"inputs {described(call, 0)} and {described(call, 1)}"
    if differ(left[-1], right[-1]) or 0 in (left[-1], right[-1]):
        raise ShapeError(f"{both} cannot be multiplied: their depths are {left[-1]} and {right[-1]}")
    batch = broadcast(call, (left[:-2], right[:-2]), f"the batch axes of {both}") or ()
    return Value((*batch, left[-2], right[-2]), _product_dtype(call, right[-2]))


@_declare("FixedRescale", {"sums": "long"})
def rescale(call: Call) -> Value:
    """`rescale(sums)`."""
    shape, how = operand(call, 0).shape, call.attrs["rescale"]
    _check_count(call, how.factors.size, None if shape is None else (1, *shape)[-1], "scales")
    return Value(shape, how.dtype)


@_declare("FixedTable", {"x": "short"})
def table(call: Call) -> Value:
    """`function(x)` as `dtype`. The function takes int64 arrays, and a backend may tabulate it."""
    return Value(operand(call, 0).shape, call.attrs["dtype"])


@_declare("FixedPairTable", {"a": "byte", "b": "byte"})
def pair_table(call: Call) -> Value:
    """As `FixedTable`, for a function of two bytes that gives a byte."""
    return Value(broadcast(call, (operand(call, 0).shape, operand(call, 1).shape)), call.attrs["dtype"])


@_declare("FixedRows", {"x": "short"})
def rows(call: Call) -> Value:
    """The `RowFormula` that `formula()` gives, along the last axis, as `dtype`."""
    return Value(at_least_rank(call, 0, 1), call.attrs["dtype"])


@_declare("FixedPool", {"x": "short"}, cost=lambda call: math.prod(call.attrs["kernel"]))
def pool(call: Call) -> Value:
    """A window's peak, or with `mean` its mean, half away from zero, clamped to `limits`. Padding does not count."""
    batch, height, width, channels = ranked(call, 0, 4, _PICTURE)
    sizes = output_sizes(call.attrs["window"], (height, width), call.attrs["kernel"])
    return Value((batch, *sizes, channels), operand(call, 0).dtype)


@_declare("FixedBilinear", {"x": "short"}, cost=lambda call: 8)
def bilinear(call: Call) -> Value:
    """Resized to `sizes`, as `bilinear.neighbours` says."""
    batch, height, width, channels = ranked(call, 0, 4, _PICTURE)
    if 0 in (height, width, *call.attrs["sizes"]):
        raise ShapeError(f"neither input {described(call, 0)} nor the new size may be empty")
    return Value((batch, *call.attrs["sizes"], channels), operand(call, 0).dtype)


@_declare("FixedQuantize", {"x": "real", "scale": "real", "zero": "sum"})
def quantize(call: Call) -> Value:
    """`round(x / scale) + zero`, half away from zero, saturated to `dtype`. NaN gives the lowest value."""
    return Value(broadcast(call, [operand(call, position).shape for position in range(3)]), call.attrs["dtype"])


@_declare("FixedDynamicQuantize", {"x": "real"}, outputs=2)
def dynamic_quantize(call: Call) -> list[Value]:
    """Each block of the last `axes` axes in 8 bits of its own: the steps from zero as int16, and a step's size.

    With `asymmetric` the steps span the block's range, and otherwise its largest magnitude either way.
    """
    axes = call.attrs["axes"]
    shape = at_least_rank(call, 0, axes)
    blocks = None if shape is None else (*shape[:-axes], *(1,) * axes)
    return [Value(shape, np.dtype(np.int16)), Value(blocks, np.dtype(np.float32))]
