"""TFLite's ops on quantised tensors, with the arithmetic of LiteRT's reference kernels to the last bit.

A scale is a float32 value. Factors are computed from scales in float64, except where `single_scale` is used.
"""

from collections.abc import Sequence

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.expansion import Expand, Expansion, Term
from opscope_engine.ops.tflite.integer import (  # noqa: F401
    binary,
    conversion,
    movement,
    pictures,
    products,
    recurrent,
    reduction,
    rows,
    unary,
)
from opscope_engine.ops.tflite.integer.blocks import SCALE_SLOTS
from opscope_engine.ops.tflite.integer.forms import FORMS
from opscope_engine.ops.tflite.integer.steps import is_quantised

_ON_STORED_VALUES = """
    ARG_MAX ARG_MIN BATCH_TO_SPACE_ND BROADCAST_TO CAST DENSIFY DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EXPAND_DIMS FILL
    GATHER GATHER_ND MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM MINIMUM MIRROR_PAD PACK PAD PADV2 RANK RESHAPE
    RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 SELECT SELECT_V2 SHAPE SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH
    SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TFLite_Detection_PostProcess TILE TOPK_V2 TRANSPOSE UNIQUE UNPACK ZEROS_LIKE
"""
"""Ops that only move, compare or measure what is stored, or that see to a zero point themselves."""


def quantised_expansion(g: Expansion, inputs: Sequence[Term | None]) -> Expand | None:
    """The expansion to use for `g.op` on these inputs, or `None` where the float one applies."""
    quantised = next((x for x in inputs if x is not None and is_quantised(x)), None)
    if g.op in SCALE_SLOTS and any(inputs[SCALE_SLOTS[g.op] :]):
        return None
    if g.op in _ON_STORED_VALUES.split() or (quantised is None and g.op != "QUANTIZE"):
        return None
    if g.op.endswith(("LSTM", "SVDF")) and inputs[0] is not quantised:
        # Only its weights are quantised, which its own expansion sees to.
        return None
    if g.op not in FORMS:
        assert quantised is not None
        raise UnsupportedError(f"opscope has no quantised {g.op}, and {quantised.name!r} is quantised. Dequantise it.")
    return FORMS[g.op]
