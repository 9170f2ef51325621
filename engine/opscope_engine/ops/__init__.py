"""What an op means: its signature, its checks and its shape rule."""

from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.call import Body, Call, Value
from opscope_engine.ops.declarations import FAMILIES, Declaration, Slot
from opscope_engine.ops.domains import FORMAT_DOMAINS
from opscope_engine.ops.onnx_ops import NEWEST_OPSET, OLDEST_OPSET
from opscope_engine.ops.own_ops import OWN_DOMAIN, OWN_OPSET
from opscope_engine.ops.registry import DOMAINS, Domain, declaration, native_format

__all__ = [
    "DOMAINS",
    "FAMILIES",
    "FORMAT_DOMAINS",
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
    "native_format",
]
