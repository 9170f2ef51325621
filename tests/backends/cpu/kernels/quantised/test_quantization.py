import numpy as np
import pytest

from tests.backends.cpu.any_layout import check, floats, noise, run


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize(
    ("shape", "attrs"), [((), {}), ((5,), {"axis": 1}), ((2, 5, 3), {"axis": -1, "block_size": 8})]
)
def test_per_tensor_per_axis_and_blocked(dtype, shape, attrs):
    scale, zero_point = noise(*shape, low=0.005, high=0.05), noise(*shape, dtype=dtype, low=0, high=50)
    check("QuantizeLinear", noise(2, 5, 19), scale, zero_point, **attrs)
    check("DequantizeLinear", noise(2, 5, 19, dtype=dtype, low=0, high=127), scale, zero_point, **attrs)


def test_ties_round_to_even_before_the_zero_point_is_added_and_the_ends_saturate():
    x = floats(0.5, 1.5, 2.5, -0.5, 1e30, -np.inf)
    assert run("QuantizeLinear", [x, np.float32(1), np.uint8(3)]).tolist() == [3, 5, 5, 3, 255, 0]


def test_without_a_zero_point():
    check("QuantizeLinear", noise(3, 9), np.float32(0.1), opset=10)
    check("QuantizeLinear", noise(3, 9), np.float32(0.1), output_dtype=3)
    check("DequantizeLinear", noise(9, dtype="int32", low=-1e9, high=1e9), noise(9), axis=0)


@pytest.mark.parametrize("x", [noise(3, 7, 11), noise(40, low=1), noise(40, high=-1), np.zeros(5, np.float32)])
def test_a_dynamic_range_always_holds_zero(x):
    check("DynamicQuantizeLinear", x, outputs=3)


@pytest.mark.parametrize("place", [0, 4095, 4096, -1])
@pytest.mark.parametrize("extreme", [-9, 9])
def test_a_dynamic_range_is_found_anywhere_in_a_long_tensor(place, extreme):
    x = noise(13, 701)
    x.flat[place] = extreme
    check("DynamicQuantizeLinear", x, outputs=3, tolerance=0)


@pytest.mark.parametrize("fault", [np.nan, -np.nan])
def test_a_nan_shows_in_the_dynamic_scale(fault):
    assert np.isnan(run("DynamicQuantizeLinear", [np.float32([1, fault, -2])], outputs=3)[1])
