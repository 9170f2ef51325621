"""Elementwise ops, softmax, normalisations and reductions. Where two layers would do, the older one is taken."""

import functools
import math

import numpy as np

from opscope_engine.errors import FormatError
from opscope_engine.formats.armnn.lowering.site import FLOATS, Site, rule

_ACTIVATIONS = {
    "Relu": "ReLu",
    "Sigmoid": "Sigmoid",
    "LeakyRelu": "LeakyReLu",
    "Elu": "Elu",
    "HardSwish": "HardSwish",
    "Abs": "Abs",
    "Sqrt": "Sqrt",
}
_BINARY = {
    "Add": "Addition",
    "Sum": "Addition",
    "Sub": "Subtraction",
    "Mul": "Multiplication",
    "Div": "Division",
    "Max": "Maximum",
    "Min": "Minimum",
}


def _activated(site: Site, x: str, function: str, a: float = 0.0, b: float = 0.0) -> str:
    return site.add("Activation", x, activationFunction=function, a=a, b=b)


@rule(*_ACTIVATIONS)
def activation(site: Site) -> str:
    return _activated(site, site.x, _ACTIVATIONS[site.op], site.attrs.get("alpha", 0.0))


@rule("Tanh")
def tanh(site: Site) -> str:
    return _activated(site, site.x, "TanH", 1.0, 1.0)


@rule("Neg")
def neg(site: Site) -> str:
    return _activated(site, site.x, "Linear", -1.0, -0.0)


@rule("Softplus")
def softplus(site: Site) -> str:
    """As max(x, 0) + log(1 + exp(-|x|)), since Arm NN's own reader takes SoftReLu for Sigmoid."""
    y = site.add("ElementwiseUnary", _activated(site, _activated(site, site.x, "Abs"), "Linear", -1.0), operation="Exp")
    y = site.add("ElementwiseUnary", _activated(site, y, "Linear", 1.0, 1.0), operation="Log")
    return site.add("Addition", _activated(site, site.x, "ReLu"), y)


@rule("Clip")
def clip(site: Site) -> str:
    low, high = site.setting("min", 1, -math.inf), site.setting("max", 2, math.inf)
    return _activated(site, site.x, "BoundedReLu", np.ravel(high)[0], np.ravel(low)[0])


@rule("HardSigmoid")
def hard_sigmoid(site: Site) -> str:
    line = _activated(site, site.x, "Linear", site.attrs["alpha"], site.attrs["beta"])
    return _activated(site, line, "BoundedReLu", 1.0, 0.0)


@rule("Gelu")
def gelu(site: Site) -> str:
    if site.attrs["approximate"] == "none":
        return _activated(site, site.x, "Gelu")
    factor = _activated(site, _activated(site, site.x, "Square"), "Linear", 0.044715, 1.0)
    half_tanh = _activated(site, site.add("Multiplication", site.x, factor), "TanH", 0.5, math.sqrt(2 / math.pi))
    return site.add("Multiplication", site.x, _activated(site, half_tanh, "Linear", 1.0, 0.5))


@rule("Exp", "Log", "Sin", "Ceil")
def unary(site: Site) -> str:
    return site.add("ElementwiseUnary", site.x, operation=site.op)


@rule("Floor")
def floor(site: Site) -> str:
    return site.add("Floor", site.x)


@rule("Reciprocal")
def reciprocal(site: Site) -> str:
    return site.add("Division", site.number("one", 1), site.x)


@rule(*_BINARY, dtypes=(*FLOATS, "int32"))
def binary(site: Site) -> str:
    return functools.reduce(functools.partial(site.add, _BINARY[site.op]), map(site.broadcastable, site.inputs))


@rule("Pow")
def power(site: Site) -> str:
    exponent = site.known(1)
    if exponent is not None and exponent.size == 1 and exponent.item() == 2:
        return _activated(site, site.broadcastable(site.x), "Square")
    return site.add("ElementwiseBinary", *map(site.broadcastable, site.inputs), operation="Power")


@rule("PRelu")
def prelu(site: Site) -> str:
    return site.add("Prelu", *map(site.broadcastable, site.inputs))


