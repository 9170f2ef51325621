"""Each op on seeded inputs, against the real MNN running the file that we write."""

import numpy as np
import pytest

import opscope
from opscope_engine.ops.mnn import OPS
from tests.formats.mnn.peers import assert_agree, ints, noise, real_outputs, reloaded, run, whole
from tests.formats.mnn.test_mnn_control import MODELS as CONVERTED
from tests.formats.mnn.test_mnn_control import TENSOR_ARRAY_OPS

X, Y, CUBE = noise(2, 5, 7, 6), noise(2, 5, 7, 6, seed=1), noise(3, 4, 5)
UNIT, WHOLE, STEPS = np.tanh(CUBE) * 0.9, whole(3, 4), whole(1, 8, 6, 5, low=-100, high=100, dtype=np.int8)
DIVISORS = ints(3, -2, 5, -4)
CASES = {}


def case(op, x, *inputs, label="", layout="NCHW", fed=1, outputs=None, **attrs):
    """The first `fed` inputs are fed, and the others constant. The op sees the first in `layout`."""
    net, feeds = opscope.Net(), {f"x{at}": array for at, array in enumerate((x, *inputs)[:fed])}
    # MNN's Python module cannot pass int8 in or out.
    feeds = {name: array.astype(np.float32) if x.dtype == np.int8 else array for name, array in feeds.items()}
    names = [net.input(name, array.shape, array.dtype) for name, array in feeds.items()]
    if layout != "NCHW":
        names = [net.add("ConvertTensor", name, domain="mnn", source="NCHW", dest=layout) for name in names]
    if x.dtype == np.int8:
        names = [net.add("FloatToInt8", name, [1.0], domain="mnn") for name in names]
    results = net.add(op, *names, *inputs[fed - 1 :], domain="mnn", outputs=outputs, **attrs)
    for at, result in enumerate([results] if isinstance(results, str) else results):
        if net.tensors[result].dtype == np.int8:
            result = net.add("Cast", net.add("Int8ToFloat", result, [1.0], domain="mnn"), domain="mnn", dstT="DT_INT32")
        net.output(result, f"y{at}")
    name = " ".join(filter(None, [op, label, *(value for value in attrs.values() if isinstance(value, str))]))
    assert name not in CASES
    CASES[name] = net, feeds


def image(op, x, *inputs, **options):
    case(op, x, *inputs, layout="NC4HW4", **options)


def convolution(op, x, w, *others, label="", filters=None, **attrs):
    sizes = {"outputCount": filters or len(w), "inputCount": x.shape[1], "kernelY": w.shape[2], "kernelX": w.shape[3]}
    case(op, x, w, *others, label=label, layout="NCHW" if "fed" in attrs else "NC4HW4", **sizes, **attrs)


FUNCTIONS = """ABS NEG FLOOR CEIL SQUARE EXP SIN COS ATAN BNLL SINH ASINH SIGN COSH ERF ERFC EXPM1 SIGMOID TANH
    HARDSWISH GELU GELU_STANDARD SILU"""
for kind in FUNCTIONS.split():
    case("UnaryOp", CUBE, opType=kind)
for kind in ("TAN", "ASIN", "ACOS", "ATANH", "LOG1P"):
    case("UnaryOp", UNIT, opType=kind)
for kind in ("SQRT", "RSQRT", "LOG", "RECIPROCAL", "ACOSH"):
    case("UnaryOp", UNIT + 2, opType=kind)
case("UnaryOp", np.float32([-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5]), opType="ROUND")
ARITHMETIC = """ADD SUB MUL REALDIV MINIMUM MAXIMUM FLOORDIV FLOORMOD MOD SquaredDifference GREATER LESS_EQUAL"""
for kind in ARITHMETIC.split():
    case("BinaryOp", CUBE, noise(4, 1), opType=kind)
    case("BinaryOp", WHOLE, DIVISORS, label="int", opType=kind)
LOGIC = """GREATER_EQUAL LESS EQUAL NOTEQUAL LOGICALOR LOGICALXOR BITWISE_AND BITWISE_OR BITWISE_XOR"""
for kind in LOGIC.split():
    case("BinaryOp", WHOLE % 3, ints(0, 1, 1, 0), opType=kind)
