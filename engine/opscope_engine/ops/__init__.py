"""What an op means: its signature, its checks and its shape rule."""

from opscope_engine.ops import onnx_ops
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.call import Body, Call, Value
from opscope_engine.ops.declarations import Declaration, Slot
from opscope_engine.ops.families import FAMILIES
from opscope_engine.ops.onnx_ops import NEWEST_OPSET, OLDEST_OPSET
from opscope_engine.ops.own_ops import OWN_DOMAIN, OWN_OPS, OWN_OPSET
from opscope_engine.ops.registry import Domain, declaration, register_domain

__all__ = [
    "FAMILIES",
    "NEWEST_OPSET",
    "OLDEST_OPSET",
    "OWN_DOMAIN",
    "OWN_OPSET",
    "Attribute",
    "Body",
    "Call",
    "Declaration",
    "Domain",
    "Slot",
    "Value",
    "declaration",
    "register_domain",
]

register_domain("", Domain(onnx_ops.names, onnx_ops.declare))
register_domain(OWN_DOMAIN, Domain(OWN_OPS.keys, lambda op, opset: OWN_OPS[op]))
