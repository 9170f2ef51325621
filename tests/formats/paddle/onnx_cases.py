"""One-op nets of ONNX's ops that have a counterpart."""

from functools import partial

import numpy as np

import opscope
from tests.formats.paddle.one_node import Case, fed, weight

onnx = partial(Case, domain="")
PICTURE, MATRIX, CUBE = fed(1, 4, 6, 7), fed(3, 4), fed(2, 3, 4)
_UNARY = """Abs Ceil Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity LeakyRelu LogSoftmax Mish Neg Relu Shape
    Sigmoid Sin Softmax Softplus Softsign Tanh Transpose Flatten ArgMax"""

ONNX_CASES = {
    **{op: onnx(op, CUBE) for op in _UNARY.split()},
    **{op: onnx(op, CUBE, fed(3, 1)) for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Greater")},
    **{op: onnx(op, CUBE, [0, -1], keepdims=0) for op in ("ReduceMean", "ReduceSum", "ReduceMax")},
    "Mul by a number": onnx("Mul", CUBE, np.float32(3)),
    "ReduceMean to a number": onnx("ReduceMean", CUBE, keepdims=0),
    "Sum": onnx("Sum", CUBE, MATRIX, fed(4)),
    "Pow": onnx("Pow", fed(3, 4, low=0.1), np.float32(1.5)),
    "Clip": onnx("Clip", CUBE, None, np.float32(0.5)),
    "PRelu": onnx("PRelu", PICTURE, weight(4, 1, 1)),
    "PRelu on the last axis": onnx("PRelu", PICTURE, weight(7)),
    "Cast": onnx("Cast", CUBE, to="int32"),
    "old Softmax": onnx("Softmax", CUBE, axis=1, opset=11),
    "Conv": onnx("Conv", PICTURE, weight(3, 4, 3, 2), weight(3), pads=(0, 1, 2, 0), strides=(2, 1)),
    "Conv depthwise": onnx("Conv", PICTURE, weight(4, 1, 3, 3), group=4, auto_pad="SAME_UPPER", strides=(2, 2)),
    "Conv padded before": onnx("Conv", PICTURE, weight(2, 2, 2, 2), group=2, auto_pad="SAME_LOWER"),
    "ConvTranspose": onnx(
        "ConvTranspose", PICTURE, weight(4, 2, 3, 3), weight(2), strides=(2, 2), output_padding=(1, 0)
    ),
    "MaxPool": onnx("MaxPool", PICTURE, kernel_shape=(3, 2), strides=(2, 2), ceil_mode=1),
    "AveragePool": onnx("AveragePool", PICTURE, kernel_shape=(3, 3), pads=(1,) * 4, count_include_pad=1),
    "GlobalAveragePool": onnx("GlobalAveragePool", PICTURE),
    "GlobalMaxPool": onnx("GlobalMaxPool", CUBE),
    "MatMul": onnx("MatMul", CUBE, weight(4, 5)),
    "Gemm": onnx("Gemm", MATRIX, weight(5, 4), weight(5), transB=1),
    "Gemm scaled": onnx("Gemm", MATRIX, fed(3, 5), weight(1, 5), transA=1, alpha=0.5, beta=2.0),
    "BatchNormalization": onnx("BatchNormalization", PICTURE, *[weight(4)] * 3, weight(4, low=0.1)),
    "InstanceNormalization": onnx("InstanceNormalization", PICTURE, weight(4), weight(4)),
    "LayerNormalization": onnx("LayerNormalization", CUBE, weight(3, 4), axis=1),
    "Reshape": onnx("Reshape", CUBE, [0, -1, 2]),
    "Squeeze": onnx("Squeeze", fed(1, 3, 1), [-1]),
    "Unsqueeze": onnx("Unsqueeze", MATRIX, [-1, 0]),
    "Concat": onnx("Concat", MATRIX, fed(3, 2), axis=-1),
    "Split": onnx("Split", CUBE, axis=1, num_outputs=2, outputs=2),
    "Slice": onnx("Slice", CUBE, [1, -3], [2**63 - 1, -1], [1, -1]),
    "Slice with steps": onnx("Slice", CUBE, [0], [9], [2], [3]),
    "Gather": onnx("Gather", CUBE, [2, 0], axis=1),
    "Gather of one": onnx("Gather", CUBE, np.int64(-1), axis=1),
    "Gather of rows": onnx("Gather", weight(5, 3), fed(2, 4, low=0, high=5, dtype="int64")),
    "Expand": onnx("Expand", fed(3, 1), [2, 1, 4]),
    "Tile": onnx("Tile", MATRIX, [2, 1]),
    "DepthToSpace": onnx("DepthToSpace", PICTURE, blocksize=2, mode="CRD"),
    "Pad": onnx("Pad", MATRIX, [1, 0, 2, 3], np.float32(5)),
    "Pad reflected": onnx("Pad", PICTURE, [0, 0, 1, 2, 0, 0, 3, 0], mode="reflect"),
    "Resize nearest": onnx("Resize", PICTURE, None, np.float32([1, 1, 2, 3])),
    "Resize linear": onnx("Resize", PICTURE, None, None, [1, 4, 9, 5], mode="linear"),
}


def classifier():
    """A net as one would build it on the canvas, with an open batch size, and its feeds."""
    net = opscope.Net("classifier")
    image = net.input("image", ("batch", 3, 8, 8), "float32")
    x = net.add("Conv", image, weight(4, 3, 3, 3).drawn(1), weight(4).drawn(2), pads=(1,) * 4, name="conv")
    x = net.add("MaxPool", net.add("Relu", x), kernel_shape=(2, 2), strides=(2, 2))
    x = net.add("Gemm", net.add("Flatten", x), weight(5, 64).drawn(3) / 8, weight(5).drawn(4), transB=1)
    net.output(net.add("Softmax", x), "classes")
    return net, {"image": fed(2, 3, 8, 8).drawn(5)}
