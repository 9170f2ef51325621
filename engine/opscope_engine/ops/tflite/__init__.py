"""TFLite's ops, as expansions into core ops."""

from opscope_engine.ops.registry import import_ops
from opscope_engine.ops.tflite.table import OPS

__all__ = ["OPS"]

import_ops(__name__)
