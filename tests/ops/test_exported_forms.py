"""Forms that real exporters write, and corners in which both backends must give one answer."""

import numpy as np
import pytest

import opscope
from tests.backends.cpu.any_layout import floats, ints, noise
from tests.one_op import assert_matches_onnxruntime, one_op_model, run_opscope

pytestmark = [pytest.mark.parametrize("backend", ["cpu", "reference"]), pytest.mark.filterwarnings("error")]

X, BOXES = noise(2, 3, 7, 6), floats([0, 1, 5, 4.2], [-4, 2.1, 9, 3], [3, 3, 3, 3])
HEADS = {"opset": 23, "q_num_heads": 3, "kv_num_heads": 3}
FORMS = [
    ("STFT", [noise(2, 40), np.int64(4), noise(8), np.int64(8)], {}),
    ("Pad", [X, ints(0, 0, 1, 2, 0, 0, 2, 1)], {"mode": "wrap", "opset": 18}),
    ("CumSum", [ints([1, 2], [3, 4]), ints(-1)], {"reverse": 1, "exclusive": 1}),
    *[("CumSum", [noise(3, 5, 100), np.int64(1)], {"reverse": flag, "exclusive": flag}) for flag in (0, 1)],
    ("MeanVarianceNormalization", [X], {"axes": [2, 3]}),
    (
        "MaxPool",
        [X],
        {"kernel_shape": [3, 2], "dilations": [1, 2], "pads": [2, 0, 0, 1], "strides": [3, 2], "ceil_mode": 1},
    ),
    ("MaxPool", [X], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    ("AveragePool", [X], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "auto_pad": "VALID"}),
    # ONNX's own test counts the overhang of ceil_mode here. ONNX Runtime and PyTorch never do.
    (
        "AveragePool",
        [noise(1, 1, 8, 8, 8)],
        {"kernel_shape": [2] * 3, "dilations": [2] * 3, "strides": [3] * 3, "ceil_mode": 1, "count_include_pad": 1},
    ),
    ("LayerNormalization", [X, noise(6), noise(6)], {"opset": 12}),
    ("Attention", [X, X, X], HEADS),
    ("Clip", [floats(-np.inf, 1, np.inf), np.float32(np.nan)], {}),
    ("Pow", [ints(2, -1, 1, 3), ints(-1, -3, -2, 4)], {}),
    ("TopK", [ints(1, 3, 3, 0, 3), ints(4)], {"outputs": 2}),
    ("DynamicQuantizeLinear", [X], {"outputs": 3}),
    ("Col2Im", [noise(2, 12, 15), ints(5, 5), ints(3, 2)], {"strides": [2, 1], "pads": [1, 0, 2, 1]}),
    *[
        ("GridSample", [X, noise(2, 4, 5, 2)], {"mode": mode, "padding_mode": padding, "align_corners": flag})
        for mode in ("nearest", "linear", "cubic")
        for padding in ("zeros", "border", "reflection")
        for flag in (0, 1)
    ],
    *[("AffineGrid", [noise(2, 2, 3), ints(2, 1, 4, 5)], {"align_corners": flag}) for flag in (0, 1)],
    ("AffineGrid", [noise(2, 3, 4), ints(2, 1, 3, 4, 5)], {}),
    *[
        ("RoiAlign", [X, BOXES, ints(1, 0, 1)], {"output_height": 2, "output_width": 3, "mode": m})
        for m in ("avg", "max")
    ],
]


def run(backend, op, *inputs, **options):
    return run_opscope(*one_op_model(op, inputs, **options), backend)[0]


@pytest.mark.parametrize(("op", "inputs", "options"), FORMS, ids=[op for op, _, _ in FORMS])
def test_what_onnxruntime_takes_gives_its_results(backend, op, inputs, options):
    assert_matches_onnxruntime(op, inputs, backend=backend, **options)


def test_an_op_that_has_not_changed_since_runs_at_an_opset_older_than_ours(backend):
    assert run(backend, "Not", [True, False], opset=1).tolist() == [False, True]
    with pytest.raises(opscope.OpscopeError, match="version_converter"):
        run(backend, "Add", X, X, opset=6)


def test_a_flag_that_is_neither_0_nor_1_is_refused(backend):
    with pytest.raises(opscope.OpscopeError, match="'keepdims' must be 0 or 1, not 2"):
        run(backend, "ArgMax", X, keepdims=2)


def test_a_negative_pad_may_crop_more_than_the_axis_holds(backend):
    assert run(backend, "Pad", ints(1, 2, 3), ints(-4, 2), np.int64(-1)).tolist() == [-1]


def test_the_maximum_of_a_window_with_a_nan_is_nan(backend):
    x = floats([[np.nan, 1, 2, np.nan, 4, 5]])
    np.testing.assert_array_equal(run(backend, "MaxPool", x, kernel_shape=[2], strides=[2]), [[[np.nan, np.nan, 5]]])


def test_a_window_far_larger_than_the_input_averages_all_of_it(backend):
    y = run(backend, "AveragePool", floats([[1, 2, 6]]), kernel_shape=[2**31 - 1], auto_pad="SAME_UPPER")
    assert y.tolist() == [[[3, 3, 3]]]


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_integer_division_by_zero_is_refused(backend, op):
    with pytest.raises(opscope.OpscopeError, match="divisor 'x1' holds a 0"):
        run(backend, op, ints(1, 2), ints(1, 0))


def test_an_overflow_gives_infinity_and_no_warning(backend):
    large = np.float16([60000, 60000])
    assert np.isinf(run(backend, "DequantizeLinear", np.int8([100]), large[0])).all()
    assert np.isinf(run(backend, "ReduceSum", large)).all()


def test_a_tiny_bin_of_a_spectrum_does_not_cancel_to_zero(backend):
    window = (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(20) / 20)).astype(np.float32)
    right = 0.25 * window.astype(np.float64) @ np.exp(-2j * np.pi * np.outer(np.arange(20), np.arange(11)) / 20)
    y = run(backend, "STFT", np.full((1, 20), 0.25, np.float32), np.int64(5), window)
    np.testing.assert_allclose(y[0, 0] @ [1, 1j], right, rtol=1e-5, atol=1e-14)


def test_the_mean_of_integers_is_exact_and_truncated(backend):
    assert run(backend, "ReduceMean", ints([2**60, 3], [-1, -2]), ints(1)).tolist() == [[2**59 + 1], [-1]]


def test_tuples_of_no_indices_gather_everything(backend):
    y = run(backend, "GatherND", floats([1, 2], [3, 4]), np.empty((2, 3, 0), np.int64), batch_dims=1, opset=29)
    assert y.tolist() == [[[1, 2]] * 3, [[3, 4]] * 3]


def test_a_random_op_has_its_distribution_and_the_values_of_the_other_backend(backend):
    like, options = np.empty(4000, np.float32), {"mean": 3.0, "scale": 2.0}
    y = run(backend, "RandomNormalLike", like, **options)
    np.testing.assert_allclose([y.mean(), y.std()], [3, 2], atol=0.15)
    np.testing.assert_array_equal(y, run("reference", "RandomNormalLike", like, **options))
