"""One-op cases for the CUDA kernels, as plain data. Sizes are small and odd, since the simulator is slow."""

from dataclasses import dataclass, field

import numpy as np

NAN, INF = np.nan, np.inf


@dataclass(frozen=True)
class Fed:
    """A seeded random feed, from `low` to `high`."""

    shape: tuple
    dtype: str = "float32"
    low: float = -2
    high: float = 2


@dataclass(frozen=True)
class Weight(Fed):
    """The same, as a constant."""


@dataclass(frozen=True)
class Given:
    """A feed with these very values."""

    values: np.ndarray


@dataclass(frozen=True)
class Case:
    op: str
    inputs: tuple
    """Of the three kinds above, or `None` for one that is left out, or else a constant's value."""
    attrs: dict = field(default_factory=dict)
    opset: int = 21
    outputs: int = 1


def case(op, *inputs, opset=21, outputs=1, **attrs):
    return Case(op, inputs, attrs, opset, outputs)


def x(*shape):
    return Fed(shape)


def w(*shape):
    return Weight(shape)


def positive(*shape, kind=Fed):
    return kind(shape, low=0.1)


def whole(dtype, *shape, low=-100, high=100):
    """Give it over 64 elements, or it counts as a shape and stays on the host."""
    return Fed(shape, dtype, low, high)


def flags(*shape):
    return Fed(shape, "bool", 0, 2)


def floats(*values):
    return np.array(values, np.float32)


EDGES = Given(floats(NAN, INF, -INF, 0, -0.0, 0.5, 1.5, -2.5, 1e-20, 30, -30, 1, -1, 0.3))
TIES = Given(np.tile(floats(1, 3, 0, 3, 0, 2, 1), (2, 5)))
WITH_NAN = Given(np.where(np.arange(70).reshape(2, 35) % 47 == 20, NAN, TIES.values).astype(np.float32))

_OF_ONE = "Abs Ceil Cos Erf Floor HardSwish Log Neg Reciprocal Relu Round Sigmoid Sign Sin Sqrt Tanh"
_ACTIVATIONS = "Celu Elu Gelu HardSigmoid LeakyRelu Mish Selu Softplus Softsign ThresholdedRelu"

ELEMENTWISE = [
    *(case(op, EDGES) for op in _OF_ONE.split()),
    *(case(op, x(3, 7)) for op in _ACTIVATIONS.split()),
    case("Exp", Given(floats(NAN, INF, -INF, 100, -100, 0, 1.5, -2.5))),
    case("Gelu", x(9), approximate="tanh"),
    case("Celu", x(9), alpha=0.7),
    case("Swish", x(9), alpha=1.3, opset=24),
    case("Relu", x(257)),
    case("Relu", x()),
    case("Relu", x(0, 3)),
    case("Add", x(2, 3, 5), x(3, 1)),
    case("Sub", x(5), x(2, 3, 5)),
    case("Mul", x(2, 1, 5), x(1, 3, 1)),
    case("Div", x(2, 3, 5), w(2, 1, 5)),
    case("Div", floats(3), x(7)),
    case("Div", x(7), floats(-0.0)),
    case("Pow", positive(3, 5), x(5)),
    case("Pow", x(7), np.int64(2)),
    case("Pow", x(7), floats(3)),
    case("PRelu", x(2, 3, 5), w(3, 1)),
    case("Max", EDGES, x(14), x(1)),
    case("Min", x(14), EDGES),
    case("Mean", *[x(3)] * 10),
    case("Sum", x(3)),
    case("Clip", EDGES, np.float32(-1), x()),
    case("Clip", x(7), None, np.float32(0.5)),
    case("Clip", x(7), min=-0.5, opset=10),
    case("BatchNormalization", x(2, 3, 5), w(3), w(3), w(3), positive(3, kind=Weight)),
    case("BatchNormalization", x(2, 3, 1, 5), x(3), x(3), w(3), positive(3)),
]

EXACT = [
    *(case(op, EDGES, floats(0.5)) for op in ("Less", "LessOrEqual", "Equal", "GreaterOrEqual", "Greater")),
    case("Less", whole("int8", 67), whole("int8", 1)),
    case("Greater", whole("uint32", 67, low=0, high=2**32), whole("uint32", 67, low=0, high=2**32)),
    case("Add", whole("uint8", 5, 13, low=0, high=256), whole("uint8", 13, low=0, high=256)),
    case("Sub", whole("int64", 67, low=-(2**60), high=2**60), whole("int64", 67)),
    case("Mul", whole("int32", 67, high=2**30), whole("int32", 67)),
    case("Max", whole("int16", 67), whole("int16", 67)),
    case("Min", whole("uint16", 67, low=0, high=2**16), whole("uint16", 67, low=0, high=2**16)),
    *(case(op, flags(5, 13), flags(5, 1)) for op in ("And", "Or", "Xor")),
    case("Not", flags(67)),
    case("Where", flags(2, 1, 5), x(3, 1), x(2, 3, 5)),
    case("Where", flags(67), whole("int64", 67), np.int64(-1)),
    case("Cast", whole("int64", 7, high=2**40), to=1),
    case("Cast", Fed((7,), low=-100, high=100), to=3),
    case("Cast", Fed((7,), low=-1e12, high=1e12), to=7),
    case("Cast", EDGES, to=9),
    case("Cast", whole("int32", 67, high=1000), to=2),
    case("CastLike", flags(7), x(1)),
]

