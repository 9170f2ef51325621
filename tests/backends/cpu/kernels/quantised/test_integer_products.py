"""ONNX Runtime's mixed-sign kernels saturate on some CPUs, so signed weights are judged by exact sums instead."""

from unittest import mock

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import opscope
from opscope_engine.backends.cpu.kernels.quantised import fixed_convolution
from tests.backends.cpu.any_layout import assert_same_bits_in_any_layout, check, noise, run
from tests.backends.cpu.test_core import python
from tests.one_op import one_op_model, run_onnxruntime
from tests.onnx_text import model_bytes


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


@pytest.fixture(params=["pairs", "quads"])
def either_form(request, monkeypatch):
    """Which of the two a product takes depends on its size and on the CPU."""
    quads = request.param == "quads"
    monkeypatch.setattr(fixed_convolution, "_takes_quads", lambda layout, *others: quads and not layout.depthwise)


@pytest.mark.usefixtures("either_form")
@pytest.mark.parametrize("w_type", ["uint8", "int8"])
@pytest.mark.parametrize("x_type", ["uint8", "int8"])
def test_every_remainder_of_rows_depth_and_columns_is_exact(x_type, w_type):
    for rows, depth, columns in [(1, 63, 299), (2, 7, 1), (9, 48, 64), (17, 33, 13), (131, 16, 41), (29, 3001, 35)]:
        a, b = stored(rows, depth, dtype=x_type), stored(depth, columns, dtype=w_type)
        # Two such products together are more than 16 bits hold.
        a[0], b[:, 0] = np.iinfo(x_type).max, np.iinfo(w_type).min
        a_zero, middle = stored(dtype=x_type, seed=depth), np.array(128 * (w_type == "uint8"), w_type)
        for b_zero, constants in ((stored(columns, dtype=w_type), (1, 3)), (middle, (1, 2, 3))):
            got = run("MatMulInteger", [a, b, a_zero, b_zero], constants=constants)
            np.testing.assert_array_equal(got, (a.astype(int) - a_zero) @ (b.astype(int) - b_zero))


@pytest.mark.parametrize("rows", [1, 3, 50])
def test_a_few_large_weights_among_small_ones_saturate_nothing(rows):
    a, b = stored(rows, 400) | 254, stored(400, 330, dtype="int8") // 8
    for term, column, pair in [(0, 0, (127, 2)), (398, 15, (-128, -1)), (6, 200, (64, 64)), (8, 329, (-128, -128))]:
        a[:, term : term + 2], b[term : term + 2, column] = 255, pair
    np.testing.assert_array_equal(run("MatMulInteger", [a, b], constants=(1,)), a.astype(int) @ b)


@pytest.mark.usefixtures("either_form")
@pytest.mark.parametrize(
    ("x", "w", "attrs"),
    [
        ((2, 3, 33, 29), (40, 3, 3, 3), {"pads": [1, 2, 0, 1], "strides": [2, 1]}),
        ((1, 16, 9, 8), (70, 16, 3, 2), {"pads": [2, 1, 2, 3], "dilations": [1, 2]}),
        ((1, 15, 7, 8), (51, 5, 2, 3), {"auto_pad": "SAME_LOWER", "group": 3}),
        ((2, 6, 700), (9, 6, 5), {"pads": [4, 1], "strides": [3]}),
    ],
)
def test_padding_counts_as_the_zero_point(x, w, attrs):
    x, w, zeros = stored(*x), stored(*w, dtype="int8"), stored(w[0], dtype="int8")
    centred = [x.astype("float32") - 201, (w.T.astype("float32") - zeros).T]
    (right,) = run_onnxruntime(*one_op_model("Conv", centred, **attrs))
    inputs = [x, w, np.uint8(201), zeros]
    np.testing.assert_array_equal(run("ConvInteger", inputs, constants=(1, 3), **attrs), right)
    assert_same_bits_in_any_layout("ConvInteger", inputs, constants=(1, 3), **attrs)


@pytest.mark.parametrize("tail", ["y = Mul(f, s)", "m = Mul(s, f) y = Add(bias, m)", "m = Mul(f, s) y = Add(m, step)"])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("op", "x", "w", "channels"),
    [
        ("MatMulInteger", (1, 48), (48, 175), (175,)),
        ("MatMulInteger", (3, 50, 97), (97, 40), (40,)),
        ("ConvInteger", (2, 5, 9, 8), (37, 5, 3, 3), (1, 37, 1, 1)),
    ],
)
def test_a_dynamic_layer_is_fused_and_replayed_with_the_bits_of_onnxruntime(op, x, w, channels, per_channel, tail):
    body = f"""q, step, zero = DynamicQuantizeLinear(x) s = Mul(step, w_scale)
        sums = {op}(q, w, zero, w_zero) f = Cast<to=1>(sums) {tail}"""
    model = onnx.load_from_string(model_bytes(f"net (float{list(x)} x) => (float[] y) {{ {body} }}", opset=20))
    weights = {"w": stored(*w), "w_zero": np.uint8(117), "w_scale": scales(*channels * per_channel)}
    weights["bias"] = noise(*channels)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(own), name) for name, own in weights.items())
    session = opscope.Session(opscope.load(model.SerializeToString()), threads=3)
    # Each run has another range, and so another scale and zero point. The last ones are replays.
    for turn in range(7):
        feeds = {"x": noise(*x, seed=turn, low=-turn)}
        (right,) = run_onnxruntime(model.SerializeToString(), feeds)
        np.testing.assert_array_equal(session.run(feeds)["y"], right, strict=True)
    assert session.profile(feeds, runs=1).nodes[-1].kernel.startswith("integer product + scale")


def test_weights_are_packed_once_for_any_number_of_rows():
    model = onnx.load_from_string(model_bytes("net (uint8[n, 24] a) => (int32[n, 40] y) { y = MatMulInteger(a, b) }"))
    model.graph.initializer.append(numpy_helper.from_array(b := stored(24, 40, dtype="int8"), "b"))
    session = opscope.Session(opscope.load(model.SerializeToString()))
    with mock.patch.object(fixed_convolution, "pack_weights", wraps=fixed_convolution.pack_weights) as pack:
        for a in (stored(9, 24), stored(10, 24), stored(31, 24)):
            np.testing.assert_array_equal(session.run({"a": a})["y"], a.astype(int) @ b)
    assert pack.call_count == 1


def test_products_are_exact_without_vector_extensions():
    script = """
import tests.backends.cpu.kernels.quantised.test_integer_products as own
own.test_a_few_large_weights_among_small_ones_saturate_nothing(1)
own.test_a_few_large_weights_among_small_ones_saturate_nothing(50)
own.test_qlinear_conv_matches_onnxruntime(18, (18,), range(1, 9))
"""
    python("-c", script, NUMBA_CPU_NAME="generic")
