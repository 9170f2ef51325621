"""Seeded nets of one Arm NN layer each."""

from functools import partial

import numpy as np

import opscope
from opscope import Quantization

CASES = {}
NEWER = set()
"""The cases that release 20.08 lacks a layer or a field for, or computes otherwise."""


def values(shape, dtype="float32", seed=0, low=-2.0):
    rng = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return rng.uniform(low, 2, shape).astype(dtype)
    if np.dtype(dtype).kind == "b":
        return rng.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -3000), min(limits.max, 3000), shape, endpoint=True).astype(dtype)


def feeds_for(net):
    """An input whose name begins with "positive" gets such values."""
    return {
        name: values(info.shape, info.dtype, seed, 0.1 if name.startswith("positive") else -2.0)
        for seed, (name, info) in enumerate(net.inputs.items(), 1)
    }


def fed(*shape, dtype="float32", pairs=None, name="x"):
    return lambda net: net.input(f"{name}{len(net.inputs)}", shape, dtype, quantization=pairs)


def fixed(*shape, dtype="float32", pairs=None, low=-2.0):
    def add(net):
        name = net.constant(f"w{len(net.constants)}", values(shape, dtype, 10 + len(net.constants), low))
        net.set_tensor(name, quantization=pairs)
        return name

    return add


def one_layer(op, operands, attrs, outputs=1, **stated):
    net = opscope.Net()
    inputs = [operand(net) if callable(operand) else operand for operand in operands]
    names = [f"y{number}" for number in range(outputs)]
    net.add(op, *inputs, name="layer", domain="armnn", outputs=names, check=False, **attrs)
    for name in names:
        net.output(name)
        if stated:
            net.set_tensor(name, **stated)
    return net


def case(label, op, *operands, newer=False, outputs=1, stated=None, **attrs):
    name = f"{op}-{label}" if label else op
    CASES[name] = partial(one_layer, op, operands, attrs, outputs, **(stated or {}))
    if newer:
        NEWER.add(name)


def ints(*numbers):
    return np.array(numbers, np.int32)


U8, S8 = {"dtype": "uint8", "pairs": Quantization(0.03125, 120)}, {"dtype": "int8", "pairs": Quantization(0.046875, -7)}
TO_8 = {"quantization": Quantization(0.0625, 100)}
WIDE = {"quantization": Quantization(2, 100)}
POSITIVE = fed(2, 5, name="positive")
PADS = {"padLeft": 1, "padRight": 0, "padTop": 2, "padBottom": 1}
STRIDES = {"strideX": 2, "strideY": 3}

for function in "Sigmoid TanH Linear ReLu BoundedReLu LeakyReLu Abs Square Elu HardSwish".split():  # noqa: SIM905
    case(function, "Activation", fed(2, 7), activationFunction=function, a=0.75, b=-0.5)
case("Sqrt", "Activation", POSITIVE, activationFunction="Sqrt")
case("half", "Activation", fed(2, 7, dtype="float16"), activationFunction="Sigmoid")
case("ties", "Activation", fed(4, 16, **U8), stated=TO_8, activationFunction="Linear", a=1.0)
case("int16", "Activation", fed(4, 4, dtype="int16", pairs=Quantization(2**-10)), activationFunction="Abs")
for operation in ("Abs", "Rsqrt", "Sqrt", "Exp", "Neg", "Log", "Sin", "Ceil"):
    case(operation, "ElementwiseUnary", POSITIVE, operation=operation, newer=True)
case("LogicalNot", "ElementwiseUnary", fed(2, 5, dtype="bool"), operation="LogicalNot", newer=True)
for op in ("Abs", "Rsqrt", "Floor"):
    case("", op, POSITIVE)
for op in ("Addition", "Subtraction", "Multiplication", "Division", "Maximum", "Minimum", "Greater", "Equal", "Prelu"):
    case("", op, fed(2, 3, 4), fed(1, 3, 1))
case("uint8", "Addition", fed(2, 8, **U8), fed(2, 8, dtype="uint8", pairs=Quantization(0.125, 3)), stated=WIDE)
case("int32", "Division", fed(2, 8, dtype="int32"), ints([7], [-9]))
for operation in ("Add", "Div", "Maximum", "Minimum", "Mul", "Sub", "SqDiff", "Power"):
    case(operation, "ElementwiseBinary", POSITIVE, fed(2, 1), operation=operation, newer=True)
for operation in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "NotEqual"):
    case(operation, "Comparison", np.float32([[1, 2, 3]]), np.float32([[2]]), operation=operation)
for operation in ("LogicalAnd", "LogicalOr"):
    case(operation, "LogicalBinary", fed(2, 6, dtype="bool"), fed(1, 6, dtype="bool"), operation=operation, newer=True)
