"""A call of each op that has a `cpu` kernel: the fuzzer's sound calls, and here the rest. Sizes are odd."""

from collections import defaultdict
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from onnx import TensorProto

from opscope import Quantization
from tests.backends.cpu.any_layout import floats, ints, noise
from tests.backends.fuzz import sound_cases


@dataclass(frozen=True)
class Call:
    inputs: tuple
    attrs: dict
    settings: dict = field(default_factory=dict)
    """Keywords of `Arena`."""


CALLS = defaultdict(list)


def call(ops, *inputs, opset=29, outputs=None, domain="", scales=None, **attrs):
    """A tuple among the inputs is the shape of floats from −1 to 1."""
    arrays = [noise(*x, seed=at, low=-1, high=1) if isinstance(x, tuple) else x for at, x in enumerate(inputs)]
    arrays = tuple(None if x is None else np.asarray(x) for x in arrays)
    settings = {"opset": opset, "outputs": outputs, "domain": domain, "quantization": scales}
    for op in ops.split():
        CALLS[op].append(Call(arrays, attrs, settings))


def unit(*shape, seed=0):
    return noise(*shape, seed=seed, low=0.05, high=0.95)


def steps(*shape, dtype="int8", seed=0):
    return noise(*shape, dtype=dtype, seed=seed, low=0 if dtype == "uint8" else -127, high=127)


def boxes(*shape):
    corner = unit(*shape, 2)
    return np.concatenate([corner, corner + unit(*shape, 2, seed=1)], -1)


for name, cases in sound_cases.CASES.items():
    for case in cases:
        call(name, *case.inputs, opset=case.opset, outputs=case.outputs, **case.attrs)

X, ROW, PICTURE = (3, 5, 19), (19,), (2, 3, 5, 7)
WHOLE, TRUTHS = noise(*X, dtype="int32", low=-99, high=99), noise(*X) > 0
COLUMNS = ints([0, 4], [3, 1], [2, 0])

call("Abs Acos Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu HardSigmoid HardSwish", X)
call("LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Swish Tan Tanh", X)
call("ThresholdedRelu", X, alpha=0.3)
call("Log Log1p Reciprocal Sqrt", unit(*X))
call("Acosh", 1 + unit(*X))
call("IsNaN IsInf", np.resize(floats(1, np.inf, np.nan, -np.inf), X))
call("GeGLU SwiGLU", X, X)
call("Sub Mul Min Sum Mean", X, ROW)
call("Equal Less LessOrEqual Greater GreaterOrEqual", noise(*X).round(), noise(*ROW).round())
call("And Or Xor", TRUTHS, noise(*ROW) > 0)
call("Not NonZero", TRUTHS)
call("BitwiseNot", WHOLE)
call("BitwiseAnd BitwiseOr BitwiseXor", WHOLE.astype("int16"), WHOLE[0, 1].astype("int16"))
call("BitShift", steps(*X, dtype="uint8"), steps(*ROW, dtype="uint8") % 8, direction="LEFT")
call("Cast", noise(*X), to=TensorProto.INT8)
call("CastLike", noise(*X), np.int8([0]))
call("BitCast", X, to=TensorProto.INT32)
call("ReduceL1 ReduceMin ReduceProd ReduceSumSquare", X, ints(1))
call("ReduceLogSum", unit(*X), ints(-1))
call("CumProd", X, np.int64(1))
call("Upsample", PICTURE, floats(1, 1, 2, 3), opset=9)
call("Scatter", (3, 5), COLUMNS, (3, 2), axis=1, opset=10)
call("ScatterElements", (3, 5), COLUMNS, (3, 2), axis=1)
call("GatherElements", (3, 5), COLUMNS, axis=1)
call("AffineGrid", (0, 2, 3), ints(0, 1, 3, 5))
call("Expand", (3, 1), ints(1, 5))
call("Range", *ints(3, 3, 1))
call("Identity Dropout Shape Size", X)
call("Squeeze Unsqueeze", (3, 1, 5), ints(1))
call("EyeLike", (3, 5), k=1)
call("RandomNormal RandomUniform", shape=[3, 5], seed=7.0)
call("RandomNormalLike RandomUniformLike", X, seed=7.0)
call("NonMaxSuppression", boxes(1, 37), unit(1, 3, 37), ints(9), floats(0.3), floats(0.2))
call("NMSKeep", boxes(3, 67), iou_threshold=0.3, max_output=9)

# Primitives are reached through the ops of other formats, which expand to them.
IN, OUT, WEIGHT = Quantization(0.02, 3), Quantization(0.07, -5), Quantization(0.002)
LAYER = {"x0": IN, "x1": WEIGHT, "x2": Quantization(0.02 * 0.002), "y0": OUT}
BIAS = noise(13, dtype="int32", low=-3000, high=3000)
WINDOW = {"padding": "SAME", "stride_h": 2, "stride_w": 1}
NHWC = steps(3, 7, 5, 13)

