import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import opscope
from tests.backends.cpu.any_layout import assert_same_bits_in_any_layout, check, noise, run
from tests.one_op import one_op_model


def kernel_for(inputs, **attrs):
    model, feeds = one_op_model("Conv", inputs, constants=(1,), **attrs)
    return opscope.Session(opscope.load(model)).profile(feeds, runs=1).nodes[0].kernel


def in_float64(x, w, pads):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    return np.einsum("nchwyx,mcyx->nmhw", sliding_window_view(padded, (3, 3), (2, 3)), w, optimize=True)


@pytest.mark.parametrize(
    ("x_shape", "filters", "pads", "side"),
    [
        ((1, 64, 28, 28), 64, (1, 1, 1, 1), 4),
        ((3, 17, 41, 30), 30, (0, 0, 0, 0), 4),
        ((1, 12, 67, 61), 13, (2, 0, 1, 7), 4),
        ((2, 120, 10, 7), 110, (1, 1, 1, 1), 2),
        ((1, 50, 2, 301), 47, (1, 1, 1, 1), 2),
    ],
)
def test_the_error_is_a_few_millionths_of_the_largest_output(x_shape, filters, pads, side):
    inputs = [noise(*x_shape), noise(filters, x_shape[1], 3, 3)]
    assert kernel_for(inputs, pads=pads) == f"Winograd F({side}×{side}, 3×3)"
    right = in_float64(*inputs, pads)
    np.testing.assert_allclose(run("Conv", inputs, pads=pads), right, rtol=0, atol=5e-6 * np.abs(right).max())
    assert_same_bits_in_any_layout("Conv", inputs, pads=pads)


def test_an_image_gets_the_same_bits_in_any_batch():
    x, w = noise(3, 32, 27, 27), noise(32, 32, 3, 3)
    assert run("Conv", [x, w])[1].tobytes() == run("Conv", [x[1:2], w])[0].tobytes()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_reaches_only_the_outputs_that_read_it(value):
    x, w = noise(1, 32, 27, 27), noise(32, 32, 3, 3) / 30
    assert kernel_for([x, w]).startswith("Winograd")
    x[0, 5, 13, 26] = value
    check("Conv", x, w, tolerance=5e-5)


def test_a_small_convolution_of_whole_numbers_is_exact():
    inputs = [noise(1, 16, 12, 12).round(), noise(16, 16, 3, 3).round()]
    np.testing.assert_array_equal(run("Conv", inputs), in_float64(*inputs, (0, 0, 0, 0)))
