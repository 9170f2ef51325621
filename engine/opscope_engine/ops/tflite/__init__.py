"""TFLite's ops, as expansions into core ops."""

from opscope_engine.ops.tflite import (  # noqa: F401
    arithmetic,
    control,
    convolution,
    detection,
    indexing,
    movement,
    pictures,
    recurrent,
    reduction,
    shapes,
    signal,
    slicing,
    unary,
)
from opscope_engine.ops.tflite.table import OPS

__all__ = ["OPS"]