call("CONV_2D", NHWC, steps(13, 3, 3, 13), BIAS, scales=LAYER, **WINDOW)
call("DEPTHWISE_CONV_2D", NHWC, steps(1, 3, 3, 13), BIAS, scales=LAYER, depth_multiplier=1, **WINDOW)
call("FULLY_CONNECTED", steps(3, 33), steps(13, 33), BIAS, scales=LAYER)
call("FULLY_CONNECTED", (3, 33), steps(13, 33), None, scales={"x1": WEIGHT})
call("AVERAGE_POOL_2D MAX_POOL_2D", NHWC, scales={"x0": IN, "y0": IN}, filter_height=3, filter_width=2, **WINDOW)
call("RESIZE_BILINEAR", NHWC, np.int32([9, 3]), scales={"x0": IN, "y0": IN})
call("HARD_SWISH", steps(*X), scales={"x0": IN, "y0": OUT})
call("ADD", steps(*X), steps(*ROW), scales={"x0": IN, "x1": OUT, "y0": OUT})
call("MEAN", NHWC, np.int32([1, 2]), scales={"x0": IN, "y0": IN})
call("SOFTMAX", steps(*X), scales={"x0": IN, "y0": Quantization(1 / 256, -128)}, beta=1.0)
call("QUANTIZE", X, scales={"y0": ("int8", IN)})
STEP = (np.float32(0.03), np.int8(5))
call("QLinearAdd", steps(3, 5, 7), *STEP, steps(5, 1), *STEP, np.float32(0.05), domain="com.microsoft")
call("Quantize", X, domain="armnn", scales={"y0": ("int8", IN)})
CODES, ZEROS = steps(13, 3, 8, dtype="uint8"), steps(13, 2, dtype="uint8")
call("MatMulNBits", (3, 5, 45), CODES, unit(13, 3) / 9, ZEROS, K=45, N=13, block_size=16)
call("GatherBlockQuantized", CODES.reshape(13, 24), ints(4, 0, 9), unit(13, 3), ZEROS, block_size=16)
call("GatherBlockQuantized", CODES.reshape(13, 1, 24), ints(4, 0, 9), unit(13, 1, 3), block_size=16, quantize_axis=2)
call("GroupQueryAttention", (3, 5, 44), (3, 5, 22), (3, 5, 22), (3, 2, 7, 11), (3, 2, 7, 11), np.int32([11, 6, 9]),
     np.int32(12), (13, 3), (13, 3), num_heads=4, kv_num_heads=2, do_rotary=1, outputs=3)  # fmt: skip
call("DynamicQuantizeLSTM", (7, 3, 9), steps(1, 9, 20), steps(1, 5, 20), *[None] * 5, *[floats(0.01), np.int8([0])] * 2,
     hidden_size=5, outputs=3)  # fmt: skip
call("RFFT2D", (3, 5, 9), np.int32([4, 8]))
call("IMAG", noise(3, 5, 2).view(np.complex64)[..., 0])
call("UNIDIRECTIONAL_SEQUENCE_LSTM", (2, 7, 3), *[(5, 3)] * 4, *[(5, 5)] * 4, *[None] * 3, *[(5,)] * 4, None, None,
     *[np.zeros((2, 5), np.float32)] * 2)  # fmt: skip
call("FULLY_CONNECTED", steps(3, 34), (steps(13, 34) // 19).astype(ml_dtypes.int4), BIAS, scales=LAYER)
GATES = {f"x{at}": WEIGHT for at in range(1, 9)} | {f"x{at}": Quantization(1e-4) for at in range(12, 16)}
call("UNIDIRECTIONAL_SEQUENCE_LSTM", steps(2, 7, 3), *[steps(5, 3)] * 4, *[steps(5, 5)] * 4, *[None] * 3,
     *[BIAS[:5]] * 4, None, None, np.zeros((2, 5), np.int8), np.zeros((2, 5), np.int16),
     scales={**GATES, "x0": IN, "x18": IN, "x19": Quantization(2**-11), "y0": IN},
     intermediate_scales=[3e-4] * 4 + [0.02], intermediate_zero_points=[0] * 4 + [3])  # fmt: skip
call("NON_MAX_SUPPRESSION_V5", boxes(37), unit(37), np.int32(9), *floats(0.5, 0.2, 0.25), outputs=3)
call("TFLite_Detection_PostProcess", (1, 37, 4), (1, 37, 4), unit(37, 4), num_classes=3, max_detections=7, outputs=4,
     nms_iou_threshold=0.4, nms_score_threshold=0.25, y_scale=10, x_scale=9, h_scale=5, w_scale=4)  # fmt: skip
call("multiclass_nms", boxes(2, 13), unit(2, 3, 13), score_threshold=0.2, keep_top_k=5)
