"""The ops on sequences and optionals. They only handle tensors, and do so on the host for every backend."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opscope_engine.backends.protocol import Kernel, named, on_host
from opscope_engine.containers import NOTHING, SEQUENCE, element_of, is_container, is_nothing, sequence, tensors_in
from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.memory import check_room
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.rules.operands import axis_of, operand
from opscope_engine.tensors import Array, shape_text


def _index(position: Array | None, length: int, last: int) -> int:
    index = last if position is None else int(position.item())
    if not -length <= index <= last or last < 0:
        raise InvalidError(f"a sequence of {length} tensors has no position {index}")
    return index + length if index < 0 else index


def _insert(call: Call, old: Array, tensor: Array, position: Array | None = None) -> list[Array]:
    tensors = tensors_in(old)
    tensors.insert(_index(position, len(old), len(old)), tensor)
    return tensors


def _erase(call: Call, old: Array, position: Array | None = None) -> list[Array]:
    tensors = tensors_in(old)
    del tensors[_index(position, len(old), len(old) - 1)]
    return tensors


def _split(call: Call, x: Array, split: Array | None = None) -> list[Array]:
    size = x.shape[axis := call.attrs["axis"] % x.ndim]
    before = (slice(None),) * axis
    if not call.attrs["keepdims"] and (split is None or split.tolist() == 1):
        return [x[(*before, index, ...)] for index in range(size)]
    if split is None or not split.ndim:
        each = 1 if split is None else int(split)
        return [x[(*before, slice(start, start + each))] for start in range(0, size, each)]
    return [x[(*before, slice(end - each, end))] for each, end in zip(split.tolist(), split.cumsum(), strict=True)]


def _concat(call: Call, given: Array) -> Array:
    if not (tensors := tensors_in(given)):
        raise InvalidError("the sequence is empty, so there is nothing to join")
    axis = axis_of(call.attrs["axis"], tensors[0].ndim + call.attrs["new_axis"])
    check_room(sum(tensor.nbytes for tensor in tensors))
    try:
        return np.stack(tensors, axis) if call.attrs["new_axis"] else np.concatenate(tensors, axis)
    except ValueError:
        shapes = " and ".join(list(dict.fromkeys(shape_text(tensor.shape) for tensor in tensors))[:4])
        raise ShapeError(f"tensors of the shapes {shapes} cannot be joined along axis {axis}") from None


def _value(call: Call, optional: Array) -> Array:
    if is_nothing(optional.dtype):
        raise InvalidError(f"the optional {call.input_names[0]!r} is empty")
    return optional


CONTAINER_OPS: dict[str, Callable[..., Array | list[Array]]] = {
    "SequenceEmpty": lambda call: [],
    "SequenceConstruct": lambda call, *tensors: list(tensors),
    "SequenceInsert": _insert,
    "SequenceErase": _erase,
    "SequenceAt": lambda call, given, position: tensors_in(given)[_index(position, len(given), len(given) - 1)],
    "SequenceLength": lambda call, given: np.array(len(given), np.int64),
    "SplitToSequence": _split,
    "ConcatFromSequence": _concat,
    "Optional": lambda call, value=None: NOTHING if value is None else value,
    "OptionalHasElement": lambda call, value=None: np.array(value is not None and not is_nothing(value.dtype)),
    "OptionalGetElement": _value,
}
"""Each takes the call and its inputs. A list that it gives is a sequence."""


def is_container_op(call: Call) -> bool:
    is_identity = call.op == "Identity" and is_container(operand(call, 0).dtype)
    return not call.domain and (call.op in CONTAINER_OPS or is_identity)


def bind_container_op(call: Call, outputs: tuple[Value, ...]) -> Kernel:
    compute = partial(CONTAINER_OPS.get(call.op, lambda call, value: value), call)
    element = element_of(SEQUENCE, outputs[0].dtype)

    def run(*inputs: Any) -> Array:
        result = compute(*map(on_host, inputs))
        if not isinstance(result, list):
            return result
        assert element is not None, "the rule knows the dtypes of a run"
        return sequence(result, element)

    return named(call.op, run)
