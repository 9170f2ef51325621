"""ONNX Runtime's own ops, which its optimisers and quantisers write, as expansions into core ops."""

from opscope_engine.ops.microsoft.table import DEFAULT_DOMAIN_OPS, OPS
from opscope_engine.ops.registry import import_ops

__all__ = ["DEFAULT_DOMAIN_OPS", "OPS"]

import_ops(__name__)
