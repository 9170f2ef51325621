"""Functions of one tensor, alone or fused into the op before them."""

import numpy as np

from opscope_engine.errors import InvalidError, UnsupportedError
from opscope_engine.ops.attributes import Attribute
from opscope_engine.ops.composites import rsqrt, square, swish
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.operands import cast, chosen, flat, rank_of, shape_of, with_trailing_axes
from opscope_engine.ops.paddle.table import op
from opscope_engine.ops.paddle.terms import is_channels_last, reshaped

_SAME_NAMES = "Abs Acos Asin Atan Ceil Cos Erf Exp Floor Log Reciprocal Relu Sigmoid Sign Sin Softsign Sqrt Tan Tanh"
CORE_FUNCTIONS = {name.lower(): name for name in _SAME_NAMES.split()} | {"negative": "Neg", "logical_not": "Not"}


def plain(g: Expansion, x: Term) -> Term:
    return g.add(CORE_FUNCTIONS[g.op], x)


for _name, _core in CORE_FUNCTIONS.items():
    op(_name, "UnaryOp", help=f"{_core} of each element.")(plain)


def activated(g: Expansion, x: Term, kind: str, alpha: float) -> Term:
    """A fused activation. `alpha` is the ceiling of relu6, or the slope of leaky_relu."""
    if kind == "relu6":
        return g.add("Clip", x, 0, alpha)
    if kind == "leaky_relu":
        return g.add("LeakyRelu", x, alpha=alpha)
    if kind in ("relu", "sigmoid", "tanh", "abs"):
        return g.add(CORE_FUNCTIONS[kind], x)
    if kind:
        raise UnsupportedError(f"opscope knows no fused activation {kind!r} for it")
    return x


def hard_swished(g: Expansion, x: Term, threshold: float, scale: float, offset: float) -> Term:
    if (threshold, scale, offset) == (6, 6, 3):
        return g.add("HardSwish", x)
    return g.add("Div", g.add("Mul", x, g.add("Clip", g.add("Add", x, offset), 0, threshold)), scale)


def with_learnt_slopes(g: Expansion, x: Term, alpha: Term | None, mode: str, channels_last: bool = False) -> Term:
    if alpha is None:
        raise InvalidError("prelu needs its slopes as an input")
    if chosen(g, mode, {"all": False, "channel": False, "element": True}):
        return g.add("PRelu", x, reshaped(g, alpha, shape_of(x)[1:]))
    return g.add("PRelu", x, with_trailing_axes(g, flat(g, alpha), 0 if channels_last else rank_of(x) - 2))


@op("prelu", "BinaryOp", "X Alpha", attributes={"mode": "channel", "data_format": "NCHW"})
def prelu(g: Expansion, x: Term, alpha: Term) -> Term:
    """Multiplies negative values by a slope: one for all, one for each channel, or one for each element."""
    return with_learnt_slopes(g, x, alpha, "mode", is_channels_last(g, "data_format"))


@op("relu6", "UnaryOp", attributes={"threshold": 6.0})
def relu6(g: Expansion, x: Term) -> Term:
    """min(max(x, 0), threshold)."""
    return activated(g, x, "relu6", g.attrs["threshold"])


@op("relu_clipped", "UnaryOp", attributes={"Relu_clipped_coef": 6.0})
def relu_clipped(g: Expansion, x: Term) -> Term:
    """min(max(x, 0), Relu_clipped_coef)."""
    return activated(g, x, "relu6", g.attrs["Relu_clipped_coef"])


@op("leaky_relu", "UnaryOp", attributes={"alpha": 0.02})
def leaky_relu(g: Expansion, x: Term) -> Term:
    """Multiplies negative values by alpha."""
    return activated(g, x, "leaky_relu", g.attrs["alpha"])


@op("thresholded_relu", "UnaryOp", attributes={"threshold": 1.0})
def thresholded_relu(g: Expansion, x: Term) -> Term:
    """x where it is above the threshold, and 0 elsewhere."""
    return g.add("ThresholdedRelu", x, alpha=g.attrs["threshold"])


@op("elu", "UnaryOp", attributes={"alpha": 1.0})
def elu(g: Expansion, x: Term) -> Term:
    """alpha × (exp(x) - 1) for negative values."""
    return g.add("Elu", x, alpha=g.attrs["alpha"])


@op("gelu", "UnaryOp", attributes={"approximate": False})
def gelu(g: Expansion, x: Term) -> Term:
    """x times the normal distribution's integral up to x."""
    return g.add("Gelu", x, approximate="tanh" if g.attrs["approximate"] else "none")


