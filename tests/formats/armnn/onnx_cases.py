"""Seeded nets of ONNX ops that have counterparts in Arm NN."""

from functools import partial

import numpy as np

import opscope
from tests.formats.armnn.layer_cases import POSITIVE, fed, fixed

CASES = {}
NEWER = set()
"""The cases that need a layer or a field which release 20.08 lacks."""


def one_op(op, *operands, opset=21, **attrs):
    net = opscope.Net(opset=opset)
    results = net.add(op, *[operand(net) if callable(operand) else operand for operand in operands], name="op", **attrs)
    for number, result in enumerate([results] if isinstance(results, str) else results):
        net.output(result, f"y{number}")
    return net


def case(label, op, *operands, newer=False, **attrs):
    name = f"{op}-{label}" if label else op
    CASES[name] = partial(one_op, op, *operands, **attrs)
    if newer:
        NEWER.add(name)


def classifier():
    net = opscope.Net("classifier")
    y = net.add(
        "Conv", net.input("image", (1, 3, 8, 8)), fixed(4, 3, 3, 3)(net), fixed(4)(net), pads=[1] * 4, name="conv"
    )
    y = net.add("MaxPool", net.add("Relu", net.add("Add", y, fixed(4, 1, 1)(net))), kernel_shape=[2, 2], strides=[2, 2])
    y = net.add("Reshape", net.add("Tanh", y), net.add("Concat", net.add("Shape", y, end=1), [-1], axis=0))
    net.output(net.add("Softmax", net.add("Gemm", y, fixed(5, 64)(net), fixed(5)(net), transB=1, alpha=0.1)), "classes")
    return net


CASES["classifier"] = classifier
X, CUBE = fed(2, 4, 7, 6), fed(3, 4, 5)
for op in "Relu Tanh Sigmoid Softplus LeakyRelu Elu HardSwish HardSigmoid Abs Neg Exp Floor Identity Flatten".split():  # noqa: SIM905
    case("", op, CUBE, newer=op in ("Exp", "Softplus"))
for op in ("Sqrt", "Reciprocal", "Log", "Sin", "Ceil"):
    case("", op, POSITIVE, newer=op in ("Log", "Sin", "Ceil"))
for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu", "Less"):
    case("", op, CUBE, fixed(4, 1))
case("", "Sum", fed(5), CUBE, CUBE)
case("scalar", "Sub", np.float32(2), CUBE)
case("square", "Pow", CUBE, np.float32(2))
case("", "Pow", POSITIVE, np.float32(1.5), newer=True)
case("", "Clip", CUBE, -0.5, 1.0)
case("open", "Clip", CUBE, None, 1.0)
case("", "Gelu", CUBE, approximate="tanh")
case("", "Cast", CUBE, to="int32", newer=True)
case("", "Softmax", CUBE, axis=1)
case("old", "Softmax", CUBE, opset=11)
case("", "LogSoftmax", CUBE)
case("", "Conv", X, fixed(3, 4, 3, 2), fixed(3), strides=[2, 1], dilations=[1, 2], pads=[1, 0, 2, 1])
case("same", "Conv", X, fixed(3, 4, 2, 2), auto_pad="SAME_LOWER")
case("depthwise", "Conv", X, fixed(8, 1, 3, 2), fixed(8), group=4)
case("grouped", "Conv", X, fixed(6, 2, 3, 2), fixed(6), group=2)
case("1d", "Conv", CUBE, fixed(2, 4, 3), strides=[2], pads=[1, 0])
case(
    "",
    "ConvTranspose",
    X,
    fixed(4, 3, 3, 2),
    fixed(3),
    strides=[2, 3],
    pads=[1, 0, 1, 0],
    output_padding=[1, 2],
    newer=True,
)
case("dilated", "ConvTranspose", CUBE, fixed(4, 2, 3), dilations=[2], newer=True)
case("", "MaxPool", X, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 0, 0, 0], ceil_mode=1)
for counted in (0, 1):
    case(str(counted), "AveragePool", X, kernel_shape=[3, 2], pads=[1, 1, 2, 0], count_include_pad=counted)
case("", "GlobalAveragePool", X)
case("", "GlobalMaxPool", CUBE)
case("", "BatchNormalization", X, fixed(4), fixed(4), fixed(4), fixed(4, low=0.5))
case("rows", "BatchNormalization", fed(3, 4), fixed(4), fixed(4), fixed(4), fixed(4, low=0.5))
case("", "InstanceNormalization", X, fixed(4), fixed(4))
case("", "LayerNormalization", CUBE, fixed(5), fixed(5))
case("", "LRN", X, size=3, alpha=0.5)
case("", "Gemm", fed(4, 3), fixed(4, 5), fixed(3, 5), transA=1, beta=0.5)
case("fed", "Gemm", fed(3, 4), fed(5, 4), transB=1, alpha=2.0, newer=True)
case("", "MatMul", CUBE, fixed(5, 2))
case("vector", "MatMul", CUBE, fixed(5))
case("fed", "MatMul", CUBE, fed(5, 2), newer=True)
case("", "ReduceMean", X, [-1, 2], keepdims=0)
case("", "ReduceMax", CUBE, newer=True)
case("", "ArgMax", CUBE, axis=1, newer=True)
case("", "Transpose", CUBE, perm=[1, 2, 0])
case("", "Concat", CUBE, fixed(3, 4, 2), axis=-1)
case("", "Split", CUBE, [1, 3], axis=1, outputs=2)
case("", "Slice", CUBE, [1, -3], [9, -1], [0, 2])
case("backwards", "Slice", CUBE, [-1, 1], [-9, 5], [1, 2], [-1, 2])
case("", "Pad", CUBE, [0, 1, 2, 0, 0, 1])
case("reflect", "Pad", CUBE, [2, 1], None, [-1], mode="reflect", newer=True)
case("", "Gather", CUBE, np.int64(-1))
case("", "Expand", fed(4, 1), [2, 4, 3], newer=True)
case("", "SpaceToDepth", fed(1, 2, 4, 6), blocksize=2)
for mode in ("DCR", "CRD"):
    case(mode, "DepthToSpace", fed(1, 8, 2, 3), blocksize=2, mode=mode)
case("", "Resize", X, None, np.float32([1, 1, 2, 3]))
for transform in ("half_pixel", "align_corners", "asymmetric"):
    case(transform, "Resize", X, None, None, [2, 4, 5, 9], mode="linear", coordinate_transformation_mode=transform)
