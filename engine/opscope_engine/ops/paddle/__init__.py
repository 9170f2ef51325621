"""Paddle-Lite's ops, each as an expansion into core ops."""

from opscope_engine.ops.paddle import (  # noqa: F401 - each file enters its ops in the table
    activations,
    arithmetic,
    boxes,
    convolution,
    indexing,
    movement,
    nms,
    normalization,
    priors,
    products,
    recurrent,
    reductions,
    resampling,
    shapes,
    sources,
)
from opscope_engine.ops.paddle.table import OPS

__all__ = ["OPS"]