@op("swish silu", "UnaryOp", attributes={"beta": 1.0})
def swish_op(g: Expansion, x: Term) -> Term:
    """x × sigmoid(beta × x)."""
    return swish(g, x, g.attrs["beta"])


@op("hard_sigmoid", "UnaryOp", attributes={"slope": 0.2, "offset": 0.5})
def hard_sigmoid(g: Expansion, x: Term) -> Term:
    """slope × x + offset, kept between 0 and 1."""
    return g.add("HardSigmoid", x, alpha=g.attrs["slope"], beta=g.attrs["offset"])


@op("hard_swish", "UnaryOp", attributes={"threshold": 6.0, "scale": 6.0, "offset": 3.0})
def hard_swish(g: Expansion, x: Term) -> Term:
    """x × min(max(x + offset, 0), threshold) / scale."""
    return hard_swished(g, x, g.attrs["threshold"], g.attrs["scale"], g.attrs["offset"])


def _softplus(g: Expansion, x: Term, beta: float) -> Term:
    scaled = g.add("Mul", x, beta)
    is_linear = g.add("Greater", scaled, g.attrs["threshold"])
    return g.add("Where", is_linear, x, g.add("Div", g.add("Softplus", scaled), beta))


@op("softplus", "UnaryOp", attributes={"beta": 1.0, "threshold": 20.0})
def softplus(g: Expansion, x: Term) -> Term:
    """log(1 + exp(beta × x)) / beta, or x where beta × x is above the threshold."""
    return _softplus(g, x, g.attrs["beta"])


@op("mish", "UnaryOp", attributes={"threshold": 20.0})
def mish(g: Expansion, x: Term) -> Term:
    """x × tanh(softplus(x))."""
    return g.add("Mul", x, g.add("Tanh", _softplus(g, x, 1.0)))


op("square", "UnaryOp")(square)
op("rsqrt", "UnaryOp")(rsqrt)


@op("pow", "UnaryOp", attributes={"factor": 1.0})
def power(g: Expansion, x: Term) -> Term:
    """x to the power of factor."""
    return g.add("Pow", x, np.float32(g.attrs["factor"]))


@op("clip", "UnaryOp", "X Min? Max?", attributes={"min": -3.4028234663852886e38, "max": 3.4028234663852886e38})
def clip(g: Expansion, x: Term, low: Term | None, high: Term | None) -> Term:
    """Keeps values between min and max. An input overrides its attribute."""
    bounds = [
        cast(g, reshaped(g, given or g.constant(g.attrs[name]), ()), x.dtype)
        for name, given in (("min", low), ("max", high))
    ]
    return g.add("Clip", x, *bounds)


def scaled(g: Expansion, x: Term, factor: float, bias: float) -> Term:
    """Integers are scaled by the whole parts of both numbers."""
    if factor != 1 or bias == 0:
        x = g.add("Mul", x, cast(g, g.constant(factor), x.dtype))
    return g.add("Add", x, cast(g, g.constant(bias), x.dtype)) if bias else x


FUSED_ACTIVATION = {"activation_type": Attribute("string"), "alpha": 6.0}
_SECOND_SCALE = {"fuse_scaleact": False, "scale1": 1.0, "bias1": 0.0}


@op(
    "scale",
    "UnaryOp",
    attributes={"scale": 1.0, "bias": 0.0, "bias_after_scale": True, **FUSED_ACTIVATION, **_SECOND_SCALE},
)
def scale(g: Expansion, x: Term) -> Term:
    """scale × x + bias, or scale × (x + bias). An activation and a second scaling may be fused in."""
    attrs = g.attrs
    y = scaled(g, x, attrs["scale"], attrs["bias"] * (1 if attrs["bias_after_scale"] else attrs["scale"]))
    y = activated(g, y, attrs.get("activation_type", ""), attrs["alpha"])
    return scaled(g, y, attrs["scale1"], attrs["bias1"]) if attrs["fuse_scaleact"] else y


@op(
    "dropout",
    "Shape",
    attributes={"dropout_prob": 0.5, "dropout_implementation": "downgrade_in_infer", "is_test": True},
    scratch="Mask",
)
def dropout(g: Expansion, x: Term) -> Term:
    """Drops nothing at inference. Unless training made up for it, values shrink by 1 - dropout_prob."""
    if chosen(g, "dropout_implementation", {"downgrade_in_infer": True, "upscale_in_train": False}):
        return g.add("Mul", x, 1 - g.attrs["dropout_prob"])
    return g.add("Identity", x)
