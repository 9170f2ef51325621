"""The built-in domains. A new one is a package here, and a row in `BUILT_IN`."""

from functools import cache
from importlib import import_module

from opscope_engine.ops import onnx_ops
from opscope_engine.ops.declarations import Declaration
from opscope_engine.ops.own_ops import OWN_DOMAIN, OWN_OPS
from opscope_engine.ops.registry import RUNTIME_DOMAIN, RUNTIME_OPS, Domain, register_domain


def _expansions(name: str, label: str, package: str, formats: tuple[str, ...], resizable: bool = False) -> Domain:
    """The ops in the package's `OPS`, an `OpTable`, which is imported when the domain is first used."""

    @cache
    def declarations() -> dict[str, Declaration]:
        return import_module(f"opscope_engine.ops.{package}").OPS.declarations

    return Domain(name, label, declarations, lambda op, opset: declarations()[op], formats, resizable)


def _default_names() -> list[str]:
    return [*onnx_ops.names(), *RUNTIME_OPS]


def _declare_default(op: str, opset: int) -> Declaration:
    if op in RUNTIME_OPS:
        return import_module("opscope_engine.ops.microsoft").DEFAULT_DOMAIN_OPS.declarations[op]
    return onnx_ops.declare(op, opset)


BUILT_IN = (
    Domain("", "ONNX", _default_names, _declare_default, formats=("onnx",)),
    Domain(OWN_DOMAIN, OWN_DOMAIN, OWN_OPS.keys, lambda op, opset: OWN_OPS[op]),
    _expansions(RUNTIME_DOMAIN, "ONNX Runtime", package="microsoft", formats=("onnx",)),
    _expansions("tflite", "TFLite", package="tflite", formats=("tflite",)),
    _expansions("mnn", "MNN", package="mnn", formats=("mnn",)),
    _expansions("armnn", "Arm NN", package="armnn", formats=("armnn",)),
    _expansions("paddle", "Paddle", package="paddle", formats=("nb",), resizable=True),
)

FORMAT_DOMAINS = tuple(domain.name for domain in BUILT_IN if domain.formats and "onnx" not in domain.formats)
"""Those that belong to another format than ONNX."""

for _domain in BUILT_IN:
    register_domain(_domain)
