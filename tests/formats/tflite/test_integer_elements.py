"""Quantised ops other than products, against LiteRT's reference kernels. Small inputs take every value."""

from itertools import product

import numpy as np
import pytest

from opscope import Quantization
from tests.formats.tflite.litert import Fed, Fixed
from tests.formats.tflite.quantised import BYTES, SHORTS, assert_equals_litert, every_value, fed, steps, stored

SIGNED = ["int8", "int16"]
UNARY = {
    "RELU": SHORTS,
    "RELU6": SHORTS,
    "RELU_N1_TO_1": BYTES,
    "RELU_0_TO_1": BYTES,
    "HARD_SWISH": BYTES,
    "ELU": ["int8"],
    "GELU": SHORTS,
    "ABS": SIGNED,
    "EXP": SIGNED,
    "LOG": SIGNED,
}


def fixed_steps(dtype, span, lowest):
    """The quantisation that LiteRT requires of an output from `lowest` to `lowest + span`."""
    if dtype == "int16":
        return Quantization(2.0**-15, 0)
    return Quantization(span / 256, int(np.iinfo(dtype).min - lowest * 256 / span))


@pytest.mark.parametrize(("op", "dtype"), [(op, dtype) for op, dtypes in UNARY.items() for dtype in dtypes])
def test_a_function_of_one_tensor_equals_litert(op, dtype):
    rng = np.random.default_rng(1)
    for span in (1.5, 7, 20):
        x = Fed(every_value(dtype), steps(rng, dtype, span))
        assert_equals_litert(op, x, quantization=steps(rng, dtype, 8))


@pytest.mark.parametrize("dtype", SHORTS)
@pytest.mark.parametrize(
    ("op", "attrs"), [("LEAKY_RELU", {"alpha": 0.1}), ("LEAKY_RELU", {"alpha": -1.5}), ("GELU", {"approximate": 1})]
)
def test_an_activation_with_options_equals_litert(op, attrs, dtype):
    rng = np.random.default_rng(2)
    assert_equals_litert(op, Fed(every_value(dtype), steps(rng, dtype)), quantization=steps(rng, dtype), **attrs)


@pytest.mark.parametrize("dtype", SHORTS)
@pytest.mark.parametrize(("op", "span", "lowest"), [("LOGISTIC", 1, 0), ("TANH", 2, -1)])
def test_a_sigmoid_equals_litert(op, span, lowest, dtype):
    rng = np.random.default_rng(3)
    for given in (steps(rng, dtype, 3), steps(rng, dtype, 30), Quantization(2.0**-12), Quantization(2.0**-11)):
        if dtype == "int16" or given.scale[0] > 0.001:
            assert_equals_litert(op, Fed(every_value(dtype), given), quantization=fixed_steps(dtype, span, lowest))


@pytest.mark.parametrize("dtype", SIGNED)
@pytest.mark.parametrize("op", ["SQRT", "RSQRT"])
def test_a_root_equals_litert(op, dtype):
    rng, values = np.random.default_rng(4), every_value(dtype)
    given = Quantization(np.float32(0.021), -128) if dtype == "int8" else steps(rng, dtype)
    assert_equals_litert(op, Fed(values[values >= given.zero_point[0]], given), quantization=steps(rng, dtype))


def pairs(rng, dtype):
    """Every pair of bytes, by broadcasting; or some pairs of int16."""
    if dtype == "int16":
        return fed(rng, dtype, (256, 1)), fed(rng, dtype, (256,), 3)
    return Fed(every_value(dtype)[:, None], steps(rng, dtype)), Fed(every_value(dtype), steps(rng, dtype, 3))


@pytest.mark.parametrize("dtype", SHORTS)
@pytest.mark.parametrize("activation", ["NONE", "RELU_N1_TO_1"])
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_arithmetic_equals_litert(op, activation, dtype):
    rng = np.random.default_rng(5)
    y = steps(rng, dtype, 8)
    assert_equals_litert(op, *pairs(rng, dtype), quantization=y, fused_activation_function=activation)
    assert_equals_litert(op, fed(rng, dtype, (3, 50, 7), 2), fed(rng, dtype, (3, 50, 7)), quantization=y)