PRODUCTS = [
    case("MatMul", x(65, 19), w(19, 3)),
    case("MatMul", x(2, 1, 3, 5), x(2, 5, 7)),
    case("MatMul", x(2, 3, 5), x(5)),
    case("MatMul", x(131), x(131, 3)),
    case("MatMul", x(2, 0), x(0, 3)),
    case("Gemm", x(3, 17), w(67, 17), w(67), transB=1),
    case("Gemm", x(5, 3), x(5, 7), x(3, 1), transA=1, alpha=0.5, beta=-2.0),
    case("Gemm", x(2, 3, 2), w(3, 5), w(5), transA=1, opset=29),
    case("Conv", x(1, 3, 9, 8), w(5, 3, 3, 3), w(5), pads=(1, 1, 1, 1)),
    case("Conv", x(2, 4, 7, 6), x(6, 2, 3, 2), group=2, strides=(2, 1), dilations=(1, 2), pads=(2, 0, 1, 1)),
    case("Conv", x(1, 15, 3, 3), w(3, 15, 3, 3), x(3), auto_pad="SAME_UPPER"),
    case("Conv", x(1, 1, 3, 4, 3), w(2, 1, 2, 3, 2), pads=(1, 0, 1, 0, 1, 1)),
    case("Conv", x(1, 1, 29), w(1, 1, 31), w(1), pads=(3, 4)),
    case("ConvTranspose", x(1, 4, 3, 2), w(4, 3, 3, 2), w(6), group=2, strides=(2, 3), pads=(1, 0, 0, 1)),
    case("ConvTranspose", x(1, 2, 5), w(2, 3, 3), strides=(2,), dilations=(2,), output_padding=(1,)),
]

STENCILS = [
    case("Conv", x(2, 3, 5, 4), w(3, 1, 3, 3), w(3), group=3, pads=(1, 1, 1, 1), strides=(2, 1)),
    case("Conv", x(2, 2, 7), x(6, 1, 3), group=2, dilations=(2,)),
    case("MaxPool", x(1, 3, 7, 5), kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1)),
    case("MaxPool", x(1, 1, 4, 5, 3), kernel_shape=(2, 2, 2), strides=(1, 2, 2), dilations=(2, 1, 1), ceil_mode=1),
    case("AveragePool", x(2, 1, 5, 6), kernel_shape=(3, 2), pads=(1, 0, 1, 1)),
    case("AveragePool", x(1, 2, 8), kernel_shape=(3,), strides=(2,), pads=(1, 1), count_include_pad=1, ceil_mode=1),
]

_REDUCTIONS = "L1 L2 LogSumExp Max Mean Min Prod Sum SumSquare"

ROWS = [
    *(case(f"Reduce{name}", x(2, 19, 3), [1]) for name in _REDUCTIONS.split()),
    case("ReduceLogSum", positive(3, 5), [-1], keepdims=0),
    case("ReduceMean", x(3, 2, 5), axes=(0, 2), opset=13),
    case("ReduceSum", x(3, 347)),
    case("ReduceSum", x(3, 0), [1]),
    case("ReduceSumSquare", x(3), noop_with_empty_axes=1),
    case("ReduceMax", WITH_NAN, [1]),
    case("GlobalAveragePool", x(2, 3, 7, 7)),
    case("GlobalMaxPool", x(1, 3, 5)),
    case("ArgMax", TIES, axis=1),
    case("ArgMin", TIES, axis=-1, select_last_index=1, keepdims=0),
    case("ArgMax", WITH_NAN, axis=1),
    case("ArgMin", x(2, 17, 3), axis=1),
    case("Softmax", Fed((3, 37), low=-200, high=200)),
    case("Softmax", x(2, 3, 5), axis=1),
    case("Softmax", x(2, 3, 5), axis=1, opset=11),
    case("LogSoftmax", x(3, 17)),
    case("LayerNormalization", x(2, 3, 17), w(17), w(17)),
    case("LayerNormalization", x(2, 3, 5), x(3, 5), axis=1),
    case("RMSNormalization", x(3, 17), w(17), opset=23),
    case("InstanceNormalization", x(2, 3, 5, 4), w(3), x(3)),
    case("GroupNormalization", x(2, 4, 5), w(4), w(4), num_groups=2),
    case("LpNormalization", x(2, 3, 5), axis=1, p=1),
    case("LpNormalization", x(3, 17)),
    case("MeanVarianceNormalization", x(2, 3, 2, 5)),
    case("LRN", x(2, 5, 2, 3), size=4, alpha=0.5),
]