case("", "Quantize", fed(3, 8), stated={"dtype": "int8", "quantization": Quantization(0.01, 5)})
case("again", "Quantize", fed(3, 8, **S8), stated=TO_8)
case("", "Dequantize", fed(3, 8, **S8))
case("int32", "Cast", fed(3, 8), stated={"dtype": "int32"}, newer=True)
case("uint8", "Cast", fed(3, 8, **U8), stated={"dtype": "float32"}, newer=True)

for layout, picture, kernel in (("NCHW", (2, 4, 7, 6), (3, 4, 3, 2)), ("NHWC", (2, 7, 6, 4), (3, 3, 2, 4))):
    x, at = fed(*picture), {"dataLayout": layout}
    case(layout, "Convolution2d", x, fixed(*kernel), fixed(3), dilationX=2, **PADS, **STRIDES, **at)
    case(layout, "DepthwiseConvolution2d", x, fixed(1, 3, 2, 8), fixed(8), dilationY=2, **PADS, **STRIDES, **at)
    case(layout, "TransposeConvolution2d", x, fixed(*kernel), fixed(3), **PADS, **STRIDES, **at, newer=True)
    window = {"poolWidth": 3, "poolHeight": 4, **PADS, **STRIDES, **at}
    for kind, method in (("Max", "IgnoreValue"), ("Average", "IgnoreValue"), ("Average", "Exclude"), ("L2", "Exclude")):
        rounding = "Ceiling" if layout == "NCHW" else "Floor"
        case(
            f"{kind}-{method}-{layout}",
            "Pooling2d",
            x,
            poolType=kind,
            paddingMethod=method,
            outputShapeRounding=rounding,
            newer=kind == "L2",
            **window,
        )
    case(layout, "BatchNormalization", x, fixed(4), fixed(4, low=0.5), fixed(4), fixed(4), eps=0.01, **at)
    case(layout, "InstanceNormalization", x, gamma=2.0, beta=0.5, eps=0.01, **at)
    case(layout, "L2Normalization", x, eps=3.0, **at)
    case(layout, "Normalization", x, normSize=3, alpha=0.3, beta=0.6, k=2.0, **at)
    case(layout, "SpaceToBatchNd", x, blockShape=(2, 3), padList=(1, 0, 2, 1), **at)
    case(layout, "BatchToSpaceNd", fed(12, 2, 2, 2), blockShape=(2, 3), crops=(1, 0, 2, 1), **at)
    case(layout, "SpaceToDepth", fed(1, 2, 4, 6), blockSize=2, **at)
    case(layout, "DepthToSpace", fed(1, 8, 2, 8), blockSize=2, **at)
for method in ("Bilinear", "NearestNeighbor"):
    for flag in ("", "alignCorners", "halfPixelCenters"):
        flags = {flag: 1} if flag else {}
        case(f"{method}-{flag}", "Resize", fed(1, 7, 3, 2), method=method, targetHeight=5, targetWidth=9, **flags)
case("square", "TransposeConvolution2d", fed(1, 2, 3, 3), fixed(2, 2, 3, 3), **PADS, **STRIDES)
case("", "ResizeBilinear", fed(1, 2, 3, 4), targetHeight=5, targetWidth=3, dataLayout="NCHW")
case("Within", "Normalization", fed(1, 2, 4, 5), normChannelType="Within", normSize=3, alpha=0.3, beta=0.6, k=2.0)
case("global", "Pooling2d", fed(1, 3, 4, 2), poolType="Average", poolHeight=3, poolWidth=4, strideX=0, strideY=0)
case("uint8", "Pooling2d", fed(1, 4, 4, 3, **U8), poolType="Average", poolHeight=2, poolWidth=2)
case("uint8", "SpaceToBatchNd", fed(1, 3, 2, 1, **U8), blockShape=(2, 2), padList=(1, 0, 0, 0))
SCALES = np.array([0.03125, 0.0625, 0.015625, 0.125])
BIASES = fixed(4, dtype="int32", pairs=Quantization(SCALES * 0.046875, 0, 0))
for op, kernel, axis in (("Convolution2d", (4, 2, 2, 2), 0), ("DepthwiseConvolution2d", (1, 2, 2, 4), 3)):
    weights = fixed(*kernel, dtype="int8", pairs=Quantization(SCALES, 0, axis))
    case(
        "per-channel",
        op,
        fed(1, 4, 4, 2, **S8),
        weights,
        BIASES,
        stated={"quantization": Quantization(2, 3)},
        dataLayout="NHWC",
    )
