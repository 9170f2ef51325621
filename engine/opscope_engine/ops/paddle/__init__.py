"""Paddle-Lite's ops, each as an expansion into core ops."""

from opscope_engine.ops.paddle.table import OPS
from opscope_engine.ops.registry import import_ops

__all__ = ["OPS"]

import_ops(__name__)