case("BinaryOp", UNIT + 1, CUBE, opType="POW")
case("BinaryOp", CUBE, UNIT[0], label="relu", opType="SUB", activationType=1)
for kind in ("SUM", "PROD", "MAXIMUM", "SUB"):
    image("Eltwise", X, Y, X * 2, fed=3, type=kind)
for name in ("TanH", "Sigmoid", "ReLU", "Identity", "ZerosLike", "Rank", "Size"):
    case(name, CUBE)
case("ReLU", CUBE, label="leaky", slope=0.2)
case("ReLU6", CUBE, minValue=-0.5, maxValue=1)
case("ELU", CUBE, alpha=0.7)
case("Selu", CUBE, alpha=1.6, scale=1.1)
case("Threshold", CUBE, alpha=0.3)
image("PReLU", X, noise(5), slopeCount=5)
image("Scale", X, noise(5), noise(5, seed=1), channels=5)
for kind in ("DT_INT32", "DT_INT64", "DT_BOOL", "DT_UINT8"):
    case("Cast", np.float32([0, 0.5, 1.9, 200]), dstT=kind)
case("CastLike", WHOLE, CUBE)
case("Select", WHOLE % 2, noise(3, 4), np.float32(2))

convolution("Convolution", X, noise(4, 5, 3, 2), noise(4), pads=(0, 2, 1, 0), strideX=2, dilateY=2, relu6=1)
convolution("Convolution", X, noise(4, 5, 2, 3), label="no bias", padX=1, relu=1)
convolution("Convolution", X, noise(4, 5, 4, 3), noise(4), padMode="SAME", strideX=2, strideY=2)
convolution("Convolution", X, noise(4, 5, 1, 1), noise(4), label="sparse", padMode="SAME", strideX=3, strideY=4)
convolution("Convolution", X, noise(4, 5, 3, 3), noise(4), fed=3, label="fed weights")
convolution("Convolution", X, noise(4, 5, 3, 3), noise(4), padMode="VALID", strideY=3)
convolution("Convolution", noise(1, 6, 5, 5), noise(4, 3, 3, 3), noise(4), label="groups", group=2)
convolution("Convolution", noise(2, 5, 9), noise(4, 5, 3, 1), noise(4), label="signal", padY=1)
convolution("ConvolutionDepthwise", X, noise(5, 1, 3, 3), noise(5), group=5, padX=1, strideY=2)
case(
    "Convolution",
    *(X, noise(4, 5, 3, 3), noise(4)),
    layout="NHWC",
    inputFormat="NHWC",
    outputCount=4,
    inputCount=5,
    kernelX=3,
    kernelY=3,
)
for label, attrs in {
    "padded": {"pads": (1, 0, 0, 1), "outPads": (1, 0)},
    "same": {"padMode": "SAME"},
    "dilated": {"dilateX": 2, "padY": 1},
}.items():
    convolution("Deconvolution", X, noise(5, 3, 3, 3), noise(3), filters=3, label=label, strideX=2, strideY=2, **attrs)
convolution(
    "Deconvolution",
    *(X, noise(5, 3, 3, 3), noise(3), ints(2, 13, 12, 3)),
    filters=3,
    label="sized",
    strideX=2,
    strideY=2,
    padMode="SAME",
    hasOutputShape=1,
)
convolution("DeconvolutionDepthwise", X, noise(5, 1, 2, 2), noise(5), group=5, strideX=2)

