"""ONNX's own shape inference, for the ops that have no rule of ours."""

import re

import onnx
from onnx import helper, numpy_helper, shape_inference

from opscope_engine.errors import ShapeError
from opscope_engine.ops.call import Call, Value
from opscope_engine.ops.protos import dtype_of, node_proto, type_proto
from opscope_engine.ops.registry import declaration
from opscope_engine.tensors import Dim, shape_text


def infer_with_onnx(call: Call) -> list[Value]:
    given = {position: value for position, value in enumerate(call.inputs) if value is not None}
    if any(value.dtype is None for value in given.values()):
        return []
    reads = declaration(call.domain, call.op, call.opset).reads
    types = {f"x{position}": type_proto(value) for position, value in given.items()}
    data = {
        f"x{position}": numpy_helper.from_array(value.data)
        for position, value in given.items()
        if position in reads and value.data is not None and value.data.dtype != object
    }
    node = node_proto(call)
    schema = onnx.defs.get_schema(call.op, call.opset)
    try:
        inferred = shape_inference.infer_node_outputs(
            schema, node, types, data, opset_imports=[helper.make_opsetid("", call.opset)]
        )
    except (shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        inputs = ", ".join(f"{call.input_names[at]!r} {shape_text(value.shape)}" for at, value in given.items())
        cause = re.sub(r"\[\w+Error\] ?", "", str(error)).strip()
        raise ShapeError(f"{cause} (inputs: {inputs or 'none'})") from error
    symbols = {dim: dim for value in given.values() for dim in value.shape or () if isinstance(dim, str)}
    return [_value(inferred[name].tensor_type, symbols) if name in inferred else Value() for name in node.output]


def _value(tensor: onnx.TypeProto.Tensor, symbols: dict[str, str]) -> Value:
    """`symbols` turns the text of a formula back into the formula."""
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    if not tensor.HasField("shape"):
        return Value(None, dtype)
    shape: list[Dim] = [
        dim.dim_value if dim.HasField("dim_value") else symbols.get(dim.dim_param) for dim in tensor.shape.dim
    ]
    return Value(tuple(shape), dtype)
