"""Resource variables. A handle is a scalar of text: the variable's name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.declarations import Declaration, ShapeRule, Slot
from opscope_engine.ops.runners import RUNNERS, VARIABLE_NAMES, Results, Runnable
from opscope_engine.ops.tflite.options import DOMAIN, attributes_of
from opscope_engine.ops.tflite.table import OPS
from opscope_engine.ops.variables import Variables
from opscope_engine.tensors import Array, frozen_copy

_TEXT = np.dtype(object)
_SLOTS = {"handle": Slot("handle", "handle", dtypes=(_TEXT,)), "value": Slot("value", "value", mixed=True)}

_Action = Callable[[Call, Sequence[Array], Variables], list[Array]]


def _resource(op: str, inputs: str, outputs: str, rule: ShapeRule) -> Callable[[_Action], None]:
    def register(action: _Action) -> None:
        def runner(call: Call, arrays: Sequence[Array], run: Runnable) -> Results:
            yield from ()
            return action(call, arrays, run.variables)

        taken, given = (tuple(_SLOTS[name] for name in side.split()) for side in (inputs, outputs))
        OPS.declarations[op] = Declaration(
            op, "Control", taken, given, attributes_of(op), rule, help=action.__doc__ or ""
        )
        RUNNERS[DOMAIN, op] = runner

    return register


def _variable_name(attrs: Mapping[str, Any]) -> str:
    return "/".join(str(attrs[key]) for key in ("container", "shared_name") if attrs.get(key))


VARIABLE_NAMES[DOMAIN, "VAR_HANDLE"] = _variable_name


def _name(handle: Array) -> str:
    if handle.size != 1:
        raise ShapeError(f"its handle must be one name, as VAR_HANDLE gives, but has {handle.size} elements")
    return str(handle.item())


@_resource("VAR_HANDLE", "", "handle", lambda call: Value((), _TEXT))
def _handle(call: Call, inputs: Sequence[Array], variables: Variables) -> list[Array]:
    """Names the variable `shared_name` in `container`, which all subgraphs share."""
    return [frozen_copy(np.array(_variable_name(call.attrs), _TEXT))]


@_resource("READ_VARIABLE", "handle", "value", lambda call: Value(call.stated[0].shape, call.stated[0].dtype))
def _read(call: Call, inputs: Sequence[Array], variables: Variables) -> list[Array]:
    """The value that was last assigned to a variable."""
    if (name := _name(inputs[0])) not in variables.values:
        raise InvalidError(f"it reads the variable {name!r}, to which nothing has been assigned")
    value, dtype = variables.values[name], call.stated[0].dtype
    if dtype is not None and value.dtype != dtype:
        raise ShapeError(f"the variable {name!r} holds {value.dtype.name}, but is read as {dtype.name}")
    return [value]


@_resource("ASSIGN_VARIABLE", "handle value", "", lambda call: ())
def _assign(call: Call, inputs: Sequence[Array], variables: Variables) -> list[Array]:
    """Gives a variable a new value."""
    variables.values[_name(inputs[0])] = inputs[1]
    return []
