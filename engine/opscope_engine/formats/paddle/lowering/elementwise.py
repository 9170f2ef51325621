"""Counterparts of ONNX's elementwise ops and reductions."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from opscope_engine.formats.lowering import decompositions
from opscope_engine.formats.lowering.builder import ANY
from opscope_engine.formats.lowering.operands import LARGEST, are_alike, attribute, clip_bounds, reduced_axes
from opscope_engine.formats.paddle.lowering.builder import FLOAT32, PaddleBuilder, rule
from opscope_engine.ops.paddle.arithmetic import ARITHMETIC, COMPARISONS, LOGICAL
from opscope_engine.ops.paddle.reductions import REDUCTIONS
from opscope_engine.ops.paddle.terms import DTYPE_NUMBERS
from opscope_engine.tensors import DType

_SAME_NAMES = "Abs Cos Erf Exp Floor Log Mish Reciprocal Relu Sigmoid Sin Softplus Softsign Sqrt Tanh"
_BINARY = {
    **{core: f"elementwise_{name}" for name, core in ARITHMETIC.items()},
    **{core: name for name, core in LOGICAL.items()},
}
_COMPARISONS = {core: name for name, core in COMPARISONS.items()}
_AS_ARITHMETIC = {"And": "elementwise_mul", "Or": "elementwise_add", "Xor": "elementwise_sub"}
"""Paddle-Lite's logic does not broadcast."""

_REDUCTIONS = {core: name for name, core in REDUCTIONS.items()}

for _op in _SAME_NAMES.split():
    rule.direct(_op, _op.lower())
rule.direct("HardSwish", "hard_swish")
rule.direct("HardSigmoid", "hard_sigmoid", slope=attribute("alpha"), offset=attribute("beta"))
rule.direct("Elu", "elu", alpha=attribute("alpha"))
rule.direct("ThresholdedRelu", "thresholded_relu", threshold=attribute("alpha"))
rule.direct("Gelu", "gelu", expect={"approximate": "none"})  # the kernel for x86 disregards that attribute
rule.direct("Softmax", "softmax", axis=attribute("axis"))
rule.direct("LogSoftmax", "log_softmax", axis=attribute("axis"))
rule.direct("Identity", "assign", dtypes=ANY)
rule.direct("Not", "logical_not", dtypes=ANY)
rule.direct("Neg", "scale", dtypes=ANY, scale=-1)


@rule("LeakyRelu")
def leaky_relu(b: PaddleBuilder) -> str:
    """The kernel for x86 gives max(x, alpha × x), which is the same only up to a slope of 1."""
    if (alpha := b.attrs["alpha"]) <= 1:
        return b.add("leaky_relu", b.x, alpha=alpha)
    return b.add("elementwise_min", b.x, b.add("scale", b.x, scale=alpha))


@rule("Ceil")
def ceil(b: PaddleBuilder) -> str:
    return b.add("scale", b.add("floor", b.add("scale", b.x, scale=-1)), scale=-1)


@rule("Clip")
def clip(b: PaddleBuilder) -> str:
    low, high = clip_bounds(b, LARGEST)
    return b.add("relu6", b.x) if (low, high) == (0, 6) else b.add("clip", b.x, min=low, max=high)


@rule("PRelu")
def prelu(b: PaddleBuilder) -> str:
    slopes = b.fixed(1)
    sizes = (1,) * (b.rank() - slopes.ndim) + slopes.shape
    if b.rank() > 1 and slopes.size in (1, sizes[1]):
        return b.add("prelu", b.x, slopes.ravel(), mode="all" if slopes.size == 1 else "channel")
    return b.decomposed(decompositions.prelu)


@rule("Cast", dtypes=ANY)
def cast(b: PaddleBuilder) -> str:
    return b.cast(b.x, b.dtype(), b.dtype(b.y))


@rule(*_BINARY, dtypes=ANY)
def binary(b: PaddleBuilder) -> str:
    b.expect(broadcast=0)
    if b.op == "Pow" and b.dtype() != b.dtype(b.inputs[1]):
        return b.add("elementwise_pow", b.x, b.scalar(b.fixed(1)))
    if b.op in _AS_ARITHMETIC and not are_alike(*map(b.shape, b.inputs)):
        numbers = (b.cast(name, b.dtype(), FLOAT32) for name in b.inputs)
        return b.cast(b.add(_AS_ARITHMETIC[b.op], *numbers), FLOAT32, b.dtype())
    return b.add(_BINARY[b.op], *b.inputs)


def _broadcast(b: PaddleBuilder, names: Sequence[str], dtype: DType) -> list[str]:
    """Each is added to zeros of the result's shape. fill_zeros_like writes float32, whatever it is given."""
    each = (b.add("fill_zeros_like", x) if dtype == FLOAT32 else b.add("elementwise_sub", x, x) for x in names)
    zeros = reduce(partial(b.add, "elementwise_add"), each)
    return [b.add("elementwise_add", name, zeros) for name in names]


@rule(*_COMPARISONS, dtypes=ANY)
def comparison(b: PaddleBuilder) -> str:
    """Paddle-Lite aborts on a scalar, and broadcasts most shapes wrongly. A vector of one on the right is safe."""
    b.expect(broadcast=0)
    x, y = (name if b.rank(name) else b.add("reshape2", name, shape=[1]) for name in b.inputs)
    left, right = (b.shape(name) or (1,) for name in b.inputs)
    if right != (1,) and not are_alike(left, right):
        x, y = _broadcast(b, [x, y], b.dtype())
    return b.add_shaped(_COMPARISONS[b.op], x, y)


@rule("Where", dtypes=ANY)
def where(b: PaddleBuilder) -> str:
    """Paddle-Lite's own op does not broadcast."""
    if are_alike(*map(b.shape, b.inputs)):
        return b.add("where", *b.inputs)
    truth, dtype = b.dtype(), b.dtype(b.y)
    b.require(dtype != truth, "Where of truth values that broadcasts")
    condition, *choices = _broadcast(b, [b.cast(b.x, truth, dtype), *b.inputs[1:]], dtype)
    return b.add("where", b.cast(condition, dtype, truth), *choices)


@rule(*_REDUCTIONS, dtypes=ANY)
def reduction(b: PaddleBuilder) -> str:
    if not (axes := reduced_axes(b)):
        return b.x
    b.require(b.rank() <= 4, "sound reduction of more than 4 dimensions")
    attrs = {"dim": axes, "keep_dim": b.attrs["keepdims"], "reduce_all": len(axes) == b.rank()}
    return b.add_shaped(_REDUCTIONS[b.op], b.x, **attrs)


@rule("ArgMax", dtypes=ANY)
def arg_max(b: PaddleBuilder) -> str:
    b.expect(select_last_index=0)
    int64 = DTYPE_NUMBERS[np.dtype(np.int64)]
    return b.add("arg_max", b.x, axis=b.attrs["axis"], keepdims=b.attrs["keepdims"], dtype=int64)
