"""MNN's ops, as expansions into core ops."""

from opscope_engine.ops.mnn.table import OPS
from opscope_engine.ops.registry import import_ops

__all__ = ["OPS"]

import_ops(__name__)
