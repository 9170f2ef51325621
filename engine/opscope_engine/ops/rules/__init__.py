"""Shape rules and checks for ONNX's ops, a file for each family. Importing a file enters its rules in `RULES`."""

from opscope_engine.ops.registry import import_ops
from opscope_engine.ops.rules.table import RULES

__all__ = ["RULES"]

import_ops(__name__)