@pytest.mark.parametrize("op", ["ADD", "SUB"])
def test_int16_on_scales_that_are_powers_of_two_equals_litert(op):
    rng = np.random.default_rng(6)
    a, b = (Fed(stored(rng, "int16", 5000), Quantization(2.0**power)) for power in (-12, -14))
    assert_equals_litert(op, a, b, quantization=a.quantization, pot_scale_int16=1)


@pytest.mark.parametrize(("op", "dtype"), [("SQUARED_DIFFERENCE", "int8"), ("PRELU", "int8"), ("PRELU", "uint8")])
def test_another_function_of_two_tensors_equals_litert(op, dtype):
    rng = np.random.default_rng(7)
    a, b = pairs(rng, dtype)
    assert_equals_litert(op, Fed(a.array.repeat(256, 1), a.quantization), b, quantization=steps(rng, dtype, 10))


def test_prelu_of_int16_equals_litert():
    rng = np.random.default_rng(8)
    x, alpha = fed(rng, "int16", (90, 20)), fed(rng, "int8", (20,), 2)
    assert_equals_litert("PRELU", x, alpha, quantization=steps(rng, "int16"))


@pytest.mark.parametrize("dtype", BYTES)
def test_a_quotient_equals_litert(dtype):
    rng = np.random.default_rng(9)
    a, b = pairs(rng, dtype)
    divisors = Fed(b.array[b.array != b.quantization.zero_point[0]], b.quantization)
    # For these two, LiteRT may shift by 32 bits or more, which is undefined.
    a = Fed(a.array[~np.isin(a.array[:, 0] - np.int64(a.quantization.zero_point[0]), (0, -1))], a.quantization)
    assert_equals_litert("DIV", a, divisors, quantization=steps(rng, dtype, 3))


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("op", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
def test_a_comparison_equals_litert(op, dtype):
    assert_equals_litert(op, *pairs(np.random.default_rng(10), dtype), dtype="bool")


@pytest.mark.parametrize("op", ["EQUAL", "LESS"])
def test_a_comparison_of_int16_equals_litert(op):
    assert_equals_litert(op, *pairs(np.random.default_rng(10), "int16"), dtype="bool")


@pytest.mark.parametrize(("op", "dtype"), [("MAXIMUM", "int8"), ("MINIMUM", "uint8")])
def test_the_larger_or_smaller_equals_litert(op, dtype):
    a, b = pairs(np.random.default_rng(11), dtype)
    assert_equals_litert(op, a, Fed(b.array, a.quantization), quantization=a.quantization)


@pytest.mark.parametrize(("dtype", "target"), [*((dtype, dtype) for dtype in SHORTS), ("int8", "int16")])
def test_softmax_equals_litert(dtype, target):
    rng = np.random.default_rng(12)
    y = fixed_steps(target, 1, 0) if dtype == target else Quantization(2.0**-16, -32768)
    for shape, span, beta in [((4000, 10), 8, 1.0), ((2, 20, 300), 40, 0.7), ((500, 2), 300, 1.0)]:
        assert_equals_litert("SOFTMAX", fed(rng, dtype, shape, span), dtype=target, quantization=y, beta=beta)


@pytest.mark.parametrize("dtype", BYTES)
def test_log_softmax_equals_litert(dtype):
    rng, y = np.random.default_rng(13), Quantization(1 / 16, np.iinfo(dtype).max)
    for shape, span in [((4000, 10), 8), ((2, 20, 300), 40), ((500, 2), 300)]:
        assert_equals_litert("LOG_SOFTMAX", fed(rng, dtype, shape, span), quantization=y)


@pytest.mark.parametrize("dtype", BYTES)
def test_l2_normalisation_equals_litert(dtype):
    rng = np.random.default_rng(14)
    for shape in [(3000, 1), (3000, 2), (2, 40, 128)]:
        assert_equals_litert("L2_NORMALIZATION", fed(rng, dtype, shape), quantization=fixed_steps(dtype, 2, -1))


@pytest.mark.parametrize(("axes", "keep"), [([1, 2], 1), ([1, 2], 0), ([-1], 0), ([0, 2, 2], 1)])
@pytest.mark.parametrize(
    ("op", "dtype"), [*product(["MEAN", "SUM"], SHORTS), ("REDUCE_MAX", "int8"), ("REDUCE_MIN", "int16")]
)
def test_a_reduction_equals_litert(op, axes, keep, dtype):
    rng = np.random.default_rng(15)
    x = fed(rng, dtype, (3, 7, 5, 40))
    y = {"MEAN": steps(rng, dtype, 4), "SUM": steps(rng, dtype, 150)}.get(op, x.quantization)
    assert_equals_litert(op, x, np.int32(axes), quantization=y, keep_dims=keep)


@pytest.mark.parametrize("dtype", SHORTS)
@pytest.mark.parametrize(
    ("size", "stride", "padding", "activation"),
    [(2, 2, "VALID", "NONE"), (3, 2, "SAME", "RELU"), (7, 1, "SAME", "NONE")],
)
@pytest.mark.parametrize("op", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_a_pool_equals_litert(op, size, stride, padding, activation, dtype):
    x = fed(np.random.default_rng(16), dtype, (2, 9, 6, 19))
    attrs = {"filter_height": size, "filter_width": size + 1, "stride_h": stride, "stride_w": 2, "padding": padding}
    assert_equals_litert(op, x, quantization=x.quantization, fused_activation_function=activation, **attrs)


@pytest.mark.parametrize("dtype", SHORTS)
@pytest.mark.parametrize("attrs", [{}, {"align_corners": 1}, {"half_pixel_centers": 1}])
@pytest.mark.parametrize("op", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def test_a_resize_equals_litert(op, attrs, dtype):
    x = fed(np.random.default_rng(17), dtype, (2, 6, 7, 5))
    for sizes in [(12, 14), (17, 3), (1, 40)]:
        assert_equals_litert(op, x, np.int32(sizes), quantization=x.quantization, **attrs)


@pytest.mark.parametrize("dtype", SHORTS)
def test_quantising_rounds_halves_away_from_zero_and_saturates(dtype):
    rng = np.random.default_rng(18)
    halves = Fed(np.arange(-300, 300, dtype=np.float32) / 4)
    assert_equals_litert("QUANTIZE", halves, dtype=dtype, quantization=Quantization(0.5, 0 if dtype == "int16" else 5))
    x = Fed(3 * rng.standard_normal((50, 3, 20), np.float32))
    for y in (steps(rng, dtype), Quantization(np.float32([0.01, 0.1, 0.03]), [0, 0, 0], 1)):
        assert_equals_litert("QUANTIZE", x, dtype=dtype, quantization=y)


@pytest.mark.parametrize("dtype", SHORTS)
def test_dequantising_equals_litert(dtype):
    rng = np.random.default_rng(19)
    assert_equals_litert("DEQUANTIZE", Fed(every_value(dtype), steps(rng, dtype)), dtype="float32")
    if dtype != "int16":
        per_channel = Quantization(np.float32([0.01, 0.1, 0.03]), [4, 0, 90], 1)
        assert_equals_litert("DEQUANTIZE", Fed(stored(rng, dtype, (4, 3, 5)), per_channel), dtype="float32")


@pytest.mark.parametrize(
    ("dtype", "target"),
    [*((a, b) for a in BYTES for b in SHORTS), ("int16", "int8"), ("int16", "int16"), ("int16", "int32")],
)
def test_requantising_equals_litert(dtype, target):
    rng = np.random.default_rng(20)
    y = Quantization(np.float32(1e-6)) if target == "int32" else steps(rng, target)
    assert_equals_litert("QUANTIZE", Fed(every_value(dtype), steps(rng, dtype)), dtype=target, quantization=y)


def test_joining_tensors_of_different_scales_equals_litert():
    rng = np.random.default_rng(21)
    parts = [Fed(every_value("uint8").reshape(4, -1), steps(rng, "uint8", span)) for span in (6, 3, 9)]
    assert_equals_litert("CONCATENATION", *parts, quantization=parts[0].quantization, axis=-1)


@pytest.mark.parametrize("dtype", SHORTS)
def test_padding_is_the_zero_point_unless_a_value_is_given(dtype):
    x, pads = fed(np.random.default_rng(22), dtype, (2, 3, 4, 2)), np.int32([[0, 0], [1, 2], [2, 0], [0, 1]])
    assert_equals_litert("PAD", x, pads, quantization=x.quantization)
    assert_equals_litert("PADV2", x, pads, Fixed(np.array([7], dtype), x.quantization), quantization=x.quantization)
    assert_equals_litert("SPACE_TO_BATCH_ND", x, np.int32([2, 3]), pads[1:3], quantization=x.quantization)
