"""What an op means: its signature, its checks and its shape rule."""

from functools import cache
from importlib import import_module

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
    "FORMAT_DOMAINS",
    "NEWEST_OPSET",
    "OLDEST_OPSET",
    "OWN_DOMAIN",
    "OWN_OPSET",
    "RESIZABLE_DOMAINS",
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

FORMAT_DOMAINS = ("tflite", "mnn", "armnn", "paddle")
"""Each has a package here, whose `OPS` is imported when the domain is first used."""

RESIZABLE_DOMAINS = frozenset({"paddle"})
"""Their runtimes take an input of any size, whatever the model declares. So does a net that has their ops."""


def _format_domain(name: str) -> Domain:
    @cache
    def declarations() -> dict[str, Declaration]:
        return import_module(f"{__name__}.{name}").OPS.declarations

    return Domain(lambda: declarations().keys(), lambda op, opset: declarations()[op])


register_domain("", Domain(onnx_ops.names, onnx_ops.declare))
register_domain(OWN_DOMAIN, Domain(OWN_OPS.keys, lambda op, opset: OWN_OPS[op]))
for _name in FORMAT_DOMAINS:
    register_domain(_name, _format_domain(_name))
