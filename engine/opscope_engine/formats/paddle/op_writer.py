"""One node as an op of the topology."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.paddle import slots
from opscope_engine.formats.paddle.kernels import decides_result, kernel_alias, kernel_for, with_alias
from opscope_engine.formats.paddle.passthrough import NodePassthrough, checksum, unpacked
from opscope_engine.formats.paddle.program import DEFAULTED, KERNEL, Attr, Op
from opscope_engine.graph import Node
from opscope_engine.ops import Attribute
from opscope_engine.ops.paddle import OPS
from opscope_engine.ops.paddle.quantization import KERNEL_ALIAS
from opscope_engine.tensors import TensorInfo

_IN_64_BITS = {
    *((op, "padding_idx") for op in ("lookup_table", "lookup_table_v2")),
    *((op, "axis") for op in ("arg_max", "arg_min", "roll")),
    ("roll", "shifts"),
    ("fill_constant", "shape"),
    ("assign_value", "int64_values"),
}
_WIDER = {"INT": "LONG", "INTS": "LONGS"}
_TYPES_BY_KIND = {int: ("INT", "LONG", "BOOLEAN", "BLOCK"), float: ("FLOAT", "FLOAT64"), str: ("STRING", "VAR")}


def restored(hidden: Mapping[str, Any]) -> dict[str, Attr]:
    """Attributes from the passthrough fields, where tuples have become lists."""
    return {
        name: Attr(kind, tuple(value) if isinstance(value, list) else value) for name, (kind, value) in hidden.items()
    }


def op_for(node: Node, tensors: Mapping[str, TensorInfo], for_arm: bool) -> Op:
    """The op, but for its scratch outputs and what belongs to the net as a whole."""
    passthrough, declared = unpacked(NodePassthrough, node._extras), OPS.declarations.get(node.op)
    known = declared.attributes if declared else {}
    values = {name: value for name, value in node.attrs.items() if not slots.is_stranger(name, value)}
    alias = values.pop(KERNEL_ALIAS) if decides_result(node.op, values.get(KERNEL_ALIAS)) else None
    attrs = restored(passthrough.hidden)
    if passthrough.checksum != checksum(node.attrs):
        # The runtime has no defaults.
        defaults = {name: it.default for name, it in known.items() if it.default is not None and name not in values}
        values |= defaults
        attrs |= {DEFAULTED: Attr("STRINGS", tuple(defaults))} if defaults else {}
    for name, value in values.items():
        attrs[name] = Attr(_wire_type(node.op, name, value, known.get(name), passthrough.types.get(name)), value)

    inputs = slots.by_slot("input", declared.inputs if declared else (), node.inputs, node.attrs)
    outputs = slots.by_slot("output", declared.outputs if declared else (), node.outputs, node.attrs)
    op = Op(node.op, inputs, outputs, attrs, passthrough.is_target)
    kernel = op.value(KERNEL, "STRING")
    if kernel and alias and (known[KERNEL_ALIAS].required or alias == kernel_alias(op)):
        attrs[KERNEL] = Attr("STRING", with_alias(kernel, alias))
    elif declared and (not kernel or alias or decides_result(node.op, kernel_alias(op))):
        dtypes = [tensors.get(name, TensorInfo()).dtype for name in node.inputs]
        attrs[KERNEL] = Attr("STRING", kernel_for(node.op, dtypes, for_arm, alias))
    return op


def _wire_type(op: str, name: str, value: Any, declared: Attribute | None, former: str | None) -> str:
    """The runtime asks for each attribute by its type, and aborts if it finds another."""
    is_list = isinstance(value, tuple)
    items = value if is_list else (value,)
    kinds = set(map(type, items))
    if len(kinds) > 1 or not kinds <= _TYPES_BY_KIND.keys():
        raise FormatError(f"a .nb file cannot hold the attribute {name!r}: only numbers, text and lists of one of them")
    suffix = "S" if is_list else ""
    possible = [each + suffix for kind in kinds or _TYPES_BY_KIND for each in _TYPES_BY_KIND[kind]]
    if former in possible:
        return former
    if declared and declared.is_flag and value in (0, 1):
        return "BOOLEAN"
    chosen = declared.kind.upper() if declared and declared.kind.upper() in possible else possible[0]
    limits = np.iinfo(np.int32)
    if chosen in _WIDER and ((op, name) in _IN_64_BITS or not all(limits.min <= item <= limits.max for item in items)):
        return _WIDER[chosen]
    return chosen
