"""Sound calls of the ops that index memory, for the fuzzer to start from."""

from collections import defaultdict

import numpy as np

from tests.backends.cpu.any_layout import floats, ints, noise
from tests.backends.fuzz.mutations import Case

CASES = defaultdict(list)


def sound(ops, *inputs, opset=21, outputs=1, **attrs):
    """A tuple among the inputs is the shape of a float tensor."""
    arrays = tuple(noise(*x) if isinstance(x, tuple) else x if x is None else np.asarray(x) for x in inputs)
    for op in ops.split():
        CASES[op].append(Case(op, opset, arrays, attrs, outputs))


def stored(*shape):
    return noise(*shape, dtype="uint8", low=0, high=255)


X, ROWS = (2, 4, 7, 6), (3, 4, 6)
SCALE, ZERO = np.float32(0.05), np.uint8(120)
WINDOW = {"strides": [2, 1], "pads": [1, 0, 2, 1]}

sound("Conv", X, (8, 4, 3, 3), (8,), **WINDOW)
sound("Conv", X, (8, 2, 3, 1), group=2, dilations=[2, 1], auto_pad="SAME_LOWER")
sound("Conv", (2, 18, 7), (18, 1, 3), (18,), group=18, pads=[2, 1], dilations=[2])
sound("Conv", (1, 2, 4, 5, 6), (3, 2, 3, 1, 3), strides=[1, 2, 1])
sound("ConvTranspose", X, (4, 5, 3, 3), (5,), output_padding=[1, 0], **WINDOW)
sound("ConvTranspose", (2, 18, 7), (18, 1, 3), group=18, strides=[2], dilations=[3], auto_pad="SAME_UPPER")
sound("ConvInteger", stored(*X), stored(5, 4, 3, 3), ZERO, ZERO, **WINDOW)
sound("QLinearConv", stored(*X), SCALE, ZERO, stored(5, 4, 3, 3), SCALE, ZERO, SCALE * 99, ZERO, **WINDOW)
sound("MaxPool AveragePool LpPool", X, kernel_shape=[3, 2], ceil_mode=1, **WINDOW)
sound("MaxPool AveragePool", (1, 18, 9), kernel_shape=[3], dilations=[2], pads=[1, 2])
sound("MaxPool", (2, 1, 7, 6), kernel_shape=[3, 2], dilations=[1, 2], ceil_mode=1, **WINDOW)
sound("MaxPool", X, kernel_shape=[3, 2], outputs=2, auto_pad="SAME_UPPER")
sound("GlobalAveragePool GlobalMaxPool GlobalLpPool MeanVarianceNormalization", X)
sound("MatMul", (2, 1, 5, 7), (3, 7, 18))
sound("MatMul", (7,), (7, 5))
sound("Gemm", (5, 7), (18, 7), (18,), transB=1)
sound("MatMulInteger", stored(2, 5, 7), stored(7, 6), ZERO, stored(6))
sound("QLinearMatMul", stored(5, 7), SCALE, ZERO, stored(7, 6), SCALE, ZERO, SCALE * 99, ZERO)
sound("Einsum", (2, 3, 4), (2, 4, 5), equation="...ij,...jk->...ki")
sound("Einsum", (3, 3, 4), (4,), (3, 5), equation="iij,j,ik")
sound("Attention", (2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 6), (3, 5), opset=23)
sound("Attention", (2, 3, 8), (2, 5, 8), (2, 5, 8), *[None] * 3, ints(4, 5), opset=24, q_num_heads=2, kv_num_heads=2)
sound("RotaryEmbedding", (2, 5, 3, 8), (9, 4), (9, 4), ints([0, 8, 2], [1, 1, 3]), opset=23)
for cell, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
    sound(cell, (5, 2, 3), (1, gates * 4, 3), (1, gates * 4, 4), (1, gates * 8), np.int32([5, 2]), hidden_size=4)
