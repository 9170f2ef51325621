"""The table of TFLite ops. Each family's file enters its own."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.expansion import Expand, Expansion, Term
from opscope_engine.ops.op_table import OpTable
from opscope_engine.ops.operands import NotKnownYet
from opscope_engine.ops.tflite.integer import quantised_expansion
from opscope_engine.ops.tflite.options import attributes_of
from opscope_engine.tensors import DType

OPS = OpTable()

_Function = TypeVar("_Function", bound=Expand)
_NOTHING: Mapping[str, Any] = MappingProxyType({})


def op(
    *names: str,
    int32: str = "",
    defaults: Mapping[str, Any] = _NOTHING,
    attributes: Mapping[str, Attribute] | None = None,
    **signature: str,
) -> Callable[[_Function], _Function]:
    """As `OpTable.op`, for the float form of ops. A builtin's attributes are the fields of its options.

    `defaults` stand in for the wire's where those are of no use, as a stride of 0 is. `int32` names the inputs that
    LiteRT reads as no other type.
    """

    def register(function: _Function) -> _Function:
        for name in names:
            declared = dict(attributes_of(name) if attributes is None else attributes)
            for key in declared.keys() & defaults.keys():
                declared[key] = replace(declared[key], default=defaults[key])
            OPS.op(name, attributes=declared, **signature)(_for_any_arithmetic(function))
            slots = tuple(
                replace(slot, dtypes=(np.dtype(np.int32),)) if slot.name in int32.split() else slot
                for slot in OPS.declarations[name].inputs
            )
            OPS.declarations[name] = replace(OPS.declarations[name], inputs=slots)
        return function

    return register


def _for_any_arithmetic(function: Expand) -> Expand:
    @wraps(function)
    def expand(g: Expansion, *inputs: Term | None) -> Term | Sequence[Term | None]:
        try:
            return (quantised_expansion(g, inputs) or function)(g, *inputs)
        except NotKnownYet:
            return [Term(dtype=_dtype_of_input(g) if stated.dtype is None else stated.dtype) for stated in g.stated]

    return expand


def _dtype_of_input(g: Expansion) -> DType | None:
    """For the families whose outputs have the dtype of the slot named `input`."""
    declaration = OPS.declarations[g.op]
    if declaration.family not in ("Convolution", "MatMul", "Movement", "Shape"):
        return None
    return next(
        (x.dtype for slot, x in zip(declaration.inputs, g.inputs, strict=False) if x and slot.name == "input"), None
    )