@rule("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def comparison(site: Site) -> str:
    return site.add("Comparison", *map(site.broadcastable, site.inputs), operation=site.op)


@rule("And", "Or", dtypes=None)
def logical(site: Site) -> str:
    return site.add("LogicalBinary", *map(site.broadcastable, site.inputs), operation="Logical" + site.op)


@rule("Not", dtypes=None)
def logical_not(site: Site) -> str:
    return site.add("ElementwiseUnary", site.x, operation="LogicalNot")


@rule("Cast", dtypes=(*FLOATS, "int32", "int8", "uint8", "int16"))
def cast(site: Site) -> str:
    if site.result_dtype == site.dtype:
        return site.x
    if site.result_dtype.name not in (*FLOATS, "int32"):
        raise FormatError(f"Arm NN does not cast to {site.result_dtype.name} as ONNX does")
    return site.add("Cast", site.x)


@rule("Softmax", "LogSoftmax")
def softmax(site: Site) -> str:
    """Always along the last axis: older releases store no other."""
    sizes = site.result_shape
    axis, last = site.attrs["axis"] % len(sizes), len(sizes) - 1
    if axis == last:
        return site.add(site.op, site.x)
    if site.opset < 13:
        rows = (math.prod(sizes[:axis]), math.prod(sizes[axis:]))
        return site.reshaped(site.add(site.op, site.reshaped(site.x, sizes, rows)), rows, sizes)
    swap = [{axis: last, last: axis}.get(other, other) for other in range(len(sizes))]
    return site.add("Transpose", site.add(site.op, site.add("Transpose", site.x, dimMappings=swap)), dimMappings=swap)


def _as_pictures(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return sizes if len(sizes) == 4 else (*(*sizes, 1)[:2], 1, math.prod(sizes[2:]))


@rule("BatchNormalization")
def batch_normalization(site: Site) -> str:
    if site.attrs.get("training_mode"):
        raise FormatError("Arm NN has no training mode")
    sizes, pictures = site.result_shape, _as_pictures(site.result_shape)
    gamma, beta, mean, variance = site.inputs[1:]
    x = site.reshaped(site.x, sizes, pictures)
    y = site.add("BatchNormalization", x, mean, variance, beta, gamma, eps=site.attrs["epsilon"], dataLayout="NCHW")
    return site.reshaped(y, pictures, sizes)


@rule("InstanceNormalization")
def instance_normalization(site: Site) -> str:
    sizes, pictures = site.result_shape, _as_pictures(site.result_shape)
    x = site.reshaped(site.x, sizes, pictures)
    y = site.add("InstanceNormalization", x, eps=site.attrs["epsilon"], dataLayout="NCHW")
    for op, name in zip(("Multiplication", "Addition"), site.inputs[1:], strict=True):
        y = site.add(op, y, site.reshaped(name, sizes[1:2], (1, sizes[1], 1, 1)))
    return site.reshaped(y, pictures, sizes)


@rule("LayerNormalization")
def layer_normalization(site: Site) -> str:
    rank = len(site.result_shape)
    axes = range(site.attrs["axis"] % rank, rank)
    centred = site.add("Subtraction", site.x, site.add("Mean", site.x, axis=axes, keepDims=1))
    variance = site.add("Mean", _activated(site, centred, "Square"), axis=axes, keepDims=1)
    deviation = _activated(site, _activated(site, variance, "Linear", 1.0, site.attrs["epsilon"]), "Sqrt")
    y = site.add("Multiplication", site.add("Division", centred, deviation), site.broadcastable(site.inputs[1]))
    return site.add("Addition", y, site.broadcastable(site.inputs[2])) if site.has(2) else y


@rule("LRN")
def local_response_normalization(site: Site) -> str:
    size, alpha, beta, bias = (site.attrs[name] for name in ("size", "alpha", "beta", "bias"))
    if size % 2 == 0:
        raise FormatError("Arm NN's window over the channels has an odd size")
    return site.add("Normalization", site.x, normSize=size, alpha=alpha / size, beta=beta, k=bias)


@rule("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd")
def reduce(site: Site) -> str:
    rank, axes = len(site.shape(site.x)), site.setting("axes", 1)
    if not axes and site.attrs.get("noop_with_empty_axes"):
        return site.x
    settings = {"axis": sorted(axis % rank for axis in axes or range(rank)), "keepDims": site.attrs["keepdims"]}
    if site.op == "ReduceMean":
        return site.add("Mean", site.x, **settings)
    return site.add("Reduce", site.x, reduceOperation=site.op.removeprefix("Reduce"), **settings)


@rule("ArgMax", "ArgMin")
def arg_min_max(site: Site) -> str:
    """The layer removes its axis. To keep one, it is given an extra axis first, since Arm NN reshapes no int64."""
    if site.attrs.get("select_last_index"):
        raise FormatError("Arm NN gives the first index of a tie")
    sizes = site.shape(site.x)
    axis = site.attrs["axis"] % len(sizes)
    x = site.reshaped(site.x, sizes, (*sizes[: axis + 1], *[1] * site.attrs["keepdims"], *sizes[axis + 1 :]))
    return site.add("ArgMinMax", x, argMinMaxFunction=site.op.removeprefix("Arg"), axis=axis)
