"""Shape rules and checks for ONNX's ops, a file for each family."""

from opscope_engine.ops.rules.table import RULES

__all__ = ["RULES"]
