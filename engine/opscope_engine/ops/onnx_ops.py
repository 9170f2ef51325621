"""ONNX's ops: signatures from `onnx.defs`, joined with our rules."""

import inspect
from collections.abc import Sequence
from functools import cache
from types import MappingProxyType
from typing import Any

import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.defs import OpSchema

from opscope_engine.containers import NOTHING, SEQUENCE, container_of
from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.declarations import OTHER, Declaration, Slot
from opscope_engine.ops.onnx_inference import infer_with_onnx
from opscope_engine.ops.protos import dtype_of
from opscope_engine.ops.rules import RULES
from opscope_engine.ops.rules.table import Rule
from opscope_engine.tensors import DType, frozen_copy

OLDEST_OPSET = 7
NEWEST_OPSET = onnx.defs.onnx_opset_version()

_DTYPE_ATTRIBUTES = {
    "to",
    "dtype",
    "output_dtype",
    "output_datatype",
    "output_type",
    "precision",
    "softmax_precision",
    "stash_type",
}
# Runtimes disagree on whether another value than 1 switches one of these on.
_FLAGS = """align_corners allowzero antialias ceil_mode count_include_pad exclude_outside exclusive fmod interleaved
    inverse is_causal keepdims largest layout noop_with_empty_axes onesided periodic reverse saturate
    select_last_index sorted storage_order training_mode"""


@cache
def _first_opsets() -> dict[str, int]:
    first: dict[str, int] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if not schema.domain:
            first[schema.name] = min(schema.since_version, first.get(schema.name, NEWEST_OPSET))
    return first


def names() -> list[str]:
    return list(_first_opsets())


def first_opset(op: str) -> int:
    return _first_opsets().get(op, OLDEST_OPSET)


def _is_unchanged_since(op: str, opset: int) -> bool:
    """Whether an op of an opset older than ours means there what it means at our oldest."""
    return _first_opsets()[op] <= opset and onnx.defs.get_schema(op, OLDEST_OPSET).since_version <= opset


def declare(op: str, opset: int) -> Declaration:
    if opset > NEWEST_OPSET or (opset < OLDEST_OPSET and not _is_unchanged_since(op, opset)):
        advice = "Convert the model with onnx.version_converter." if opset < OLDEST_OPSET else "Upgrade onnx."
        raise UnsupportedError(f"opscope reads ONNX opsets {OLDEST_OPSET} to {NEWEST_OPSET}, not {opset}. {advice}")
    if op == "LayerNormalization":
        # ONNX Runtime's optimiser writes it at older opsets too, with the same meaning.
        opset = max(opset, _first_opsets()[op])
    if opset < _first_opsets()[op]:
        raise UnsupportedError(f"{op} came with opset {_first_opsets()[op]}, but the net has opset {opset}")
    schema = onnx.defs.get_schema(op, opset)
    inputs = tuple(_slot(schema, parameter) for parameter in schema.inputs)
    outputs = tuple(_slot(schema, parameter) for parameter in schema.outputs)
    rule = RULES.get(op) or Rule(infer_with_onnx, OTHER)
    return Declaration(
        op=op,
        family=rule.family,
        inputs=inputs,
        outputs=outputs,
        attributes=MappingProxyType({name: _attribute(item) for name, item in sorted(schema.attributes.items())}),
        shape_rule=rule.infer,
        flop_rule=rule.flops,
        reads=frozenset(position for position, slot in enumerate(inputs) if slot.name in rule.reads),
        random=rule.random,
        help=inspect.cleandoc(schema.doc or ""),
    )


def _slot(schema: OpSchema, parameter: OpSchema.FormalParameter) -> Slot:
    constraints = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    types = constraints.get(parameter.type_str, [parameter.type_str])
    return Slot(
        name=parameter.name,
        type_name=parameter.type_str,
        optional=parameter.option == OpSchema.FormalParameterOption.Optional,
        variadic=parameter.option == OpSchema.FormalParameterOption.Variadic,
        dtypes=_dtypes(types),
        mixed=not parameter.is_homogeneous,
        minimum=parameter.min_arity,
    )


def _dtypes(types: Sequence[str]) -> tuple[DType, ...]:
    """From texts such as `optional(seq(tensor(float)))`. An optional that has a value is that value."""
    found = {
        ("seq(" in text, TensorProto.DataType.Value(text.rpartition("(")[2].rstrip(")").upper()))
        for text in types
        if "tensor(" in text
    }
    dtypes = [container_of(SEQUENCE, dtype_of(number)) if many else dtype_of(number) for many, number in sorted(found)]
    return (*dtypes, NOTHING.dtype) if any(text.startswith("optional") for text in types) else tuple(dtypes)


def _attribute(attribute: OpSchema.Attribute) -> Attribute:
    default = attribute.default_value
    return Attribute(
        kind=str(attribute.type).rpartition(".")[2].lower(),
        default=_canonical(helper.get_attribute_value(default)) if default.type else None,
        required=attribute.required,
        help=attribute.description.strip(),
        names_dtype=attribute.name in _DTYPE_ATTRIBUTES,
        is_flag=attribute.name in _FLAGS.split() and attribute.type == OpSchema.AttrType.INT,
    )


def _canonical(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_canonical(item) for item in value)
    if isinstance(value, TensorProto):
        return frozen_copy(numpy_helper.to_array(value))
    return value.decode() if isinstance(value, bytes) else value
