"""If, Loop and Scan: their outputs follow from those of their bodies."""

from collections.abc import Sequence

import numpy as np

from opscope_engine.containers import is_nothing, is_sequence
from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.ops.call import Body, Call, Value
from opscope_engine.ops.rules.operands import (
    at_least_rank,
    axis_of,
    better,
    described,
    differ,
    expect_shape,
    operand,
    positive,
)
from opscope_engine.ops.rules.table import rule
from opscope_engine.tensors import Dim, Shape, dtype_text

_TRUE = Value((), np.dtype(bool), np.array(True))


def checked_body(call: Call, name: str, inputs: int, outputs: int) -> Body:
    body = call.attrs[name]
    if (body.input_count, body.output_count) != (inputs, outputs):
        raise InvalidError(
            f"{name} must have {inputs} inputs and {outputs} outputs, "
            f"but has {body.input_count} and {body.output_count}"
        )
    return body


def element(call: Call, position: int) -> Dim:
    """The one element of a condition or a count, which may have any rank."""
    value = operand(call, position)
    if any(differ(size, 1) for size in value.shape or ()):
        raise ShapeError(f"input {described(call, position)} must have one element")
    return None if value.data is None else value.data.item()


def either(a: Value, b: Value, what: str) -> Value:
    """What is known of a tensor that is one of two."""
    a, b = (Value() if is_nothing(value.dtype) else value for value in (a, b))
    if a.dtype is not None and b.dtype is not None and a.dtype != b.dtype:
        raise ShapeError(f"{what} is {dtype_text(a.dtype)} in one place and {dtype_text(b.dtype)} in the other")
    dtype = b.dtype if a.dtype is None else a.dtype
    if is_sequence(dtype) and a.shape and b.shape and a.shape != b.shape and (0,) in (a.shape, b.shape):
        # An empty sequence has no say in the shape of its tensors.
        return Value((None, *(b.shape if a.shape == (0,) else a.shape)[1:]), dtype)
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return Value(None, dtype)
    return Value(tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)), dtype)


@rule("If", family="Control")
def branch(call: Call) -> Sequence[Value]:
    condition = element(call, 0)
    then, otherwise = (
        checked_body(call, name, 0, len(call.wanted)).infer(()) for name in ("then_branch", "else_branch")
    )
    merged = [
        either(a, b, f"output {position} of the branches")
        for position, (a, b) in enumerate(zip(then, otherwise, strict=True))
    ]
    if not isinstance(condition, int):
        return merged
    return then if condition else otherwise


def iterate(
    body: Body, before: Sequence[Value], initial: Sequence[Value], after: Sequence[Value], skipped: int
) -> tuple[list[Value], Sequence[Value]]:
    """The carried values and the body's outputs, in a form that holds for every iteration.

    The carried values lie between `before` and `after` in the body's inputs, and follow `skipped` of its outputs.
    """
    carried = [Value(value.shape, value.dtype) for value in initial]
    for _ in range(2):
        outputs = body.infer([*before, *carried, *after])
        pairs = enumerate(zip(carried, outputs[skipped:], strict=False))
        merged = [either(old, new, f"carried value {position}") for position, (old, new) in pairs]
        if all(old.shape == new.shape for old, new in zip(carried, merged, strict=True)):
            return merged, outputs
        carried = merged
    return [Value(None, value.dtype) for value in carried], [Value(None, value.dtype) for value in outputs]


def _stacked(value: Value, axis: int, count: Dim) -> Value:
    if value.shape is None:
        return Value(None, value.dtype)
    axis = axis_of(axis, len(value.shape) + 1, "scan output axis")
    return Value((*value.shape[:axis], count, *value.shape[axis:]), value.dtype)


def _check_carried_count(call: Call, count: int) -> None:
    if len(call.wanted) < count:
        raise InvalidError(f"it carries {count} values, but has only {len(call.wanted)} outputs")


@rule("Loop", family="Control")
def loop(call: Call) -> list[Value]:
    trips, condition = element(call, 0), element(call, 1) if call.input(1) else True
    initial = [operand(call, position) for position in range(2, len(call.inputs))]
    _check_carried_count(call, len(initial))
    body = checked_body(call, "body", 2 + len(initial), 1 + len(call.wanted))
    carried, outputs = iterate(body, [Value((), np.dtype(np.int64)), _TRUE], initial, [], skipped=1)
    again = outputs[0]
    if (again.dtype is not None and again.dtype.kind != "b") or any(differ(size, 1) for size in again.shape or ()):
        raise ShapeError("the body's first output is the condition, and must be one bool")
    never_breaks = condition is True and again.data is not None and again.data.item() is True
    count = dims.maximum(trips, 0) if never_breaks else None
    return [*carried, *(_stacked(value, 0, count) for value in outputs[1 + len(initial) :])]


def _per_tensor(call: Call, name: str, count: int) -> tuple[int, ...]:
    values = call.attrs.get(name) or (0,) * count
    if len(values) != count:
        raise InvalidError(f"{name} {list(values)} must have {count} entries")
    if name.endswith("directions") and not set(values) <= {0, 1}:
        raise InvalidError(f"{name} {list(values)} must hold only 0 and 1")
    return values


def _unstacked(call: Call, positions: Sequence[int], axes: Sequence[int], shapes: list[Shape | None]) -> Dim:
    """Take an axis out of the shape at each position, and give its size, which all must share."""
    length: Dim = None
    for position, given in zip(positions, axes, strict=True):
        if (shape := shapes[position]) is not None:
            axis = axis_of(given, len(shape), "scan input axis")
            if differ(length, shape[axis]):
                raise ShapeError(f"input {described(call, position)} has the length {shape[axis]}, others {length}")
            length, shapes[position] = better(length, shape[axis]), shape[:axis] + shape[axis + 1 :]
    return length


@rule("Scan", family="Control")
def scan(call: Call) -> list[Value]:
    # At opset 8 the first input holds sequence lengths, and all others have a batch axis in front.
    batched = call.opset < 9
    positions = range(int(batched), len(call.inputs))
    scanned = positive(call, "num_scan_inputs")
    states = len(positions) - scanned
    if states < 0:
        raise InvalidError(f"num_scan_inputs is {scanned}, but the node has only {len(positions)} inputs")
    _check_carried_count(call, states)
    body = checked_body(call, "body", len(positions), len(call.wanted))
    _per_tensor(call, "directions" if batched else "scan_input_directions", scanned)
    _per_tensor(call, "scan_output_directions", len(call.wanted) - states)
    shapes = [at_least_rank(call, position, int(batched)) for position in range(len(call.inputs))]
    if batched:
        batch = _unstacked(call, positions, [0] * len(positions), shapes)
        expect_shape(call, 0, (batch,), "a length for each of the batch")
    length = _unstacked(call, positions[states:], _per_tensor(call, "scan_input_axes", scanned), shapes)
    inputs = [Value(shapes[position], operand(call, position).dtype) for position in positions]
    carried, outputs = iterate(body, [], inputs[:states], inputs[states:], skipped=0)
    axes = _per_tensor(call, "scan_output_axes", len(call.wanted) - states)
    results = [*carried, *(_stacked(value, axis, length) for value, axis in zip(outputs[states:], axes, strict=True))]
    return [_stacked(value, 0, batch) for value in results] if batched else results