SCALES = np.abs(noise(8)) / 50 + 0.01
image("FloatToInt8", noise(1, 8, 3, 3), 1 / SCALES, zeroPoint=3, clampMin=-100)
image("Int8ToFloat", STEPS, SCALES, floatzeros=range(-4, 4))
for name, w in (
    ("ConvInt8", whole(8, 8, 3, 3, dtype=np.int8)),
    ("DepthwiseConvInt8", whole(8, 1, 3, 3, dtype=np.int8)),
):
    settings = {"padX": 1, "padY": 1, "group": 8 // w.shape[1]}
    convolution(name, STEPS, w, whole(8) * 50, SCALES, relu=1, **settings)
    convolution(name, STEPS, w, whole(8) * 50, SCALES, label="zeros", zeroPoint=7, outputZeroPoint=-9, **settings)

for kind in ("MAXPOOL", "AVEPOOL"):
    window = {"type": kind, "kernelY": 3, "kernelX": 2, "strideY": 2, "strideX": 3}
    image("Pooling", X, label="padded", padX=1, padY=1, **window)
    image("Pooling", X, label="floor", padX=1, padY=1, ceilModel=0, **window)
    image("Pooling", X, label="pads", pads=(1, 0, 2, 1), ceilModel=0, **window)
    image("Pooling", X, pads=(1, 0, 2, 1), countType="INCLUDE_PADDING", **window)
    image("Pooling", X, padType="SAME", **window)
    image("Pooling", X, padType="VALID", **window)
    image("Pooling", X, label="large", **window | {"kernelY": 9})
    image("Pooling", X, label="global", type=kind, isGlobal=1)
    image("Pooling3D", noise(1, 3, 4, 6, 6), type=kind, kernels=(2, 3, 2), strides=(2, 1, 2), pads=(0, 0, 0))
    image("Pooling3D", noise(2, 3, 9), label="global", type=kind, isGlobal=1)

for method in (1, 2, 3, 4):
    for mode in ("Asymmetric", "AlignCorners", "HalfPixels", "PytorchHalfPixels", "TensorflowHalfPixels"):
        image("Interp", X, label=str(method), resizeType=method, ctm=mode, outputHeight=11, outputWidth=4)
image("Interp", X, label="old", resizeType=2, halfPixelCenters=1, heightScale=1.5, widthScale=2)
image("Interp", X, np.float32([1, 1, 1.5, 0.7]), label="scales", resizeType=2, ctm="HalfPixels")
image("Interp", X, ints(9, 9), label="size", resizeType=2, alignCorners=1)
image("Resize", X, xScale=1.5, yScale=2)
image("GridSample", X, np.tanh(noise(2, 3, 4, 2)) * 1.2, paddingMode="CLAMP")
image("GridSample", X, np.tanh(noise(2, 3, 4, 2)) * 1.2, mode="NEAREST", alignCorners=1)

case("MatMul", noise(4, 3), noise(5, 4), noise(5), transposeA=1, transposeB=1)
case("BatchMatMul", CUBE, noise(3, 2, 5), adjY=1)
for kind in ("SUM", "MEAN", "MAXIMUM", "MINIMUM", "PROD"):
    case("Reduction", CUBE, operation=kind, dim=(0, -1), keepDims=1)
for kind in ("ANY", "ALL"):
    case("Reduction", WHOLE % 2, ints(0), operation=kind)
case("Reduction", CUBE)
case("ArgMax", CUBE, axis=1, topK=1)
case("ArgMin", CUBE, axis=-1, topK=1)
image("ArgMax", noise(1, 9, 1, 1), axis=1, topK=1, inputFormat="NC4HW4")
case("TopKV2", CUBE, np.int32(2), outputs=2)
case("CumSum", CUBE, np.int32(1), exclusive=1, reverse=1)
image("Softmax", X, axis=1)
case("LayerNorm", CUBE, noise(20), noise(20, seed=1), axis=(1, 2), epsilon=1e-3)
case("LayerNorm", CUBE, noise(5), noise(5, seed=1), label="rms", axis=(-1,), epsilon=1e-3, useRMSNorm=1)
case("LayerNorm", CUBE, label="groups", axis=(1, 2), group=2, epsilon=1e-3)
image("LRN", X, localSize=3, alpha=0.5, beta=0.75)
case("NonMaxSuppressionV2", np.abs(noise(30, 4)), noise(30), np.int32(20), np.float32(0.2), np.float32(-1))

case("ConvertTensor", X, source="NHWC", dest="NC4HW4")
image("Shape", X, inputFormat="NC4HW4")
case("Shape", X, label="part", hasStart=1, start=1, hasEnd=1, end=-1)
case("Reshape", X, dims=(0, -1, 3))
image("Reshape", X, dims=(2, 10, 3, 7), dimType="NHWC", inputFormat="NC4HW4")
image("Reshape", X, ints(2, 3, 7, 10), label="input", dimType="NHWC", inputFormat="NC4HW4")
case("Flatten", X, axis=2)
case("Flatten", X, label="range", axis=1, endAxis=-1)
case("Squeeze", noise(3, 1, 4, 1))
case("Unsqueeze", CUBE, ints(0, -1))
case("ExpandDims", CUBE, np.int32(-1))
case("BroadcastTo", noise(3, 1), ints(2, 1, 4))
case("Fill", ints(2, 3), np.float32(1.5))
case("Range", np.array(2, np.int32), np.int32(11), np.int32(3))
case("OneHot", WHOLE % 5, np.int32(5), np.float32(2), np.float32(-1), axis=1)
case("SliceTf", CUBE, ints(1, -3, 0), ints(-1, 2, 3))
case("StridedSlice", CUBE, ints(1, 3, 0), ints(2, 0, 4), ints(1, -1, 2), shrinkAxisMask=1, endMask=2)
case("StridedSlice", CUBE, ints(0, 1), ints(0, 4), ints(1, 2), label="ellipsis", ellipsisMask=1)
case("StridedSlice", CUBE, ints(1, 0), ints(3, 0), ints(1, 1), label="new axis", newAxisMask=2)
case("StridedSlice", CUBE, ints(-4, 1), ints(99, 3), ints(2, 0), ints(2, 1), label="onnx", fromType=1)
case("StridedSlice", noise(5, 2), ints(-9), ints(99), ints(0), label="start that wraps", fromType=1)
case("StridedSlice", noise(5, 2), ints(0), ints(-7), ints(0), label="end that wraps", fromType=1)
case("StridedSlice", noise(5, 2), ints(-9), ints(5), ints(1), label="TensorFlow's start that wraps")
case("StridedSlice", noise(5, 2), ints(4), ints(-3), ints(-1), label="backwards to a negative end")
case("Slice", X, axis=2, slicePoints=(2, 3), outputs=3)
case("Slice", X, axis=2, slicePoints=(2, -1, 1), sourceType="TENSORFLOW", outputs=3)
case("Slice", X, axis=-1, sourceType="TORCH", outputs=2)
case("Unpack", CUBE, axis=1, outputs=4)
image("Crop", X, noise(2, 5, 4, 3), fed=2, offset=(1, 2))
image("Concat", X, Y, fed=2, axis=1)
case("Pack", CUBE, UNIT, axis=1)
image("Permute", X, dims=(0, 2, 3, 1))
case("Transpose", CUBE, ints(2, 0, 1))
case("Tile", CUBE, ints(2, 1, 3))
for kind in ("CONSTANT", "REFLECT", "SYMMETRIC", "EDGE"):
    case("Padding", CUBE, ints(0, 0, 2, 1, 0, 3), mode=kind)
case("Padding", CUBE, ints(1, 0, 2, 1, 0, 3), np.float32(7), label="value")
for kind in ("DCR", "CRD"):
    case("DepthToSpace", noise(1, 8, 2, 3), blockSize=2, mode=kind)
case("SpaceToDepth", noise(1, 3, 4, 6), layout="NHWC", blockSize=2, inputFormat="NHWC")
case("Gather", CUBE, ints(2, 0))
case("GatherV2", CUBE, WHOLE % 5, np.int32(2))
case("GatherElements", CUBE, whole(3, 2, 5, low=0, high=4), np.int32(1))
case("GatherND", CUBE, ints([2, 1], [0, 3]))
case("ScatterNd", ints([2], [0]), noise(2, 4), ints(3, 4))
for kind in ("NONE", "ADD", "MUL"):
    case("ScatterElements", CUBE[0], ints([1, 0], [4, 2]), noise(2, 2), np.int32(1), opType=kind)
case("Select", WHOLE % 2, noise(3, 4), np.int32(0), label="zero of another type")
case("Where", WHOLE % 2)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return real_outputs(CASES, tmp_path_factory.mktemp("ops"))


@pytest.mark.parametrize("name", CASES)
def test_op_agrees_with_mnn_and_survives_a_save(name, real):
    net, feeds = CASES[name]
    # MNN's rounding to int8 differs by a step from one CPU to another.
    assert_agree(run(net, feeds), real[name], steps=int("Int8" in name))
    assert opscope.diff(net, reloaded(net)) == []


def test_every_op_that_mnn_runs_has_a_case():
    removed_by_its_converter = {"Dropout"}
    tested = {name.split()[0] for name in (*CASES, *CONVERTED, "If", *TENSOR_ARRAY_OPS)}
    assert OPS.declarations.keys() - tested == removed_by_its_converter
