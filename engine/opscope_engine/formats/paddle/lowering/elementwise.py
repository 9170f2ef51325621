"""Counterparts of ONNX's elementwise ops and reductions."""

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.paddle.lowering.draft import Draft, rule
from opscope_engine.ops.paddle.arithmetic import ARITHMETIC, COMPARISONS, LOGICAL
from opscope_engine.ops.paddle.reductions import REDUCTIONS
from opscope_engine.ops.paddle.terms import DTYPE_NUMBERS

_SAME_NAMES = "Abs Cos Erf Exp Floor Log Mish Reciprocal Relu Sigmoid Sin Softplus Softsign Sqrt Tanh"
_PLAIN = {name: name.lower() for name in _SAME_NAMES.split()} | {"HardSwish": "hard_swish"}
_WITH_ALPHA = {
    "LeakyRelu": ("leaky_relu", "alpha"),
    "Elu": ("elu", "alpha"),
    "ThresholdedRelu": ("thresholded_relu", "threshold"),
}
_BINARY = {
    **{core: f"elementwise_{name}" for name, core in ARITHMETIC.items()},
    **{core: name for name, core in (COMPARISONS | LOGICAL).items()},
    "Sum": "elementwise_add",
}
_REDUCTIONS = {core: name for name, core in REDUCTIONS.items()}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def floats(d: Draft) -> str:
    """The first input, for an op that has only a float kernel."""
    if d.value(0).dtype != np.float32:
        raise FormatError("Paddle-Lite has it only for float32")
    return d.inputs[0]


@rule(*_PLAIN)
def plain(d: Draft) -> None:
    d.finish(_PLAIN[d.op], floats(d))


@rule(*_WITH_ALPHA)
def with_alpha(d: Draft) -> None:
    op, name = _WITH_ALPHA[d.op]
    d.finish(op, floats(d), **{name: d.attrs["alpha"]})


@rule("Identity", "Dropout")
def identity(d: Draft) -> None:
    if d.has(2) and d.fixed(2).any():
        raise FormatError("Paddle-Lite has no training mode")
    d.finish("assign", d.inputs[0])


@rule("Not")
def negation(d: Draft) -> None:
    d.finish("logical_not", d.inputs[0])


@rule("Neg")
def negative(d: Draft) -> None:
    d.finish("scale", d.inputs[0], scale=-1)


@rule("Ceil")
def ceil(d: Draft) -> None:
    d.finish("scale", d.step("floor", d.step("scale", floats(d), scale=-1)), scale=-1)


@rule("HardSigmoid")
def hard_sigmoid(d: Draft) -> None:
    d.finish("hard_sigmoid", floats(d), slope=d.attrs["alpha"], offset=d.attrs["beta"])


@rule("Gelu")
def gelu(d: Draft) -> None:
    # The kernel for x86 disregards that attribute.
    d.expect(approximate="none")
    d.finish("gelu", floats(d))


@rule("Clip")
def clip(d: Draft) -> None:
    low, high = (np.ravel(d.setting(*place))[0] for place in (("min", 1, -_FLOAT32_MAX), ("max", 2, _FLOAT32_MAX)))
    if (low, high) == (0, 6):
        d.finish("relu6", floats(d))
    else:
        d.finish("clip", floats(d), min=low, max=high)


@rule("PRelu")
def prelu(d: Draft) -> None:
    slopes, shape = d.fixed(1), d.shape()
    sizes = (1,) * (len(shape) - slopes.ndim) + slopes.shape
    if len(shape) > 1 and slopes.size in (1, sizes[1]):
        d.finish("prelu", floats(d), slopes.ravel(), mode="all" if slopes.size == 1 else "channel")
        return
    negatives = d.step("elementwise_mul", d.step("clip", floats(d), max=0), d.inputs[1])
    d.finish("elementwise_add", d.step("relu", floats(d)), negatives)


@rule("Cast")
def cast(d: Draft) -> None:
    source, target = d.value(0).dtype, d.results[0].dtype
    if source is None or target is None:
        raise FormatError(f"Paddle-Lite needs to know the dtype of {d.inputs[0]!r}")
    d.finish("cast", d.inputs[0], in_dtype=DTYPE_NUMBERS[source], out_dtype=DTYPE_NUMBERS[target])


@rule(*_BINARY)
def binary(d: Draft) -> None:
    d.expect(broadcast=0)
    result, *others = d.inputs
    if not others:
        d.finish("assign", result)
        return
    for other in others[:-1]:
        result = d.step(_BINARY[d.op], result, other)
    if d.op == "Pow" and d.value(0).dtype != d.value(1).dtype:
        d.finish("elementwise_pow", result, d.fixed(1).astype(d.value(0).dtype))
    else:
        d.finish(_BINARY[d.op], result, others[-1])


@rule("Where")
def where(d: Draft) -> None:
    if not d.shape(0) == d.shape(1) == d.shape(2):
        raise FormatError("Paddle-Lite's where does not broadcast")
    d.finish("where", *d.inputs)


@rule(*_REDUCTIONS)
def reduction(d: Draft) -> None:
    axes = d.setting("axes", 1, ())
    if not axes and d.attrs.get("noop_with_empty_axes"):
        d.finish("assign", d.inputs[0])
        return
    rank = len(d.shape())
    axes = sorted(axis % rank for axis in axes or range(rank))
    attrs = {"dim": axes, "keep_dim": d.attrs["keepdims"], "reduce_all": len(axes) == rank}
    d.finish_shaped(_REDUCTIONS[d.op], d.inputs[0], **attrs)


@rule("ArgMax")
def arg_max(d: Draft) -> None:
    d.expect(select_last_index=0)
    int64 = DTYPE_NUMBERS[np.dtype(np.int64)]
    d.finish("arg_max", d.inputs[0], axis=d.attrs["axis"], keepdims=d.attrs["keepdims"], dtype=int64)


@rule("Softmax", "LogSoftmax")
def softmax(d: Draft) -> None:
    op, axis = "softmax" if d.op == "Softmax" else "log_softmax", d.attrs["axis"]
    if d.opset >= 13 or all(size == 1 for size in d.shape()[axis:][1:]):
        d.finish(op, floats(d), axis=axis)
        return
    # Older opsets take all the axes from `axis` on as one.
    rows = d.step("flatten2", floats(d), axis=axis % len(d.shape()))
    d.finish("reshape2", d.step(op, rows, axis=1), d.step("shape", d.inputs[0]))