sound("BatchNormalization", X, (4,), (4,), (4,), floats(1, 2, 3, 4))
sound("InstanceNormalization", X, (4,), (4,))
sound("GroupNormalization", X, (4,), (4,), num_groups=2)
sound("LayerNormalization RMSNormalization", ROWS, (6,), opset=23)
sound("LRN", X, size=3)
sound("Softmax LogSoftmax Hardmax LpNormalization ArgMax ArgMin Flatten", ROWS, axis=1)
sound("ReduceSum ReduceMean ReduceMax ReduceL2 ReduceLogSumExp", X, ints(1, -1))
sound("CumSum", ROWS, np.int64(1))
sound("TopK", ROWS, ints(3), outputs=2)
sound("Add Div PRelu Max", ROWS, (4, 1))
sound("Div Mod Pow", ints([7, -7, 9], [1, 0, 3]), ints(2, -2, 5))
sound("Clip", ROWS, -SCALE, SCALE)
sound("Where", noise(4, 6) > 0, ROWS, (6,))
sound("Resize", X, None, floats(1, 1, 0.6, 2.5), mode="nearest")
sound("Resize", X, None, None, ints(2, 4, 3, 9), mode="linear")
sound("Resize", X, floats(0, 0.2, 1.1, 0.9), None, ints(5, 5), mode="cubic", axes=[2, 3])
sound("Resize", X, floats(0, 0.2, 1.1, 0.9), None, ints(5, 5), axes=[2, 3], mode="linear",
      coordinate_transformation_mode="tf_crop_and_resize")  # fmt: skip
for mode, padding_mode in (("linear", "zeros"), ("nearest", "border"), ("cubic", "reflection")):
    sound("GridSample", (1, 3, 5, 4), (1, 3, 1, 2), mode=mode, padding_mode=padding_mode)
sound("AffineGrid", (2, 2, 3), ints(2, 1, 4, 5))
for mode in ("avg", "max"):
    sound("RoiAlign", X, floats([0, 1, 5, 4.2], [-2, 2.1, 9, 3]), ints(1, 0), output_height=2, mode=mode)
sound("STFT", (2, 40, 1), np.int64(4), (8,))
sound("STFT", (2, 40), np.int64(4), None, np.int64(8))
sound("DFT", (2, 6, 2), np.int64(8), np.int64(1))
sound("QuantizeLinear", ROWS, floats(0.1, 0.2, 0.3, 0.4), stored(4))
sound("DequantizeLinear", stored(*ROWS), (3, 2, 6), block_size=2)
sound("DynamicQuantizeLinear", ROWS, outputs=3)
sound("Gather", ROWS, ints([0, -1], [3, 1]), axis=1)
sound("GatherElements", (3, 4), ints([0, -1], [3, 1]), axis=1)
sound("GatherND", ROWS, ints([[1]], [[0]], [[-1]]), opset=29, batch_dims=1)
sound("ScatterElements", (3, 4), ints([0, -1], [3, 1]), (2, 2), axis=1, reduction="add")
sound("ScatterND", ROWS, ints([0, -1], [2, 1]), (2, 6), reduction="max")
sound("OneHot", ints([0, -1], [3, 1]), np.int64(4), floats(0, 1))
sound("Compress", ROWS, [True, False, True], axis=0)
sound("Col2Im", (2, 18, 15), ints(5, 5), ints(3, 2), **WINDOW)
for mode in ("constant", "reflect", "edge", "wrap"):
    sound("Pad", ROWS, ints(0, -1, 2, 1, 2, -3), mode=mode)
sound("Slice", ROWS, ints(-1, 1), ints(0, 5), ints(1, 2), ints(-2, 3))
sound("Split", ROWS, ints(1, 2), outputs=2)
sound("Concat", ROWS, (3, 5, 6), axis=1)
sound("Tile Expand", (3, 1), ints(3, 4))
sound("Reshape", ROWS, ints(0, -1))
sound("Transpose", ROWS, perm=[2, 0, 1])
sound("DepthToSpace SpaceToDepth", (1, 4, 2, 6), blocksize=2)
sound("Trilu", ROWS, np.int64(1))
sound("ReverseSequence", (4, 3), ints(4, 0, 2))
sound("Range", np.int64(1), np.int64(9), np.int64(2))
sound("ConstantOfShape", ints(2, 3))
