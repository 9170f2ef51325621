"""Normalisations and softmax."""

import numpy as np

from opscope_engine.errors import UnsupportedError
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import chosen, flat, rank_of, shape_of, with_trailing_axes
from opscope_engine.ops.paddle.activations import FUSED_ACTIVATION, activated
from opscope_engine.ops.paddle.table import op, required
from opscope_engine.ops.paddle.terms import axis_of, is_channels_last, require_channels_first, reshaped

_COMMON = {"epsilon": 1e-5, "data_layout": "NCHW"}


@op(
    "batch_norm sync_batch_norm",
    "Normalization",
    "X Scale Bias Mean Variance",
    "Y",
    {**_COMMON, "momentum": 0.9, "is_test": True},
    scratch="MeanOut VarianceOut SavedMean SavedVariance ReserveSpace",
)
def batch_norm(g: Expansion, x: Term, scale: Term, bias: Term, mean: Term, variance: Term) -> Term:
    """Normalises each channel by its stored mean and variance."""
    require_channels_first(g, "data_layout")
    return g.add("BatchNormalization", x, scale, bias, mean, variance, epsilon=g.attrs["epsilon"])


def _standardized(g: Expansion, x: Term, axis: int, scale: Term | None = None, bias: Term | None = None) -> Term:
    sizes = shape_of(x)[axis:]
    if scale is None:
        scale = g.add("Expand", np.float32(1), g.add("Shape", x, start=axis))
    scale, bias = (term and reshaped(g, term, sizes) for term in (scale, bias))
    return g.add("LayerNormalization", x, scale, bias, axis=axis, epsilon=g.attrs["epsilon"])


def _per_channel(g: Expansion, x: Term, scale: Term | None, bias: Term | None, trailing: int) -> Term:
    for operation, term in (("Mul", scale), ("Add", bias)):
        if term is not None:
            x = g.add(operation, x, with_trailing_axes(g, flat(g, term), trailing))
    return x


@op(
    "layer_norm",
    "Normalization",
    "X Scale? Bias?",
    "Y",
    {"epsilon": 1e-5, "begin_norm_axis": 1},
    scratch="Mean Variance",
)
def layer_norm(g: Expansion, x: Term, scale: Term | None, bias: Term | None) -> Term:
    """Normalises over the dimensions from begin_norm_axis on."""
    return _standardized(g, x, axis_of(x, g.attrs["begin_norm_axis"]), scale, bias)


@op(
    "instance_norm",
    "Normalization",
    "X Scale? Bias?",
    "Y",
    {"epsilon": 1e-5, **FUSED_ACTIVATION},
    scratch="SavedMean SavedVariance",
)
def instance_norm(g: Expansion, x: Term, scale: Term | None, bias: Term | None) -> Term:
    """Normalises each channel of each item over its own pixels."""
    y = _per_channel(g, _standardized(g, x, axis_of(x, 2)), scale, bias, rank_of(x) - 2)
    return activated(g, y, g.attrs.get("activation_type", ""), g.attrs["alpha"])


@op(
    "group_norm",
    "Normalization",
    "X Scale? Bias?",
    "Y",
    {**_COMMON, "groups": required("int")},
    scratch="Mean Variance SavedMean SavedVariance",
)
def group_norm(g: Expansion, x: Term, scale: Term | None, bias: Term | None) -> Term:
    """Normalises each group of channels of each item."""
    require_channels_first(g, "data_layout")
    channels = g.add("Shape", x, start=1, end=2)
    scale, bias = (
        given or g.add("Expand", np.float32(neutral), channels) for given, neutral in ((scale, 1), (bias, 0))
    )
    return g.add("GroupNormalization", x, scale, bias, num_groups=g.attrs["groups"], epsilon=g.attrs["epsilon"])


@op("affine_channel", "Normalization", "X Scale Bias", attributes={"data_layout": "NCHW"})
def affine_channel(g: Expansion, x: Term, scale: Term, bias: Term) -> Term:
    """Scales and shifts each channel."""
    return _per_channel(g, x, scale, bias, 0 if is_channels_last(g, "data_layout") else rank_of(x) - 2)


@op(
    "lrn",
    "Normalization",
    attributes={"n": 5, "alpha": 1e-4, "beta": 0.75, "k": 1.0, "norm_region": "AcrossChannels", "data_format": "NCHW"},
    scratch="MidOut",
)
def lrn(g: Expansion, x: Term) -> Term:
    """Divides by (k + alpha × the sum of squares of n neighbouring channels) to the power of beta."""
    require_channels_first(g, "data_format")
    size = chosen(g, "norm_region", {"AcrossChannels": g.attrs["n"]})
    return g.add("LRN", x, size=size, alpha=g.attrs["alpha"] * size, beta=g.attrs["beta"], bias=g.attrs["k"])


@op("norm", "Normalization", attributes={"axis": 1, "epsilon": 1e-10}, scratch="Norm")
def norm(g: Expansion, x: Term) -> Term:
    """Scales the vectors along an axis to length 1."""
    squares = g.add("ReduceSumSquare", x, [g.attrs["axis"]])
    return g.add("Div", x, g.add("Sqrt", g.add("Add", squares, g.attrs["epsilon"])))


@op(
    "p_norm",
    "Reduction",
    attributes={"porder": 2.0, "axis": -1, "epsilon": 1e-12, "keepdim": False, "asvector": False},
)
def p_norm(g: Expansion, x: Term) -> Term:
    """The p-norm of the vectors along an axis."""
    order = g.attrs["porder"]
    if g.attrs["asvector"] or not 0 < order < np.inf:
        raise UnsupportedError("opscope computes it only along an axis, and for a finite porder above 0")
    sums = g.add("ReduceSum", g.add("Pow", g.add("Abs", x), order), [g.attrs["axis"]], keepdims=g.attrs["keepdim"])
    return g.add("Pow", sums, 1 / order)


@op("softmax", "Normalization", attributes={"axis": -1, "eleminate_success": False})
def softmax(g: Expansion, x: Term) -> Term:
    """Softmax along an axis. With eleminate_success, `opt` has removed a reshape to two dimensions before it."""
    if g.attrs["eleminate_success"] and rank_of(x) > 2:
        x = reshaped(g, x, shape_of(x)[:2])
    return g.add("Softmax", x, axis=g.attrs["axis"])


@op("log_softmax", "Normalization", attributes={"axis": -1})
def log_softmax(g: Expansion, x: Term) -> Term:
    """The logarithm of softmax along an axis."""
    return g.add("LogSoftmax", x, axis=g.attrs["axis"])
