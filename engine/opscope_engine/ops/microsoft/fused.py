"""Products and activations that the optimiser has joined."""

from collections.abc import Sequence
from typing import Any

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops.composites import swish
from opscope_engine.ops.expansion import Expansion, Term
from opscope_engine.ops.microsoft.table import FLOAT, FLOATS, INTS, STRING, WINDOW, attrs_but, op, plus
from opscope_engine.ops.operands import channels_first, channels_last, chosen, described, rank_of

_PARAMETERS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "HardSwish"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}
_GEMM_ACTIVATION = {"activation": STRING, **{f"activation_{name}": FLOAT for name in ("alpha", "beta", "gamma")}}
_CONV = {**WINDOW, "dilations": INTS, "group": 1, "activation": STRING, "activation_params": FLOATS}


def _activated(g: Expansion, x: Term, values: Sequence[Any]) -> Term:
    if "activation" not in g.attrs:
        return x
    names, activation = chosen(g, "activation", _PARAMETERS), g.attrs["activation"]
    if len(values) != len(names):
        raise InvalidError(f"the activation {activation} takes {len(names)} parameters, not {len(values)}")
    if activation == "Clip":
        return g.add("Clip", x, *values)
    return g.add(activation, x, **dict(zip(names, values, strict=True)))


@op("FusedConv", family="Convolution", inputs="X W B? Z?", outputs="Y", attributes=_CONV)
def fused_conv(g: Expansion, x: Term, w: Term, b: Term | None, z: Term | None) -> Term:
    """`activation(Conv(X, W, B) + Z)`."""
    y = g.add("Conv", x, w, b, **attrs_but(g, "activation", "activation_params"))
    return _activated(g, plus(g, y, z), g.attrs.get("activation_params", ()))


@op("NhwcFusedConv", family="Convolution", inputs="X W B? Z?", outputs="Y", attributes=_CONV)
def nhwc_fused_conv(g: Expansion, x: Term, w: Term, b: Term | None, z: Term | None) -> Term:
    """`FusedConv` on tensors whose channels come last."""
    rank = rank_of(w)
    return channels_last(g, fused_conv(g, channels_first(g, x, rank), w, b, z and channels_first(g, z, rank)), rank)


@op(
    "FusedGemm",
    family="MatMul",
    inputs="A B C?",
    outputs="Y",
    attributes={"alpha": 1.0, "beta": 1.0, "transA": 0, "transB": 0, **_GEMM_ACTIVATION},
)
def fused_gemm(g: Expansion, a: Term, b: Term, c: Term | None) -> Term:
    """`activation(Gemm(A, B, C))`."""
    names = _PARAMETERS.get(g.attrs.get("activation", ""), ())
    y = g.add("Gemm", a, b, c, **attrs_but(g, *_GEMM_ACTIVATION))
    return _activated(g, y, [g.attrs.get(f"activation_{name}") for name in names])


def _factor(g: Expansion, x: Term, side: str) -> Term:
    swaps, moves_batch = g.attrs[f"trans{side}"], g.attrs.get(f"transBatch{side}")
    if not (swaps or moves_batch):
        return x
    order = list(range(rank_of(x)))
    if moves_batch:
        if len(order) < 3:
            raise ShapeError(f"with transBatch{side}, input {described(x)} must have rank 3 or more")
        order = [*order[1:-1], 0, order[-1]]
    if swaps:
        order[-2:] = reversed(order[-2:])
    return g.add("Transpose", x, perm=order)


@op(
    "FusedMatMul",
    "TransposeMatMul",
    family="MatMul",
    inputs="A B",
    outputs="Y",
    attributes={"alpha": 1.0, "transA": 0, "transB": 0, "transBatchA": 0, "transBatchB": 0},
)
def fused_matmul(g: Expansion, a: Term, b: Term) -> Term:
    """`alpha × A B`. `transBatch` moves a factor's first axis behind its batch, and `trans` swaps its last two."""
    y = g.add("MatMul", _factor(g, a, "A"), _factor(g, b, "B"))
    return y if g.attrs["alpha"] == 1 else g.add("Mul", y, g.attrs["alpha"])


@op("Gelu", family="UnaryOp", inputs="X", outputs="Y")
def gelu(g: Expansion, x: Term) -> Term:
    """`X × Φ(X)`, with the normal distribution's Φ."""
    return g.add("Gelu", x)


@op("BiasGelu", family="UnaryOp", inputs="A B", outputs="C")
def bias_gelu(g: Expansion, x: Term, bias: Term) -> Term:
    """`Gelu(A + B)`."""
    return g.add("Gelu", g.add("Add", x, bias))


@op("FastGelu", family="UnaryOp", inputs="X bias?", outputs="Y")
def fast_gelu(g: Expansion, x: Term, bias: Term | None) -> Term:
    """`Gelu(X + bias)`, approximated with tanh."""
    return g.add("Gelu", plus(g, x, bias), approximate="tanh")


@op("QuickGelu", family="UnaryOp", inputs="X", outputs="Y", attributes={"alpha": 1.702})
def quick_gelu(g: Expansion, x: Term) -> Term:
    """`X × sigmoid(alpha × X)`."""
    return swish(g, x, g.attrs["alpha"])
