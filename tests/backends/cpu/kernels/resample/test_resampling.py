import numpy as np
import pytest

from opscope import OpscopeError
from tests.backends.cpu.any_layout import check, floats, ints, noise, run

X = noise(2, 9, 11, 10)
COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_resize_by_scales_and_by_sizes(mode, coordinates):
    options = {"mode": mode, "coordinate_transformation_mode": coordinates, "tolerance": 5e-5}
    check("Resize", X, None, floats(1, 1, 1.7, 0.6), **options)
    check("Resize", X, None, None, ints(2, 9, 5, 23), **options)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric"])
def test_nearest_rounds_whole_positions_and_ties_as_asked(rounding, coordinates):
    options = {"nearest_mode": rounding, "coordinate_transformation_mode": coordinates}
    check("Resize", X, None, floats(1, 1, 2, 0.5), **options)
    check("Resize", X, None, floats(1, 1, 3, 0.6), **options)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("exclude", [0, 1])
def test_antialias(mode, exclude):
    check("Resize", X, None, None, ints(2, 9, 4, 13), mode=mode, antialias=1, exclude_outside=exclude, tolerance=5e-5)


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_axes_and_aspect_ratio(policy):
    options = {"axes": [3, 2], "keep_aspect_ratio_policy": policy, "tolerance": 5e-5}
    check("Resize", X, None, None, ints(7, 15), mode="linear", **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_crop_beyond_the_picture_is_filled(mode):
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0, "tolerance": 5e-5}
    check("Resize", X, floats(0, 0, 0.23, -0.2, 1, 1, 1.3, 0.8), None, ints(2, 9, 6, 7), mode=mode, **options)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_forms(mode):
    check("Upsample", X, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)
    check("Upsample", X, floats(1, 1, 2, 3), mode=mode, opset=9)
    check("Resize", X, floats(1, 1, 0.6, 2.5), mode=mode, opset=10)


def test_bytes_are_rounded_and_saturated():
    x = noise(1, 3, 9, 8, dtype="uint8", low=0, high=256)
    right = run("Resize", [x.astype(np.float32), None, floats(1, 1, 3, 3)], mode="cubic")
    assert right.min() < 0
    assert right.max() > 255
    got = run("Resize", [x, None, floats(1, 1, 3, 3)], mode="cubic")
    np.testing.assert_array_equal(got, right.round().clip(0, 255).astype(np.uint8), strict=True)


def test_a_large_resize_is_the_same_on_several_threads():
    check("Resize", noise(1, 16, 61, 67), None, floats(1, 1, 2, 2), mode="linear")


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligned", [0, 1])
def test_grid_sample(mode, padding, aligned):
    grid = noise(2, 6, 7, 2, low=-2, high=2)
    check("GridSample", X, grid, mode=mode, padding_mode=padding, align_corners=aligned, tolerance=1e-4)


def test_grid_sample_of_a_volume_and_under_old_names():
    check("GridSample", noise(1, 2, 3, 4, 5), noise(1, 2, 3, 4, 3, low=-1.2, high=1.2))
    check("GridSample", X, noise(2, 3, 4, 2, low=-1, high=1), opset=16, mode="bilinear")


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_a_wild_grid_reads_nothing_but_the_picture(padding):
    grid = floats(np.nan, 0, np.inf, -np.inf, 1e30, -1e30).reshape(1, 1, 3, 2)
    got = run("GridSample", [np.ones((1, 1, 3, 3), np.float32), grid], padding_mode=padding)
    np.testing.assert_array_equal(got, 0 if padding == "zeros" else 1)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_roi_align(mode, ratio, coordinates):
    rois = np.float32([[0, 0, 19, 21], [3.3, 4.1, 8.7, 5], [-9, 15, 30, 40]])
    options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "sampling_ratio": ratio, "mode": mode}
    check("RoiAlign", X, rois, ints(1, 0, 1), coordinate_transformation_mode=coordinates, **options)


def test_roi_align_refuses_stray_images_and_boxes():
    with pytest.raises(OpscopeError, match=r"batch index 2 .* 0 to 1"):
        run("RoiAlign", [X, np.float32([[0, 0, 1, 1]]), ints(2)])
    for far in (1e30, np.nan):
        with pytest.raises(OpscopeError, match="samples"):
            run("RoiAlign", [X, np.float32([[0, 0, far, 1]]), ints(0)])


def test_fourier_transforms():
    check("DFT", noise(2, 12, 1), onesided=1, tolerance=1e-4)
    check("DFT", noise(2, 12, 2), np.array(16), inverse=1, tolerance=1e-4)
    check("DFT", noise(2, 8, 3, 2), axis=1, opset=17, tolerance=1e-4)
    check("STFT", noise(2, 50, 1), np.array(5), noise(16), tolerance=1e-4)
    check("STFT", noise(2, 50, 1), np.array(7), None, np.array(8), onesided=0, tolerance=1e-4)


def test_a_float64_resize_keeps_its_precision():
    x = noise(10, dtype="float64")
    right = np.interp((np.arange(15) + 0.5) / 1.5 - 0.5, np.arange(10), x)
    np.testing.assert_allclose(run("Resize", [x, None, floats(1.5)], mode="linear"), right, atol=1e-14)
