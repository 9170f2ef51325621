"""Matrix products."""

import math

import numpy as np

from opscope_engine.errors import InvalidError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.composites import transposed_matrices
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import flat, never_scalar, rank_of, shape_of
from opscope_engine.ops.paddle.activations import FUSED_ACTIVATION, activated, with_learnt_slopes
from opscope_engine.ops.paddle.quantization import as_real, as_stored, int8_attributes, product_scales, rescaled
from opscope_engine.ops.paddle.table import op
from opscope_engine.ops.paddle.terms import part, reshaped
from opscope_engine.ops.rules.operands import numbers

_WEIGHT_PADDING = 4


def _product(g: Expansion, x: Term, y: Term, slots: tuple[str, str]) -> Term:
    if x.dtype == np.int8 and y.dtype == np.int8:
        return rescaled(g, g.add("MatMulInteger", x, y), product_scales(g, *slots), -1)
    return g.add("MatMul", as_real(g, x, slots[0]), as_real(g, y, slots[1], -1))


def _as_matrix(g: Expansion, x: Term, leading: int) -> Term:
    if not 0 < leading < rank_of(x):
        raise InvalidError(f"{leading} of the {rank_of(x)} dimensions of {x.name!r} cannot be its rows")
    return x if rank_of(x) == 2 else g.add("Flatten", x, axis=leading)


_FC = {
    "in_num_col_dims": 1,
    "op_type": Attribute("string"),
    "padding_weights": False,
    "prelu_mode": "channel",
    **FUSED_ACTIVATION,
    **int8_attributes("Input", "W", "Out"),
}


@op("fc", "MatMul", "Input W Bias? Alpha?", attributes=_FC)
def fc(g: Expansion, x: Term, w: Term, bias: Term | None, slopes: Term | None) -> Term:
    """Input × W + Bias, and an activation. The input's dimensions from in_num_col_dims on form one row."""
    attrs = g.attrs
    leading = rank_of(x) - 1 if attrs.get("op_type") in ("matmul", "matmul_v2") else attrs["in_num_col_dims"]
    if attrs["padding_weights"]:
        w = part(g, part(g, w, 0, -_WEIGHT_PADDING, 0), 0, -_WEIGHT_PADDING, 1)
    y = _product(g, _as_matrix(g, x, leading), w, ("Input", "W"))
    y = g.add("Add", y, flat(g, bias)) if bias else y
    if attrs.get("activation_type") == "prelu":
        y = with_learnt_slopes(g, y, slopes, "prelu_mode")
    else:
        y = activated(g, y, attrs.get("activation_type", ""), attrs["alpha"])
    y = as_stored(g, y, "Out")
    return y if leading == 1 else reshaped(g, y, (*shape_of(x)[:leading], shape_of(w, 2)[1]))


@op("mul", "MatMul", "X Y", attributes={"x_num_col_dims": 1, "y_num_col_dims": 1, **int8_attributes("X", "Y", "Out")})
def mul(g: Expansion, x: Term, y: Term) -> Term:
    """The product of two tensors, each flattened to a matrix."""
    left, right = g.attrs["x_num_col_dims"], g.attrs["y_num_col_dims"]
    z = _product(g, _as_matrix(g, x, left), _as_matrix(g, y, right), ("X", "Y"))
    return reshaped(g, as_stored(g, z, "Out"), (*shape_of(x)[:left], *shape_of(y)[right:]))


def _matmul(g: Expansion, x: Term, y: Term, flags: tuple[str, str]) -> Term:
    x, y = (
        transposed_matrices(g, term) if g.attrs[flag] and rank_of(term) > 1 else term
        for term, flag in zip((x, y), flags, strict=True)
    )
    batches = [numbers(shape_of(term)[:-2]) for term in (x, y) if term.shape is not None]
    if len(batches) == 2 and all(batches) and len({math.prod(batch or ()) for batch in batches}) > 1:
        raise InvalidError(f"Paddle-Lite does not broadcast the batch sizes {batches[0]} and {batches[1]}")
    z = never_scalar(g, _product(g, x, y, ("X", "Y")))
    return as_stored(g, z if g.attrs["alpha"] == 1 else g.add("Mul", z, g.attrs["alpha"]), "Out")


_MATMUL = {"alpha": 1.0, **int8_attributes("X", "Y", "Out")}


@op("matmul", "MatMul", "X Y", attributes={"transpose_X": False, "transpose_Y": False, **_MATMUL})
def matmul(g: Expansion, x: Term, y: Term) -> Term:
    """alpha × X × Y, over any batch dimensions."""
    return _matmul(g, x, y, ("transpose_X", "transpose_Y"))


@op("matmul_v2 bmm", "MatMul", "X Y", attributes={"trans_x": False, "trans_y": False, **_MATMUL})
def matmul_v2(g: Expansion, x: Term, y: Term) -> Term:
    """alpha × X × Y, over any batch dimensions."""
    return _matmul(g, x, y, ("trans_x", "trans_y"))