MOVEMENT = [
    case("Transpose", x(2, 3, 1, 5), perm=(3, 0, 2, 1)),
    case("Transpose", whole("int8", 5, 13)),
    case("Transpose", Fed((3, 5), "float16")),
    case("Transpose", Fed((3, 5), "float64")),
    case("Reshape", x(2, 3, 5), [5, -1]),
    case("Dropout", x(3), outputs=2),
    case("Expand", x(3, 1), [2, 1, 5]),
    case("Tile", x(2, 3), [3, 2]),
    case("Slice", x(5, 4, 7), [-1, 1], [-9, 6], [0, 2], [-2, 3]),
    case("Split", x(2, 7, 3), [2, 0, 5], axis=1, outputs=3),
    case("Concat", x(2, 1, 3), w(2, 4, 3), x(2, 0, 3), x(2, 2, 3), axis=1),
    case("DepthToSpace", x(1, 8, 2, 3), blocksize=2),
    case("DepthToSpace", x(1, 8, 2, 3), blocksize=2, mode="CRD"),
    case("SpaceToDepth", x(1, 2, 4, 6), blocksize=2),
    case("Pad", x(3, 4), [1, -1, 2, 2], x()),
    *(case("Pad", x(3, 4), [2, 0, 1, 3], mode=mode) for mode in ("edge", "reflect", "wrap")),
    case("Gather", x(2, 5, 3), Fed((2, 2), "int32", -5, 5), axis=1),
    case("Gather", w(7, 3), Fed((5,), "int64", 0, 7)),
    case("Gather", x(3, 5), np.int64(-2), axis=1),
    case("GatherElements", x(3, 5), Fed((2, 7), "int64", -5, 5), axis=1),
    case("GatherND", x(3, 4, 2), Fed((5, 2), "int64", -3, 3)),
    case("GatherND", x(2, 4, 3), Fed((2, 3, 1), "int64", 0, 4), batch_dims=1),
    case("Resize", x(1, 2, 3, 4), None, floats(1, 1, 2, 0.6)),
    case("Resize", x(1, 2, 3, 4), None, None, [1, 2, 5, 3], mode="linear"),
    case("Resize", x(7, 5), None, floats(0.5, 1.4), mode="cubic", antialias=1),
    case(
        "Resize",
        *(x(4, 5), floats(0.2, -0.3, 0.9, 1.2), None, [3, 7]),
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    ),
]

DETECTION = [
    case("NonMaxSuppression", x(2, 9, 4), x(2, 2, 9), [3], floats(0.1), floats(-1)),
    case("NonMaxSuppression", positive(1, 67, 4), x(1, 1, 67), [99], floats(0.3), center_point_box=1),
    case("NonMaxSuppression", x(1, 5, 4), x(1, 2, 5), [3], floats(0.5), floats(7)),
    case("NonMaxSuppression", x(1, 5, 4), x(1, 1, 5)),
]

CASES = [*ELEMENTWISE, *EXACT, *PRODUCTS, *STENCILS, *ROWS, *MOVEMENT, *DETECTION]

# For a real GPU only: many blocks at once are what shows a missing barrier.
LARGE_CASES = [
    case("MatMul", x(3, 517, 301), x(3, 301, 389)),
    case("Gemm", x(1, 2051), w(1001, 2051), w(1001), transB=1),
    case("Conv", x(2, 3, 224, 224), w(64, 3, 7, 7), w(64), strides=(2, 2), pads=(3, 3, 3, 3)),
    case("Conv", x(1, 512, 7, 7), w(512, 512, 3, 3), w(512), pads=(1, 1, 1, 1)),
    case("Conv", x(2, 96, 57, 55), w(96, 1, 5, 5), w(96), group=96, pads=(2, 2, 2, 2)),
    case("ConvTranspose", x(2, 24, 41, 39), w(24, 24, 2, 2), w(24), strides=(2, 2)),
    case("MaxPool", x(2, 64, 112, 112), kernel_shape=(3, 3), strides=(2, 2), pads=(1, 1, 1, 1)),
    case("Softmax", x(12, 129, 1031)),
    case("Softmax", x(2, 21, 65, 67), axis=1),
    case("LayerNormalization", x(4, 128, 384), w(384), w(384)),
    case("ReduceMean", x(1031, 1033)),
    case("ArgMax", x(301, 5003), axis=1),
    case("Transpose", x(3, 129, 12, 33), perm=(0, 2, 1, 3)),
    case("Resize", x(1, 16, 61, 67), None, floats(1, 1, 2, 2), mode="linear"),
    case("NonMaxSuppression", x(2, 3001, 4), x(2, 5, 3001), [500], floats(0.4), floats(-1)),
]