case(
    "",
    "Convolution3d",
    fed(1, 4, 5, 4, 2),
    fixed(2, 3, 2, 2, 3),
    fixed(3),
    strideZ=2,
    padFront=1,
    padLeft=1,
    newer=True,
)
case(
    "",
    "Pooling3d",
    fed(1, 4, 5, 4, 2),
    poolDepth=2,
    poolHeight=3,
    poolWidth=2,
    strideZ=2,
    dataLayout="NDHWC",
    newer=True,
)
case("", "FullyConnected", fed(2, 3, 2, 2), fixed(12, 5), fixed(5))
case("uint8", "FullyConnected", fed(2, 6, **U8), fixed(5, 6, **U8), stated=WIDE, transposeWeightsMatrix=1)
case("fed-weights", "FullyConnected", fed(2, 6), fed(6, 3), constantWeights=0, newer=True)
case("", "BatchMatMul", fed(2, 1, 3, 4), fed(1, 3, 5, 4), transposeY=1, newer=True)
case("NHWC", "BatchMatMul", fed(1, 3, 4, 2), fed(1, 4, 5, 2), dataLayoutX="NHWC", dataLayoutY="NHWC", newer=True)

CUBE = fed(3, 4, 5)
case("", "Softmax", CUBE, beta=0.5)
case("axis", "Softmax", CUBE, axis=1, newer=True)
case("", "LogSoftmax", CUBE, beta=2.0, axis=1)
case("", "Mean", CUBE, axis=(0, 2), keepDims=1)
case("all", "Mean", CUBE)
for operation in ("Sum", "Max", "Mean", "Min", "Prod"):
    case(operation, "Reduce", CUBE, axis=(1,), reduceOperation=operation, newer=True)
case("Max", "ArgMinMax", CUBE, argMinMaxFunction="Max", axis=1)
case("Min", "ArgMinMax", fed(9), axis=-1)
case("", "Reshape", CUBE, targetShape=(6, -1))
case("", "Permute", CUBE, dimMappings=(1, 2, 0))
case("", "Transpose", CUBE, dimMappings=(1, 2, 0))
case("", "Concat", CUBE, fed(3, 2, 5), concatAxis=1)
case("reordered", "Merger", CUBE, fed(3, 4, 2), viewOrigins=(0, 0, 2, 0, 0, 0))
case(
    "uint8",
    "Concat",
    fed(2, 3, **U8),
    fed(2, 2, dtype="uint8", pairs=Quantization(0.125, 3)),
    stated=TO_8,
    concatAxis=1,
)
case("", "Splitter", CUBE, outputs=2, viewOrigins=(0, 0, 0, 0, 1, 0), viewSizes=(3, 1, 5, 3, 3, 5))
case("", "Stack", CUBE, CUBE, axis=2)
case("", "Slice", CUBE, begin=(1, 0, 2), size=(2, 3, 2))
case("", "StridedSlice", CUBE, begin=(1, -1, 0), end=(2, 0, 4), stride=(1, -2, 2), shrinkAxisMask=1, endMask=2)
case("masks", "StridedSlice", CUBE, begin=(2, 0, 9), end=(-1, 1, 5), stride=(1, -1, 1), beginMask=3)
case("", "Gather", CUBE, ints([2, 0], [1, 1]))
case("axis", "Gather", CUBE, ints(4, 0), axis=-1, newer=True)
case("", "GatherNd", CUBE, ints([2, 0], [1, 3]), newer=True)
case("", "ReverseV2", CUBE, ints(0, -1), newer=True)
case("", "Tile", fed(2, 3), m_Multiples=(2, 3), newer=True)
case("", "ChannelShuffle", fed(1, 6, 2, 2), axis=1, numGroups=2, newer=True)
case("", "Pad", CUBE, padList=(0, 1, 2, 0, 1, 1), padValue=1.5, newer=True)
case("uint8", "Pad", fed(2, 3, **U8), padList=(0, 1, 2, 0), padValue=120.0, newer=True)
case("zeros", "Pad", fed(2, 3), padList=(0, 1, 2, 0))
for mode in ("Reflect", "Symmetric"):
    case(mode, "Pad", fed(3, 4), padList=(2, 1, 0, 3), paddingMode=mode, newer=True)
case("", "Shape", CUBE, newer=True)
case("", "Rank", CUBE)
case("", "Fill", ints(1, 2, 3, 1), value=2.5, newer=True)
for regular, most in ((0, 4), (0, 30), (1, 4), (1, 30)):
    case(
        f"{'regular' if regular else 'fast'}-{most}",
        "DetectionPostProcess",
        *(fed(1, 20, 4), fed(1, 20, 4), fixed(20, 4, low=1.0)),
        outputs=4,
        newer=most > 4,
        maxDetections=most,
        detectionsPerClass=3,
        numClasses=3,
        useRegularNms=regular,
        nmsScoreThreshold=0.5,
        nmsIouThreshold=0.4,
        scaleX=10.0,
        scaleY=8.0,
        scaleW=5.0,
        scaleH=4.0,
    )
