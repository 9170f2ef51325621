"""Seeded one-op cases for every TFLite op, in float32, int32 and bool."""

import itertools

import numpy as np

import opscope
from tests.formats.tflite.litert import Fed, Fixed

CASES = []
rng = np.random.default_rng(6)


def case(ops, *operands, **keywords):
    CASES.extend((op, operands, keywords) for op in ops.split())


def w(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def x(*shape):
    return Fed(w(*shape))


def positive(*shape):
    return Fed(np.abs(w(*shape)) + np.float32(0.1))


def whole(*shape, low=-9, high=10):
    return Fed(rng.integers(low, high, shape, np.int32))


def truths(*shape):
    return Fed(rng.random(shape) < 0.5)


def i32(values):
    return np.array(values, np.int32)


def f32(values):
    return np.array(values, np.float32)


def strides(height, width, padding, **more):
    return {"stride_h": height, "stride_w": width, "padding": padding, **more}


RELU, RELU6, UNIT = ({"fused_activation_function": name} for name in ("RELU", "RELU6", "RELU_N1_TO_1"))
WIDE = Fed(4 * w(2, 17))

case("ABS CEIL COS ELU EXP FLOOR NEG SIGN SIN TANH HARD_SWISH LOGISTIC SQUARE GELU", WIDE)
case("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 ZEROS_LIKE SHAPE RANK LOG_SOFTMAX SOFTMAX L2_NORMALIZATION", WIDE)
case("ROUND", Fed(f32([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 2.6])))
case("LOG SQRT RSQRT", positive(3, 5))
case("NEG ABS SIGN ZEROS_LIKE", whole(7))
case("LOGICAL_NOT WHERE", truths(3, 4))
case("GELU", WIDE, approximate=1)
case("LEAKY_RELU", WIDE, alpha=1.5)
case("SOFTMAX", x(2, 3, 4), beta=0.7)
case("L2_NORMALIZATION", Fed(1e-8 * w(1, 2, 2, 3)))
case("LOCAL_RESPONSE_NORMALIZATION", x(1, 2, 3, 7), radius=2, bias=2.0, alpha=0.3, beta=0.75)
case("CAST", WIDE, dtype="int32")
case("CAST", whole(9), out_data_type="BOOL")
case("CAST", truths(9), dtype="float32")
case("CAST", x(2, 3), dtype="complex64")
case("DEQUANTIZE", Fed(w(2, 5).astype(np.float16)))
case("QUANTIZE", WIDE, dtype="int8", quantization=opscope.Quantization(0.0625, 3))
case("DENSIFY", w(3, 2, 5) * (rng.random((3, 2, 5)) < 0.4))
case("BUCKETIZE", Fed(f32([-3, 0, 0.5, 1, 9])), boundaries=[0, 1, 2.5])

COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
case(f"ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD {COMPARISONS}", x(2, 1, 4), x(3, 1))
case(f"ADD SUB MUL MAXIMUM MINIMUM BITWISE_XOR {COMPARISONS}", whole(5, 4, low=-2, high=3), whole(4, low=-2, high=3))
case("DIV FLOOR_DIV FLOOR_MOD", whole(9, 4), Fed(i32([-3, -1, 2, 4])))
case("FLOOR_DIV FLOOR_MOD", Fed(f32([1, -1, 6, -6])), Fed(f32([0.1, 0.1, -3, 3])))
case("ADD DIV", WIDE, w(17), **RELU6)
case("SUB MUL", WIDE, w(1), **UNIT)
case("POW", positive(2, 3), x(3))
case("ATAN2", Fed(f32([1, 1, -1, -1, 0, 0, 0, -0.0, 2, 2])), Fed(f32([2, -2, 2, -2, 0, -1, 1, -1, 0, -0.0])))
case("LOGICAL_AND LOGICAL_OR EQUAL", truths(3, 4), truths(4))
case("ADD_N", x(2, 3), x(2, 3), x(2, 3))
case("PRELU", x(1, 3, 3, 4), w(1, 1, 4))
case("SELECT", truths(3), x(3, 3), x(3, 3))
case("SELECT_V2", truths(3), x(3, 3), w(1, 1))

for padding in ("SAME", "VALID"):
    case("CONV_2D", x(2, 8, 7, 3), w(5, 3, 2, 3), w(5), **strides(2, 1, padding), **RELU)
    case("CONV_2D", x(1, 9, 8, 4), w(6, 2, 3, 2), w(6), **strides(1, 2, padding, dilation_h_factor=3))
    case("CONV_2D", x(1, 8, 8, 2), w(3, 1, 1, 2), w(3), **strides(3, 4, padding))
    case("DEPTHWISE_CONV_2D", x(1, 8, 7, 3), w(1, 3, 3, 6), w(6), **strides(2, 2, padding), depth_multiplier=2, **RELU6)
    case("DEPTHWISE_CONV_2D", x(1, 6, 7, 4), w(1, 2, 3, 4), w(4), padding=padding, dilation_w_factor=2)
    case("CONV_3D", x(1, 4, 5, 6, 2), w(2, 3, 2, 2, 3), w(3), **strides(1, 2, padding), stride_d=2)
    for height, width in [(2, 2), (3, 4)]:
        window = strides(height, width, padding, filter_height=3, filter_width=2)
        case("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", x(2, 8, 7, 3), **window, **UNIT)
case("TRANSPOSE_CONV", i32([1, 8, 7, 2]), w(2, 3, 4, 3), x(1, 4, 4, 3), w(2), **strides(2, 2, "SAME"), **RELU)
case("TRANSPOSE_CONV", i32([2, 10, 6, 2]), w(2, 3, 2, 3), x(2, 4, 5, 3), **strides(2, 1, "VALID"))
case("TRANSPOSE_CONV", Fed(i32([1, 9, 5, 2])), w(2, 2, 1, 3), x(1, 3, 3, 3), **strides(3, 2, "SAME"))
case("CONV_3D_TRANSPOSE", i32([1, 3, 6, 4, 2]), w(2, 3, 2, 2, 3), x(1, 3, 3, 2, 3), w(2), **strides(2, 2, "SAME"))
case("FULLY_CONNECTED", x(2, 3, 4), w(5, 6), w(5), **RELU)
case("FULLY_CONNECTED", x(2, 3, 4), w(5, 4), None, keep_num_dims=1)
case("BATCH_MATMUL", x(2, 1, 3, 4), x(3, 4, 5))
case("BATCH_MATMUL", x(2, 4, 3), w(5, 4), adj_x=1, adj_y=1)

REDUCERS = "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN"
case(REDUCERS, x(2, 3, 4, 2), i32([1, -2, 1]), keep_dims=1)
case(REDUCERS, whole(3, 4), i32(-1))
case("SUM", x(2, 3), i32([]))
case("REDUCE_ANY REDUCE_ALL", truths(9, 2), i32([1]))
case("ARG_MAX ARG_MIN", Fed(f32(rng.integers(3, size=(2, 6, 3)))), i32([-2]), output_type="INT32")
case("ARG_MAX", x(3, 4), i32(1))
case("TOPK_V2", Fed(f32(rng.integers(4, size=(3, 9)))), i32(4), outputs=2)
case("CUMSUM", x(2, 5), i32(-1), exclusive=1, reverse=1)
case("UNIQUE", Fed(f32([3, 1, 3, 2, 1])), outputs=2)
case("SEGMENT_SUM", x(4, 2), Fed(i32([0, 0, 1, 2])))

case("RESHAPE", x(2, 3, 4), i32([4, -1]))
case("RESHAPE", x(2, 3, 4), new_shape=[-1, 2])
case("RESHAPE", x(2, 3, 4), Fed(i32([6, 4])), new_shape=[-1, 2])
case("RESHAPE", x(1, 1), i32([]))
case("SQUEEZE", x(1, 3, 1, 1), squeeze_dims=[0, -1])
case("SQUEEZE", x(1, 3, 1, 1))
case("EXPAND_DIMS", x(2, 3), i32(-1))
case("SHAPE", x(2, 3), out_type="INT64")
case("BROADCAST_ARGS", Fed(i32([2, 1, 4])), i32([3, 1]))
case("BROADCAST_TO", x(3, 1), i32([2, 3, 4]))
case("FILL", Fed(i32([2, 3])), f32(1.5))
case("RANGE", i32(7), Fed(i32(-2)), i32(-3))
case("RANGE", f32(0.5), f32(3), f32(0.75))
case("TRANSPOSE", x(2, 3, 4), i32([2, 0, -2]))
case("CONCATENATION", x(2, 3), x(2, 1), w(2, 2), axis=-1)
case("PACK", x(2, 3), x(2, 3), w(2, 3), values_count=3, axis=-2)
case("PACK", whole(), i32(4))
case("UNPACK", x(2, 3, 4), num=3, axis=-2, outputs=3)
case("SPLIT", i32(-1), x(2, 6), num_splits=3, outputs=3)
case("SPLIT_V", x(7, 2), i32([2, -1, 1]), i32(0), num_splits=3, outputs=3)
case("PAD", x(1, 2, 3, 2), i32([[0, 0], [1, 2], [0, 1], [3, 0]]))
case("PADV2", x(2, 3), i32([[1, 0], [2, 1]]), f32(7))
case("MIRROR_PAD", x(3, 4, 2), i32([[2, 1], [0, 3], [0, 0]]), mode="REFLECT")
case("MIRROR_PAD", x(3, 4), i32([[3, 0], [1, 4]]), mode="SYMMETRIC")
case("REVERSE_V2", x(2, 3, 4), i32([-2]))
case("REVERSE_SEQUENCE", x(2, 3, 5), Fed(i32([5, 1, 3])), seq_dim=2, batch_dim=1)
case("TILE", x(2, 3), i32([2, 3]))
case("MATRIX_DIAG", x(2, 3))
case("MATRIX_SET_DIAG", x(2, 4, 3), x(2, 3))
case("MATRIX_SET_DIAG", x(2, 3), x(2))

case("SLICE", x(3, 4, 5), Fed(i32([1, 0, 2])), i32([2, -1, 1]))
for begin, end, step, masks in [
    ([1, -3], [9, -1], [1, 1], {}),
    ([3, -1, 9], [0, -9, 1], [-2, -1, -3], {}),
    ([1, 1, 2], [2, 3, 1], [1, -1, 2], {"begin_mask": 3, "end_mask": 6}),
    ([-1, 1], [0, 2], [1, 1], {"shrink_axis_mask": 3}),
    ([1, 0, 2], [3, 0, 5], [1, 1, 2], {"ellipsis_mask": 2}),
    ([0, 0, 0, 1], [0, 0, 0, 2], [1, 1, 1, 1], {"new_axis_mask": 5, "ellipsis_mask": 2, "shrink_axis_mask": 8}),
    ([1, 0], [3, 0], [1, 1], {"new_axis_mask": 2}),
    ([1, -4, 0], [2, 3, 4], [1, 1, 2], {"offset": 1}),
    ([-9], [-20], [-1], {}),
]:
    case("STRIDED_SLICE", x(4, 5, 6), i32(begin), i32(end), i32(step), **masks)
case("DYNAMIC_UPDATE_SLICE", x(3, 4, 5), x(1, 2, 3), Fed(i32([1, -1, 4])))

case("GATHER", x(3, 5, 2), whole(2, 4, low=0, high=5), axis=-2)
case("GATHER", x(2, 3, 5, 2), whole(2, 4, 6, low=0, high=5), axis=2, batch_dims=1)
case("GATHER", x(2, 5), whole(2, 3, low=0, high=5), axis=1, batch_dims=-1)
case("GATHER_ND", x(3, 3, 2), whole(4, 2, low=0, high=3))
case("EMBEDDING_LOOKUP", whole(4, low=0, high=5), w(5, 3))
case("SCATTER_ND", Fed(i32([[1], [3], [1]])), x(3, 2), i32([4, 2]))
case("SPARSE_TO_DENSE", Fed(i32([[0, 1], [2, 0]])), i32([3, 2]), x(2), f32(-1))
case("SPARSE_TO_DENSE", Fed(i32([1, 3])), i32([5]), f32(2), f32(0))
case("ONE_HOT", whole(2, 3, low=-1, high=5), i32(4), f32(2), f32(-1), axis=1)

for flags in ({}, {"align_corners": 1}, {"half_pixel_centers": 1}):
    for size in ([14, 3], [1, 41]):
        case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", x(2, 6, 14, 2), i32(size), **flags)
case("SPACE_TO_DEPTH DEPTH_TO_SPACE", x(2, 4, 6, 8), block_size=2)
case("SPACE_TO_BATCH_ND", x(2, 5, 4, 3), i32([2, 3]), i32([[1, 0], [1, 1]]))
case("SPACE_TO_BATCH_ND", x(2, 5, 3), i32([3]), i32([[0, 1]]))
case("BATCH_TO_SPACE_ND", x(12, 3, 2, 2), i32([2, 3]), i32([[1, 0], [1, 2]]))
case("BATCH_TO_SPACE_ND", x(4, 3, 2), i32([2]), i32([[0, 1]]))

case("RFFT2D", x(2, 3, 1, 12), i32([1, 16]))
case("RFFT2D", x(2, 5, 9), i32([4, 8]))
SPECTRUM = Fed(w(2, 3, 2).view(np.complex64)[..., 0])
case("REAL IMAG COMPLEX_ABS", SPECTRUM)
case("CAST", SPECTRUM, dtype="float32")
case("RESHAPE", SPECTRUM, i32([6]))


def lstm_weights(coupled=False, peepholes=False, projected=False, normalised=False, units=5, depth=3, batch=2):
    width = 4 if projected else units

    def gates(*shape, count=4):
        return [None if coupled and gate == 0 else w(*shape) for gate in range(count)]

    return [
        *gates(units, depth),
        *gates(units, width),
        *(gates(units, count=3) if peepholes else [None] * 3),
        *gates(units),
        *([w(width, units), w(width)] if projected else [None] * 2),
        np.zeros((batch, width), np.float32),
        np.zeros((batch, units), np.float32),
        *(gates(units) if normalised else [None] * 4),
    ]


case("UNIDIRECTIONAL_SEQUENCE_LSTM", x(2, 6, 3), *lstm_weights()[:19], cell_clip=0.8)
case("UNIDIRECTIONAL_SEQUENCE_LSTM", x(4, 2, 3), *lstm_weights(coupled=True, peepholes=True), time_major=1, **RELU6)
case("UNIDIRECTIONAL_SEQUENCE_LSTM", x(2, 4, 3), *lstm_weights(False, True, True, True), proj_clip=0.9)
case("LSTM", x(2, 3), *lstm_weights(projected=True))
case("RNN", x(2, 3), w(4, 3), w(4, 4), w(4), np.zeros((2, 4), np.float32), **RELU)
case("UNIDIRECTIONAL_SEQUENCE_RNN", x(2, 5, 3), w(4, 3), w(4, 4), w(4), np.zeros((2, 4), np.float32))

CORNERS = Fed(f32(rng.random((60, 4))))
SCORES = Fed(f32(rng.random(60)))
case("NON_MAX_SUPPRESSION_V4", CORNERS, SCORES, i32(50), f32(0.3), f32(0.2), outputs=2)
case("NON_MAX_SUPPRESSION_V4", CORNERS, SCORES, i32(3), f32(0), f32(0.2), outputs=2)
HALF_OVERLAP = Fed(f32([[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]]))
case("NON_MAX_SUPPRESSION_V4", HALF_OVERLAP, Fed(f32([3, 2, 1])), i32(3), f32(0.5), f32(1), outputs=2)
for sigma in (0, 0.25):
    case("NON_MAX_SUPPRESSION_V5", CORNERS, SCORES, Fed(i32(30)), f32(0.5), f32(0.2), f32(sigma), outputs=3)

ANCHORS = f32(0.2 + 0.5 * rng.random((80, 4)))
DETECTOR = {"num_classes": 3, "max_detections": 7, "nms_iou_threshold": 0.4, "nms_score_threshold": 0.25}
DETECTOR |= {"y_scale": 10, "x_scale": 9, "h_scale": 5, "w_scale": 4, "outputs": 4}


def stored(kind, scale, zero_point, *shape, high=256):
    return kind(rng.integers(high, size=shape, dtype=np.uint8), opscope.Quantization(scale, zero_point))


# Few different scores, so that many are tied.
UINT8_HEADS = stored(Fed, 0.03125, 128, 1, 80, 4), stored(Fed, 0.125, 0, 1, 80, 4, high=8)
for regular, heads in itertools.product((0, 1), (None, UINT8_HEADS)):
    operands = (*heads, stored(Fixed, 2**-8, 0, 80, 4)) if heads else (x(1, 80, 6), x(1, 80, 3), ANCHORS)
    case("TFLite_Detection_PostProcess", *operands, **DETECTOR, use_regular_nms=regular, detections_per_class=3)
case("TFLite_Detection_PostProcess", x(1, 80, 4), x(1, 80, 4), ANCHORS, **DETECTOR, max_classes_per_detection=2)
case(
    "TFLite_Detection_PostProcess",
    x(1, 80, 4),
    x(1, 80, 4),
    ANCHORS,
    **DETECTOR | {"max_detections": 200},
    use_regular_nms=1,
)
