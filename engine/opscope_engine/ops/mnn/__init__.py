"""MNN's ops, as expansions into core ops."""

from opscope_engine.ops.mnn import (  # noqa: F401
    convolution,
    elementwise,
    movement,
    pooling,
    quantized,
    reduction,
    resampling,
    shapes,
    slicing,
)
from opscope_engine.ops.mnn.table import OPS

__all__ = ["OPS"]
