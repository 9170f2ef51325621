"""Quantised convolutions and matrix products, against LiteRT's reference kernels."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opscope
from opscope import Quantization
from tests.formats.tflite.litert import Fed, Fixed, one_op, run_on_litert
from tests.formats.tflite.quantised import SHORTS, assert_equals_litert, bias_for, fed, steps, weights

KINDS = [*SHORTS, "float32"]


def operand(rng, dtype, shape):
    if dtype == "float32":
        return Fed(rng.uniform(-1, 3, shape).astype(np.float32))
    return fed(rng, dtype, shape)


def result(rng, dtype, depth):
    """Wide enough for most sums of `depth` terms."""
    return {"dtype": dtype, "quantization": None if dtype == "float32" else steps(rng, dtype, 4 * depth**0.5)}


def window(stride=(1, 1), dilation=(1, 1), padding="SAME", activation="NONE"):
    return {
        "padding": padding,
        "stride_h": stride[0],
        "stride_w": stride[1],
        "dilation_h_factor": dilation[0],
        "dilation_w_factor": dilation[1],
        "fused_activation_function": activation,
    }


CONVOLUTIONS = {
    "first layer": ((2, 13, 12, 3), (8, 3, 3, 3), window((2, 2), activation="RELU6")),
    "pointwise": ((1, 7, 5, 24), (48, 1, 1, 24), window(activation="RELU")),
    "odd channels": ((1, 6, 7, 5), (37, 2, 3, 5), window(padding="VALID", activation="RELU_N1_TO_1")),
    "dilated": ((1, 11, 12, 7), (12, 3, 2, 7), window((1, 2), (2, 3))),
    "grouped": ((2, 6, 6, 9), (15, 3, 3, 3), window()),
    "several bands": ((1, 41, 45, 4), (16, 5, 3, 4), window()),
    "strides that skip": ((1, 11, 11, 2), (3, 1, 2, 2), window((4, 4), padding="VALID")),
    "one pixel": ((1, 1, 1, 70), (601, 1, 1, 70), window()),
}


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_a_convolution_equals_litert(case, dtype):
    rng, (shape, filters, attrs) = np.random.default_rng(1), CONVOLUTIONS[case]
    x, w = operand(rng, dtype, shape), weights(rng, dtype, filters, 0)
    y = result(rng, dtype, np.prod(filters[1:]))
    assert_equals_litert("CONV_2D", x, w, bias_for(rng, x, w, filters[0]), **y, **attrs)


@pytest.mark.parametrize(("dtype", "bias"), [("int8", None), ("int16", "int32"), ("float32", None)])
def test_a_convolution_with_one_scale_for_all_filters_equals_litert(dtype, bias):
    rng = np.random.default_rng(2)
    x, w = operand(rng, dtype, (2, 9, 9, 6)), weights(rng, dtype, (10, 3, 3, 6))
    assert_equals_litert("CONV_2D", x, w, bias_for(rng, x, w, 10, bias), **result(rng, dtype, 54), **window())


def test_factors_above_one_and_tiny_ones_with_huge_biases_equal_litert():
    rng = np.random.default_rng(3)
    x = Fed(rng.integers(-3, 4, (1, 9, 9, 2), np.int8), Quantization(1.0, 0))
    scales = np.float32([5.3, 1.0, 0.5, 0.25, 2.0**-25, 2.0**-30, 2.0**-31, 2.0**-32, 2.0**-40])
    w = Fixed(rng.integers(-3, 4, (9, 1, 1, 2), np.int8), Quantization(scales, 0, 0))
    biases = np.int32([1, 0, 0, 0, 2**31 - 99, 2**31 - 99, 99 - 2**31, 2**31 - 99, 2**31 - 99])
    bias = Fixed(biases, Quantization(scales, 0, 0))
    assert_equals_litert("CONV_2D", x, w, bias, quantization=Quantization(1.0, 3), **window())


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize(
    ("shape", "filters", "attrs"),
    [
        ((2, 9, 8, 8), (1, 3, 3, 8), window(activation="RELU6")),
        ((1, 12, 13, 43), (1, 5, 3, 43), window((2, 2))),
        ((1, 10, 10, 3), (1, 3, 3, 12), window(dilation=(2, 2), padding="VALID")),
        ((1, 20, 16, 1), (1, 10, 8, 8), window((2, 2))),
    ],
)
def test_a_depthwise_convolution_equals_litert(shape, filters, attrs, dtype):
    rng = np.random.default_rng(4)
    x, w = operand(rng, dtype, shape), weights(rng, dtype, filters, 3)
    attrs = {**attrs, **result(rng, dtype, np.prod(filters[:3])), "depth_multiplier": filters[3] // shape[3]}
    assert_equals_litert("DEPTHWISE_CONV_2D", x, w, bias_for(rng, x, w, filters[3]), **attrs)


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize(
    ("kernel", "strides", "padding", "sizes"),
    [
        ((3, 3), (2, 2), "SAME", (10, 8)),
        ((3, 4), (2, 3), "SAME", (9, 11)),
        ((3, 2), (2, 1), "VALID", (12, 5)),
        ((1, 2), (3, 2), "VALID", (15, 8)),
    ],
)
def test_a_transposed_convolution_equals_litert(kernel, strides, padding, sizes, dtype):
    rng = np.random.default_rng(5)
    x, w = operand(rng, dtype, (2, 5, 4, 6)), weights(rng, dtype, (7, *kernel, 6), 0)
    attrs = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1], **result(rng, dtype, 24)}
    # For a float input LiteRT adds the terms up in float32, where we add integers.
    tolerance = 1e-5 if dtype == "float32" else 0
    operands = np.int32([2, *sizes, 7]), w, x, bias_for(rng, x, w, 7)
    assert_equals_litert("TRANSPOSE_CONV", *operands, tolerance=tolerance, **attrs)


@pytest.mark.parametrize("dtype", KINDS)
@pytest.mark.parametrize(
    ("shape", "axis", "attrs"),
    [
        ((1, 33), None, {}),
        ((40, 3, 11), 0, {"fused_activation_function": "RELU", "asymmetric_quantize_inputs": 1}),
        ((2, 70, 33), 0, {"keep_num_dims": 1}),
    ],
)
def test_a_fully_connected_layer_equals_litert(shape, axis, attrs, dtype):
    rng = np.random.default_rng(6)
    x, w = operand(rng, dtype, shape), weights(rng, dtype, (50, 33), axis)
    bias = None if axis is None else bias_for(rng, x, w, 50)
    assert_equals_litert("FULLY_CONNECTED", x, w, bias, **result(rng, dtype, 33), **attrs)


def test_a_fully_connected_layer_rounds_halves_away_from_zero():
    x = Fed(np.arange(-9, 10, dtype=np.int8).reshape(-1, 1), Quantization(1.0, 0))
    w = Fixed(np.int8([[1], [3]]), Quantization(0.5, 0))
    assert_equals_litert("FULLY_CONNECTED", x, w, None, quantization=Quantization(1.0, 0))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(
    ("left", "right", "attrs"),
    [
        ((2, 3, 9, 17), (2, 3, 17, 20), {}),
        ((3, 17, 9), (20, 17), {"adj_x": 1, "adj_y": 1}),
        ((2, 1, 9, 17), (3, 17, 5), {}),
    ],
)
def test_a_product_of_two_activations_equals_litert(left, right, attrs, dtype):
    rng = np.random.default_rng(7)
    a, b = fed(rng, dtype, left), fed(rng, dtype, right, 1)
    assert_equals_litert("BATCH_MATMUL", a, b, **result(rng, dtype, 17), **attrs)


def test_a_product_with_a_scale_for_each_column_is_the_real_product_although_litert_gives_zeros():
    rng = np.random.default_rng(13)
    x, w = fed(rng, "int16", (9, 17)), weights(rng, "int8", (17, 20), 1)
    net, feeds = one_op("BATCH_MATMUL", x, w, dtype="int16", quantization=Quantization(0.001))
    real = (x.array * x.quantization.scale[0]) @ (w.array * np.array(w.quantization.scale))
    np.testing.assert_allclose(opscope.Session(net, backend="reference").run(feeds)["y0"], real / 0.001, atol=1)


@pytest.mark.parametrize("asymmetric", [0, 1])
def test_a_product_of_floats_and_quantised_weights_equals_litert(asymmetric):
    rng = np.random.default_rng(8)
    x, w = operand(rng, "float32", (3, 9, 17)), weights(rng, "int8", (17, 20))
    x.array[1, 2] = 0
    assert_equals_litert("BATCH_MATMUL", x, w, asymmetric_quantize_inputs=asymmetric)


@pytest.mark.parametrize("asymmetric", [0, 1])
def test_floats_that_fall_halfway_between_steps_are_quantised_as_litert_does(asymmetric):
    rng = np.random.default_rng(12)
    x = rng.uniform(-1, 1, (600, 16)).astype(np.float32)
    x[:, 0] = -rng.uniform(1, 2, 600)
    x[:, 1] = -x[:, 0] * rng.choice(np.float32([1, 2, 4, 5]), 600)
    x[0], x[1] = [-10, 245, *np.arange(14) - 6.5], [-127, 127, *np.arange(14) - 6.5]
    w = Fixed(np.eye(16, dtype=np.int8), Quantization(1.0))
    assert_equals_litert("FULLY_CONNECTED", Fed(x), w, None, asymmetric_quantize_inputs=asymmetric)


@pytest.mark.parametrize("axis", [None, 0])
def test_rows_of_a_quantised_embedding_come_out_as_floats(axis):
    table = weights(np.random.default_rng(9), "int8", (11, 6), axis)
    assert_equals_litert("EMBEDDING_LOOKUP", Fed(np.int32([3, 10, 0, 3])), table, dtype="float32")


def test_weights_and_a_bias_that_are_fed_are_packed_in_every_run():
    rng = np.random.default_rng(10)
    x, w = fed(rng, "int8", (1, 5, 5, 4)), weights(rng, "int8", (6, 3, 3, 4), 0)
    operands = [Fed(given.array, given.quantization) for given in (x, w, bias_for(rng, x, w, 6))]
    net, feeds = one_op("CONV_2D", *operands, **result(rng, "int8", 36), **window())
    session = opscope.Session(net, backend="cpu")
    for _ in range(3):
        feeds = {name: rng.permuted(array) for name, array in feeds.items()}
        np.testing.assert_array_equal(session.run(feeds)["y0"], run_on_litert(net, feeds)["y0"])


@pytest.mark.parametrize(("shape", "filters"), [((2, 40, 40, 8), (24, 3, 3, 8)), ((1, 5, 5, 64), (1100, 1, 1, 64))])
def test_threads_and_strides_change_no_bit(shape, filters):
    rng = np.random.default_rng(11)
    x, w = fed(rng, "int8", shape), weights(rng, "int8", filters, 0)
    net, feeds = one_op("CONV_2D", x, w, bias_for(rng, x, w, filters[0]), **result(rng, "int8", 72), **window())
    got = opscope.Session(net, backend="cpu", threads=3).run({"x0": np.asfortranarray(x.array)})
    np.testing.assert_array_equal(got["y0"], run_on_litert(net, feeds)["y0"])


def test_a_cpu_without_pair_products_gets_the_same_bits():
    """Numba's generic CPU names no features, so this is the code that Arm gets."""
    tests = "(test_a_convolution_equals or depthwise or factors) and not int16 and not float32"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", tests]
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(("asymmetric", "projects"), [(0, False), (1, True)])
def test_an_lstm_with_quantised_weights_quantises_its_input_and_state_as_litert_does(asymmetric, projects):
    """Computing in float instead would be off by about 0.005."""
    rng, units, width = np.random.default_rng(13), 6, 4 if projects else 6
    matrices = [weights(rng, "int8", (units, depth), span=2) for depth in (5, width) for _ in range(4)]
    biases = [rng.standard_normal(units, np.float32) for _ in range(4)]
    projection = weights(rng, "int8", (width, units), span=2) if projects else None
    states = [np.zeros((2, size), np.float32) for size in (width, units)]
    operands = [operand(rng, "float32", (2, 4, 5)), *matrices, None, None, None, *biases, projection, None, *states]
    attrs = {"asymmetric_quantize_inputs": asymmetric, "tolerance": 1e-5}
    assert_equals_litert("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, **attrs)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_quantised_weights_with_a_quant_spec_are_refused_rather_than_read_as_plain_ones(dtype):
    rng = np.random.default_rng(0)
    x, w = operand(rng, dtype, (2, 8)), weights(rng, "int8", (3, 8))
    net, feeds = one_op("FULLY_CONNECTED", x, w, quant_spec=(1, 2), **result(rng, dtype, 8))
    with pytest.raises(opscope.OpscopeError, match="without a quant_spec"):
        opscope.Session(net, backend="reference").run(feeds)
