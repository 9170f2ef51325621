"""Ops that sum or search along axes: products, reductions and normalisation."""

import numpy as np

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.ops.composites import (
    transposed_matrices,
)
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.mnn.operands import known_integers, listed, single, unknown_like
from opscope_engine.ops.mnn.table import INPUT_FORMAT, mnn_op
from opscope_engine.ops.operands import cast, chosen, rank_of, shape_of
from opscope_engine.ops.rules.operands import axis_of

_REDUCTIONS = {
    "SUM": "ReduceSum",
    "ASUM": "ReduceL1",
    "SUMSQ": "ReduceSumSquare",
    "MEAN": "ReduceMean",
    "MAXIMUM": "ReduceMax",
    "MINIMUM": "ReduceMin",
    "PROD": "ReduceProd",
    "ANY": "ReduceMax",
    "ALL": "ReduceMin",
}


def _product(g: Expansion, a: Term, b: Term, flags: tuple[str, str]) -> Term:
    a, b = (
        transposed_matrices(g, x) if g.attrs[flag] and rank_of(x) > 1 else x
        for x, flag in zip((a, b), flags, strict=True)
    )
    return g.add("MatMul", a, b)


@mnn_op("MatMul", family="MatMul", inputs="a b bias?", tables="MatMul")
def matmul(g: Expansion, a: Term, b: Term, bias: Term | None) -> Term:
    """A product of matrices, or of stacks of them, and a bias."""
    if g.attrs.get("weight") or g.attrs.get("bias"):
        raise UnsupportedError("MNN takes a product's weight and bias as inputs, not as attributes")
    y = _product(g, a, b, ("transposeA", "transposeB"))
    return y if bias is None else g.add("Add", y, bias)


@mnn_op("BatchMatMul", family="MatMul", inputs="a b", tables="BatchMatMulParam")
def batch_matmul(g: Expansion, a: Term, b: Term) -> Term:
    """A product of stacks of matrices."""
    return _product(g, a, b, ("adjX", "adjY"))


@mnn_op("Reduction", family="Reduction", inputs="input axes?", tables="ReductionParam", reads="axes")
def reduction(g: Expansion, x: Term, given: Term | None) -> Term:
    """Applies `operation` along `dim`, or along the second input's axes, or else along all."""
    op, rank = chosen(g, "operation", _REDUCTIONS), rank_of(x)
    axes = g.attrs.get("dim", known_integers(given) if given else range(rank))
    if axes is None:
        return unknown_like(x, rank if g.attrs["keepDims"] else None)
    if g.attrs["operation"] in ("ANY", "ALL"):
        x = cast(g, cast(g, x, np.bool_), x.dtype)
    if not axes or not rank:
        return g.add("Identity", x)
    return g.add(op, x, sorted({axis_of(axis, rank) for axis in axes}), keepdims=g.attrs["keepDims"])


@mnn_op("ArgMax", "ArgMin", family="Reduction", tables="ArgMax", attributes=INPUT_FORMAT)
def arg_extreme(g: Expansion, x: Term) -> Term:
    """The place of the first extreme along `axis`: an int32, or for an NC4HW4 input a float32 that keeps the axis."""
    is_caffe, axis = g.attrs["inputFormat"] == "NC4HW4", g.attrs["axis"]
    if is_caffe and (axis == 0 or g.attrs["topK"] != 1 or g.attrs["outMaxVal"] or g.attrs["softmaxThreshold"]):
        raise UnsupportedError("on an NC4HW4 tensor, opscope finds only the single best index along a stated axis")
    return cast(g, g.add(g.op, x, axis=axis, keepdims=int(is_caffe)), np.float32 if is_caffe else np.int32)


@mnn_op(
    "TopKV2",
    family="Reduction",
    inputs="input k axis?",
    outputs="values indices?",
    tables="TopKV2 NONE",
    reads="k axis",
)
def top_k(g: Expansion, x: Term, k: Term, given: Term | None) -> tuple[Term, Term]:
    """The `k` largest or smallest elements along an axis, by default the last, and their places."""
    if (axis := single(given) if given else -1) is None:
        return unknown_like(x, rank_of(x)), Term((None,) * rank_of(x), np.dtype(np.int32))
    values, indices = g.add("TopK", x, listed(g, k), axis=axis, largest=g.attrs["largest"], outputs=2)
    return values, cast(g, indices, np.int32)


@mnn_op("CumSum", family="Reduction", inputs="input axis", tables="CumSum", reads="axis")
def cumulative_sum(g: Expansion, x: Term, given: Term) -> Term:
    """Running sums along an axis."""
    if (axis := single(given)) is None:
        return Term(x.shape, x.dtype)
    return g.add("CumSum", x, np.int64(axis), exclusive=g.attrs["exclusive"], reverse=g.attrs["reverse"])


@mnn_op("Softmax", family="Normalization", tables="Axis", int8=True)
def softmax(g: Expansion, x: Term) -> Term:
    """Along `axis` alone."""
    return g.add("Softmax", x, axis=g.attrs["axis"])


@mnn_op("LayerNorm", family="Normalization", inputs="input gamma? beta?", tables="LayerNorm", int8=True)
def layer_norm(g: Expansion, x: Term, gamma: Term | None, beta: Term | None) -> Term:
    """Normalises over as many last axes as `axis` lists, or with `group` over that many parts of each sample."""
    count, group, rank = len(g.attrs.get("axis", ())), g.attrs["group"], rank_of(x)
    if count > rank or (gamma is None) != (beta is None):
        raise InvalidError("axis may list no more axes than the input has, and gamma and beta come together")
    if group > 1:
        rows = g.add("Reshape", x, [0, group, -1])
    else:
        rows = x if count == 1 else g.add("Flatten", x, axis=rank - count)
    epsilon, width = g.attrs["epsilon"], shape_of(rows)[-1]
    if not isinstance(width, int):
        return Term(x.shape, x.dtype)
    if g.attrs["useRMSNorm"]:
        power = g.add("ReduceMean", g.add("Mul", rows, rows), [-1])
        y = g.add("Div", rows, g.add("Sqrt", g.add("Add", power, epsilon)))
        if gamma and beta:
            y = g.add("Add", g.add("Mul", y, gamma), beta)
    else:
        scale = gamma or g.add("Expand", np.float32(1), [width])
        y = g.add("LayerNormalization", rows, scale, beta, epsilon=epsilon)
    return y if rows is x else g.add("Reshape", y, g.add("Shape", x))


@mnn_op("LRN", family="Normalization", tables="LRN")
def local_response(g: Expansion, x: Term) -> Term:
    """Divides by the energy of `localSize` neighbouring channels."""
    chosen(g, "regionType", {0: None})
    return g.add("LRN", x, size=g.attrs["localSize"], **{name: g.attrs[name] for name in ("alpha", "beta", "bias")})


@mnn_op(
    "NonMaxSuppressionV2",
    family="Detection",
    inputs="boxes scores maxOutput iouThreshold? scoreThreshold?",
    tables="NonMaxSuppressionV2 NONE",
)
def non_max_suppression(
    g: Expansion, boxes: Term, scores: Term, most: Term, iou: Term | None, low: Term | None
) -> Term:
    """The indices of the boxes that are kept, best first."""
    thresholds = [term and g.add("Reshape", term, [1]) for term in (iou, low)]
    batch = g.add("Unsqueeze", boxes, [0]), g.add("Unsqueeze", scores, [0, 1])
    kept = g.add("Gather", g.add("NonMaxSuppression", *batch, listed(g, most), *thresholds), 2, axis=1)
    return cast(g, kept, np.int32)
