"""Arm NN's ops, as expansions into core ops."""

from opscope_engine.ops.armnn import (  # noqa: F401
    blocks,
    convolution,
    detection,
    elementwise,
    movement,
    normalization,
    pooling,
    slicing,
)
from opscope_engine.ops.armnn.table import OPS

__all__ = ["OPS"]
