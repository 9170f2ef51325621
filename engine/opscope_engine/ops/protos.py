"""Calls as ONNX messages, for shape inference, the reference backend and the ONNX writer."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, TypeProto, helper, numpy_helper

from opscope_engine.errors import InvalidError
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.registry import declaration
from opscope_engine.tensors import DType


def dtype_of(number: int) -> DType:
    """The dtype that ONNX gives this number."""
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(number))
    except KeyError:
        raise InvalidError(f"{number} is not the number of an ONNX dtype") from None


def attribute_proto(name: str, value: Any, kind: str | None = None) -> AttributeProto:
    """A non-graph attribute. Its kind follows from its value; `kind` decides for an empty list, which is else ints."""
    if isinstance(value, tuple | list):
        if not value:
            listed = kind if kind and kind.endswith("s") else "ints"
            return AttributeProto(name=name, type=getattr(AttributeProto, listed.upper()))
        plain = [_plain(name, item) for item in value]
    else:
        plain = _plain(name, value)
    try:
        return helper.make_attribute(name, plain)
    except (TypeError, ValueError) as error:
        raise InvalidError(f"ONNX cannot hold attribute {name!r}: {error}") from error


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return numpy_helper.from_array(value)
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    if isinstance(value, Real | bytes):
        return int(value) if isinstance(value, Integral) else value
    raise InvalidError(f"ONNX cannot hold attribute {name!r}, which is a {type(value).__name__}")


def node_proto(call: Call) -> NodeProto:
    """The call as a node without graph attributes. Its inputs are `x0`, `x1`, ... and its outputs `y0`, `y1`, ..."""
    declared = declaration(call.domain, call.op, call.opset)
    inputs = ["" if value is None else f"x{position}" for position, value in enumerate(call.inputs)]
    while inputs and not inputs[-1]:
        inputs.pop()
    outputs = [f"y{position}" for position in range(len(call.wanted))]
    # Some ops change meaning with the number of their outputs, so unconnected optional ones are left off.
    while len(outputs) > 1 and not call.wanted[len(outputs) - 1] and declared.outputs[-1].optional:
        outputs.pop()
    node = helper.make_node(call.op, inputs, outputs)
    for name, value in call.attrs.items():
        kind = declared.attributes[name].kind
        if not kind.startswith("graph"):
            node.attribute.append(attribute_proto(name, value, kind))
    return node


def type_proto(value: Value) -> TypeProto:
    number = 0 if value.dtype is None else helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_type_proto(number, value.shape)
