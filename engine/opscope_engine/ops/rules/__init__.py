"""Shape rules and checks for ONNX's ops, a file for each family. Importing a file enters its rules in `RULES`."""

from opscope_engine.ops.rules import (  # noqa: F401
    attention,
    control,
    convolution,
    detection,
    elementwise,
    indexing,
    matmul,
    movement,
    normalization,
    quantization,
    recurrent,
    reduction,
    shapes,
    signal,
    slicing,
    sources,
)
from opscope_engine.ops.rules.table import RULES

__all__ = ["RULES"]
