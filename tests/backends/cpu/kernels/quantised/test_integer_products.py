"""ONNX Runtime's mixed-sign kernels saturate on some CPUs, so signed weights are judged by exact sums instead."""

import numpy as np
import pytest

from tests.backends.cpu.any_layout import check, noise, run
from tests.one_op import one_op_model, run_onnxruntime


def stored(*shape, dtype="uint8", seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng([seed, *shape]).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape):
    return noise(*shape, low=0.01, high=0.02)


@pytest.mark.parametrize("constants", [(), (3,), range(1, 9)])
@pytest.mark.parametrize(("group", "per_channel"), [(1, ()), (1, (18,)), (2, (18,)), (18, (18,))])
def test_qlinear_conv_matches_onnxruntime(group, per_channel, constants):
    x = [stored(2, 18, 9, 8), scales(), np.uint8(120)]
    w = [stored(18, 18 // group, 3, 3), scales(*per_channel), np.full(per_channel, 131, "uint8")]
    rest = [np.float32(0.1), np.uint8(100), noise(18, dtype="int32", low=-9999, high=9999)]
    check("QLinearConv", *x, *w, *rest, group=group, pads=[1, 2, 0, 1], strides=[2, 1], constants=constants)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("group", [1, 6])
def test_conv_integer_takes_a_zero_point_for_each_filter(dtype, group):
    x, w, zeros = stored(1, 6, 11, dtype=dtype), stored(12, 6 // group, 3, dtype="int8"), stored(12, dtype="int8")
    centred = [x.astype("float32") - 7, w.astype("float32") - zeros[:, None, None]]
    (right,) = run_onnxruntime(*one_op_model("Conv", centred, group=group, pads=[2, 1]))
    got = run("ConvInteger", [x, w, np.array(7, dtype), zeros], group=group, pads=[2, 1], constants=(1, 3))
    np.testing.assert_array_equal(got, right.astype("int32"), strict=True)


def test_matmul_integer_is_exact_beyond_float32_with_zero_points_by_row_and_column():
    a, b = stored(5, 3000) | 192, stored(3000, 21, dtype="int8") | 96
    a_zero, b_zero = stored(5) // 8, stored(21, dtype="int8")
    right = (a.astype(int) - a_zero[:, None]) @ (b.astype(int) - b_zero)
    assert np.abs(right).max() > 2**24
    np.testing.assert_array_equal(run("MatMulInteger", [a, b, a_zero, b_zero]), right)


def test_matmul_integer_needs_no_zero_points():
    check("MatMulInteger", stored(2, 5, 9), stored(9, 21))


@pytest.mark.parametrize(
    ("a", "b", "per_column"),
    [((7, 9), (9, 21), (21,)), ((2, 7, 9), (2, 9, 5), (2, 1, 5)), ((9,), (9, 4), ()), ((3, 9), (9,), ())],
)
def test_qlinear_matmul_matches_onnxruntime(a, b, per_column):
    left, right = [stored(*a), scales(), stored()], [stored(*b, seed=1), scales(*per_column), stored(*per_column)]
    check("QLinearMatMul", *left, *right, np.float32(0.1), np.uint8(128))


def test_requantising_rounds_halves_to_even_and_saturates():
    a, zero, one = np.array([[1], [3], [5], [-1], [-3]], "int8"), np.int8(0), np.float32(1)
    got = run("QLinearMatMul", [a, one, zero, np.array([[1, 120]], "int8"), one, zero, np.float32(2), np.int8(1)])
    assert got.T.tolist() == [[1, 3, 3, 1, -1], [61, 127, 127, -59, -128]]
