"""Seeded calls of each of ONNX Runtime's ops. Signed weights have 7 bits: without VNNI, its sums of 8 saturate."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from tests.one_op import one_op_model

random = np.random.default_rng(16)


@dataclass(frozen=True)
class Case:
    op: str
    inputs: list
    options: dict

    def model(self):
        return one_op_model(self.op, self.inputs, **{"domain": "com.microsoft", **self.options})


CASES = []


def case(op, *inputs, fed=(0,), **options):
    """A tuple among the inputs is the shape of normal floats. Those that are not `fed` are weights."""
    arrays = [floats(*x) if isinstance(x, tuple) else x for x in inputs]
    constants = [at for at in range(len(arrays)) if at not in fed]
    CASES.append(Case(op, arrays, {"constants": constants, **options}))


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def scales(*shape):
    return random.uniform(0.005, 0.02, shape).astype(np.float32)


def whole(dtype, *shape, low=None, high=None):
    limits = ml_dtypes.iinfo(dtype)
    return random.integers(limits.min if low is None else low, (high or limits.max) + 1, shape).astype(dtype)


def weights(dtype, *shape):
    return whole(dtype, *shape, low=-63, high=63) if dtype == np.int8 else whole(dtype, *shape)


def quantised(dtype, *shape):
    return whole(dtype, *shape), scales(), whole(dtype)


f32, i32, i8, u8 = np.float32, np.int32, np.int8, np.uint8

PICTURE, FILTERS = (2, 4, 7, 6), (6, 2, 3, 3)
for name, params in {
    "Relu": [],
    "Tanh": [],
    "LeakyRelu": [0.2],
    "Clip": [-1.0, 2.0],
    "HardSigmoid": [0.3, 0.4],
}.items():
    extra = {"activation_params": params} if params else {}
    case("FusedConv", PICTURE, FILTERS, (6,), activation=name, group=2, strides=[2, 1], **extra)
case("FusedConv", PICTURE, FILTERS, None, (2, 6, 7, 6), activation="Sigmoid", group=2, pads=[1] * 4)
case("FusedGemm", (5, 3), (4, 5), (4,), transA=1, transB=1, alpha=0.5, beta=2.0, activation="Relu")
case("FusedGemm", (3, 5), (5, 4), (4,), activation="HardSigmoid", activation_alpha=0.3, activation_beta=0.6)
case("FusedGemm", (3, 5), (5, 4), (4,), activation="Selu", activation_alpha=1.5, activation_gamma=1.1)
case("FusedMatMul", (2, 5, 3), (4, 5), transA=1, transB=1, alpha=0.25)
case("FusedMatMul", (3, 2, 6, 5), (4, 2, 6, 5), transBatchA=1, transBatchB=1, transB=1, fed=(0, 1))
case("FusedMatMul", (5,), (5, 4), transA=1)
case("TransposeMatMul", (3, 5), (4, 5), transB=1)

TOKENS, ROW = (2, 5, 12), (12,)
case("Gelu", TOKENS)
case("BiasGelu", TOKENS, ROW)
case("FastGelu", TOKENS)
case("FastGelu", TOKENS, ROW)
case("QuickGelu", TOKENS)
case("QuickGelu", TOKENS, alpha=1.0)
case("SimplifiedLayerNormalization", TOKENS, (5, 12), axis=1, epsilon=0.1, domain="", opset=14)
case("SkipLayerNormalization", TOKENS, (5, 12), ROW, epsilon=0.1)
case("SkipLayerNormalization", TOKENS, TOKENS, ROW, ROW, ROW, outputs=[1, 0, 0, 1])
case("SkipSimplifiedLayerNormalization", TOKENS, TOKENS, ROW, ROW, outputs=[1, 0, 0, 1], epsilon=0.1)

IDS, SEGMENTS, MASK = whole(i32, 2, 5, low=0, high=8), whole(i32, 2, 5, low=0, high=1), i32([[1] * 5, [1, 1, 1, 0, 0]])
case("EmbedLayerNormalization", IDS, SEGMENTS, (9, 12), (7, 12), (2, 12), ROW, ROW, MASK, outputs=3, fed=(0, 1, 7))
case("EmbedLayerNormalization", IDS, None, (9, 12), (9, 12), None, ROW, ROW, None, IDS[:1], outputs=2, epsilon=0.1)
TABLES = [whole(u8, *shape) for shape in ((9, 12), (7, 12), (2, 12), ROW, ROW)]
case("QEmbedLayerNormalization", IDS, SEGMENTS, *TABLES, MASK, *scales(5), *whole(u8, 5), outputs=2)

PROJECTION, PAST = floats(12, 36) / 4, (2, 2, 3, 4, 4)
LEFT_PADDED = i32([[1] * 9, [0] * 6 + [1] * 3])
for mask in (None, MASK, i32([5, 2]), i32([5, 4, 0, 2]), whole(i32, 2, 5, 5, low=0, high=1) | np.eye(5, dtype=i32)):
    case("Attention", TOKENS, PROJECTION, (36,), mask, num_heads=3)
case("Attention", TOKENS, PROJECTION, (36,), MASK, num_heads=3, mask_filter_value=-2.0, scale=0.3, unidirectional=1)
case("Attention", TOKENS, PROJECTION, (36,), LEFT_PADDED, PAST, num_heads=3, unidirectional=1, outputs=2,
     mask_filter_value=-50.0)  # fmt: skip
case("Attention", TOKENS, PROJECTION, (36,), None, None, (1, 3, 5, 5), num_heads=3, qkv_hidden_sizes=[9, 9, 18])
case("QAttention", whole(u8, *TOKENS), weights(i8, 12, 36), (36,), scales(), scales(36), MASK, u8(120),
     np.zeros(36, i8), num_heads=3)  # fmt: skip
case("QAttention", whole(u8, *TOKENS), weights(u8, 12, 36), (36,), scales(), scales(), None, u8(120), u8(130), PAST,
     num_heads=3, unidirectional=1, outputs=2)  # fmt: skip
case("MultiHeadAttention", (2, 3, 12), TOKENS, (2, 5, 6), (30,), MASK, (2, 1, 3, 5), num_heads=3, fed=(0, 1, 2))
case("MultiHeadAttention", TOKENS, (2, 3, 7, 4), (2, 3, 7, 4), num_heads=3, scale=0.3)
case("MultiHeadAttention", TOKENS, TOKENS, TOKENS, None, i32([9, 7]), None, PAST[1:], PAST[1:], num_heads=3, outputs=3,
     unidirectional=1)  # fmt: skip

POSITIONS = whole(np.int64, 2, 5, low=0, high=9)
case("RotaryEmbedding", TOKENS, POSITIONS, (10, 2), (10, 2))
case("RotaryEmbedding", TOKENS, np.int64([3]), (10, 3), (10, 3), interleaved=1, fed=(0, 1))
case("RotaryEmbedding", (2, 3, 5, 8), POSITIONS, (10, 2), (10, 2), rotary_embedding_dim=4, num_heads=3)


def grouped(new, held, totals, *others, packed=False, **attrs):
    qkv = [(2, new, 128), None, None] if packed else [(2, new, 64), (2, new, 32), (2, new, 32)]
    past, lengths = [(2, 2, held, 16)] * 2, [i32(totals) - 1, i32(max(totals))]
    case("GroupQueryAttention", *qkv, *past, *lengths, *others, num_heads=4, kv_num_heads=2, outputs=3, fed=range(7),
         **attrs)  # fmt: skip


ANGLES = (12, 8), (12, 8)
grouped(5, 0, [5, 5])
grouped(5, 0, [5, 3], *ANGLES, do_rotary=1)
grouped(1, 6, [7, 7], *ANGLES, do_rotary=1, rotary_interleaved=1, packed=True, scale=0.2)
grouped(1, 9, [7, 4], *ANGLES, do_rotary=1)
grouped(1, 6, [7, 5], *ANGLES, np.int64([[9], [2]]), do_rotary=1)
grouped(5, 0, [5, 5], *ANGLES, POSITIONS, do_rotary=1)
grouped(5, 0, [5, 5], local_window_size=2, softcap=1.5)
grouped(1, 6, [7, 7], None, None, None, (2, 1, 1, 7), smooth_softmax=1, softcap=1.5)
grouped(5, 0, [5, 5], None, None, None, None, (4,))

for kind in (np.int16, np.uint16, u8):
    case("QuantizeLinear", PICTURE, f32(1e-4), whole(kind), opset=13)
    case("DequantizeLinear", whole(kind, *PICTURE), scales(7), whole(kind, 7), axis=2, opset=13)
case("DequantizeLinear", whole(i32, 9, low=-9999, high=9999), scales())
for kind in (u8, i8):
    middle = kind(127 if kind == u8 else -1)
    for name in ("QLinearAdd", "QLinearMul"):
        case(name, *quantised(kind, 9, 40, 40), *quantised(kind, 9, 40, 40), f32(0.03), middle, fed=(0, 3))
        case(name, *quantised(kind, *PICTURE), *quantised(kind, 4, 1, 1), f32(0.03))
    case("QLinearSigmoid", *quantised(kind, *PICTURE), f32(1 / 256), kind(np.iinfo(kind).min))
    case("QLinearLeakyRelu", *quantised(kind, *PICTURE), scales(), middle, alpha=0.2)
    for version in (11, 13):
        case(
            "QLinearSoftmax",
            *quantised(kind, *PICTURE),
            f32(1 / 255),
            kind(np.iinfo(kind).min),
            axis=2,
            attributes={"opset": version},
        )
    case("QLinearConcat", scales(), middle, *quantised(kind, 3, 4), *quantised(kind, 3, 2), axis=1, fed=(2, 5))
    case("QLinearWhere", floats(4, 1) > 0, *quantised(kind, 4, 9), *quantised(kind, 9), scales(), middle)
    for last in (0, 1):
        case("QLinearGlobalAveragePool", *quantised(kind, *PICTURE), scales(), middle, channels_last=last)
        case("QLinearAveragePool", *quantised(kind, *PICTURE), scales(), middle, channels_last=last,
             kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1], count_include_pad=last)  # fmt: skip
    case("QLinearGlobalAveragePool", *quantised(kind, 1, 2, 257, 256), scales(), middle)
    case("NhwcMaxPool", whole(kind, *PICTURE), kernel_shape=[2, 3], strides=[1, 2], ceil_mode=1)
    case("QLinearConv", *quantised(u8, 2, 7, 6, 4), weights(kind, *FILTERS), scales(6), np.full(6, middle + 1),
         f32(0.1), u8(99), whole(i32, 6, low=-999, high=999), group=2, channels_last=1)  # fmt: skip
    FACTORS = (*quantised(u8, 9, 5), weights(kind, 7, 9), scales(7), np.full(7, middle))
    case("QGemm", *FACTORS, whole(i32, 7, low=-999, high=999), f32(0.1), u8(99), transA=1, transB=1, alpha=0.5)
    case("QGemm", *quantised(u8, 5, 9), weights(kind, 9, 7), scales(), middle)
    case("MatMulIntegerToFloat", whole(u8, *TOKENS), weights(kind, 12, 7), scales(1), scales(7), u8([9]),
         weights(kind, 7), (7,), fed=(0, 2, 4))  # fmt: skip
    case("DynamicQuantizeMatMul", TOKENS, weights(kind, 12, 7), scales(), middle, (7,))
case("DynamicQuantizeMatMul", TOKENS, weights(i8, 12, 7), scales(7))


def lstm(count, kind, *states, per_column=False, **attrs):
    shape = (count, 20) if per_column else (count,)
    ranges = [x for _ in "WR" for x in (scales(*shape) / 2, np.full(shape, 0 if kind == i8 else 125, kind))]
    case("DynamicQuantizeLSTM", (6, 3, 4), weights(kind, count, 4, 20), weights(kind, count, 5, 20), (count, 40),
         *states, *[None] * (4 - len(states)), *ranges, hidden_size=5, outputs=3, **attrs)  # fmt: skip


lstm(1, i8)
lstm(2, u8, None, (2, 3, 5), (2, 3, 5), direction="bidirectional", per_column=True)
lstm(2, i8, i32([6, 2, 4]), direction="bidirectional")
lstm(1, i8, None, None, None, (1, 15), direction="reverse", clip=1.0, activations=["Sigmoid", "Softsign", "Tanh"])

for bits in (2, 4, 8):
    CODES, SIZES = whole(u8, 7, 3, 4 * bits), {"K": 90, "N": 7, "bits": bits, "block_size": 32}
    ZEROS = whole(u8, 7, -(-3 * bits // 8))
    case("MatMulNBits", (2, 5, 90), CODES, scales(21), **SIZES)
    case("MatMulNBits", (90,), CODES, scales(7, 3), ZEROS, None, (7,), **SIZES)
    case("MatMulNBits", (5, 90), CODES, scales(7, 3), ZEROS, accuracy_level=4, **SIZES)
    for zeros in (None, ZEROS):
        case("GatherBlockQuantized", CODES.reshape(7, -1), np.int64([[6, 0], [-2, 3]]), scales(7, 3), zeros, bits=bits,
             block_size=32, fed=(1,))  # fmt: skip
case("MatMulNBits", (5, 32), whole(u8, 7, 2, 8), scales(7, 2), floats(7, 2) + 8, K=32, N=7, block_size=16)
case("MatMulNBits", (2, 1024), whole(u8, 300, 8, 64), scales(300, 8) / 9, K=1024, N=300, block_size=128)
for kind in (ml_dtypes.int4, ml_dtypes.uint4):
    case("GatherBlockQuantized", whole(kind, 7, 40), IDS % 7, scales(7, 3), whole(kind, 7, 3), block_size=16, fed=(1,))
    case("GatherBlockQuantized", whole(kind, 32, 9), IDS, scales(2, 9), block_size=16, gather_axis=1, quantize_axis=0,
         fed=(1,))  # fmt: skip
for bits in (2, 4, 8):
    for block in (16, 64, 128, 256):
        case("MatMulNBits", (2, 256), whole(u8, 3, 256 // block, block * bits // 8), scales(3, 256 // block) / 9,
             K=256, N=3, bits=bits, block_size=block, accuracy_level=4)  # fmt: skip
for levels in (0, 1):
    case("MatMulBnb4", (2, 5, 27), whole(u8, 95), scales(12) * 50, K=27, N=7, block_size=16, quant_type=levels)
    case("MatMulBnb4", (5, 96), whole(u8, 528), scales(33) * 50, K=96, N=11, block_size=32, quant_type=levels)
    case("MatMulBnb4", (64,), np.arange(256, dtype=u8), scales(8) * 50, K=64, N=8, block_size=64, quant_type=levels)

# Where ONNX Runtime does not do what ONNX's op of that kind does.
case("MultiHeadAttention", (2, 3, 12), TOKENS, TOKENS, num_heads=3, unidirectional=1)
case("RotaryEmbedding", (2, 5, 24), POSITIONS, (10, 4), (10, 4), num_heads=3, rotary_embedding_dim=4)
for pads in ([0, 0, 0, 0], [1, 1, 1, 0]):
    case("QLinearAveragePool", *quantised(i8, *PICTURE), scales(), i8(7), kernel_shape=[2, 4], strides=[2, 3],
         pads=pads, ceil_mode=1, count_include_pad=1)  # fmt: skip
