import tracemalloc

import numpy as np
import pytest

from tests.backends.cpu.any_layout import check, noise, run
from tests.one_op import assert_matches_onnxruntime, one_op_model, run_onnxruntime, run_opscope


def random_case(seed, transposed):
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(1, 4))
    groups, per_group, filters = [
        (1, rng.integers(1, 20), rng.integers(1, 70)),
        (rng.integers(2, 5), rng.integers(2, 6), rng.integers(1, 20)),
        (rng.integers(2, 40), 1, rng.choice([1, 1, 2, 3, 9])),
    ][seed % 3]
    kernel, strides, dilations = (rng.integers(1, top, rank) for top in (5, 4, 4))
    span = (kernel - 1) * dilations + 1
    attrs = {"group": int(groups), "strides": strides.tolist(), "dilations": dilations.tolist()}
    if seed % 5:
        attrs["pads"] = rng.integers(0, 3, 2 * rank).tolist()
    else:
        attrs |= {"auto_pad": str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])), "dilations": [1] * rank}
    if transposed:
        spatial, channels = rng.integers(5, 9, rank), (groups * per_group, filters)
        attrs["output_padding"] = rng.integers(0, strides).tolist()
    else:
        spatial, channels = span + rng.integers(0, 7, rank), (groups * filters, per_group)
    x = noise(rng.integers(1, 3), groups * per_group, *spatial)
    return [x, noise(*channels, *kernel) / 9, noise(groups * filters)][: 2 + seed % 2], attrs


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("seed", range(60))
def test_random_attributes_match_onnxruntime(op, seed):
    inputs, attrs = random_case(seed, op == "ConvTranspose")
    check(op, *inputs, tolerance=5e-5, **attrs)


@pytest.mark.parametrize("shape", [(9, 10), (10, 11), (11, 12)])
def test_transposed_output_shape_decides_the_padding(shape):
    check("ConvTranspose", noise(1, 3, 4, 5), noise(3, 2, 4, 3), strides=[2, 2], output_shape=shape)


@pytest.mark.parametrize(
    ("op", "w_shape", "group"),
    [("Conv", (37, 130, 3, 3), 1), ("Conv", (130, 1, 5, 5), 130), ("ConvTranspose", (130, 21, 3, 3), 1)],
)
def test_bits_depend_neither_on_threads_nor_on_constant_weights(op, w_shape, group):
    inputs = [noise(2, 130, 29, 31), noise(*w_shape) / 99, noise(w_shape[op == "ConvTranspose"])]
    attrs = {"group": group, "pads": [1] * 4}
    assert_matches_onnxruntime(op, inputs, tolerance=5e-5, **attrs)
    plain = run(op, inputs, **attrs)
    for threads in (1, 2, 5):
        (got,) = run_opscope(*one_op_model(op, inputs, constants=(1, 2), **attrs), threads=threads)
        assert got.tobytes() == plain.tobytes()


@pytest.mark.parametrize(
    ("op", "w_shape", "group"),
    [
        ("Conv", (5, 6, 3, 3), 1),
        ("Conv", (6, 3, 3, 3), 2),
        ("Conv", (6, 1, 3, 3), 6),
        ("ConvTranspose", (6, 3, 2, 2), 2),
    ],
)
def test_nan_and_infinity_reach_only_the_outputs_that_read_them(op, w_shape, group):
    x = noise(2, 6, 7, 7)
    x[0, 0, 0, 0], x[0, 5, 6, 6], x[1, 3, 3, 6] = np.nan, np.inf, -np.inf
    check(op, x, noise(*w_shape), group=group, pads=[1] * 4, tolerance=5e-5)


@pytest.mark.parametrize("group", [1, 4])
def test_windows_that_hold_only_padding_give_the_bias(group):
    check("Conv", noise(1, 4, 2, 2), noise(4, 4 // group, 2, 2), noise(4), group=group, pads=[4] * 4)


@pytest.mark.parametrize(("op", "group", "size"), [("Conv", 1, 3), ("Conv", 4, 3), ("ConvTranspose", 1, 7)])
def test_an_empty_batch_gives_an_empty_result(op, group, size):
    assert run(op, [noise(0, 4, 5, 5), noise(4, 4 // group, 3, 3)], group=group).shape == (0, 4, size, size)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("float64", 1e-5)])
@pytest.mark.parametrize("group", [1, 8])
def test_other_floats_agree_with_float32(dtype, tolerance, group):
    inputs = [noise(1, 8, 6, 5, dtype="float16"), noise(8, 8 // group, 3, 3, dtype="float16")]
    (right,) = run_onnxruntime(*one_op_model("Conv", [array.astype("float32") for array in inputs], group=group))
    got = run("Conv", [array.astype(dtype) for array in inputs], group=group)
    assert got.dtype == dtype
    np.testing.assert_allclose(got, right, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_large_depthwise_kernels_match_onnxruntime(op):
    check(op, noise(1, 9, 14, 13), noise(9, 1, 9, 11) / 30, group=9, pads=[4, 5, 3, 6], strides=[2, 1])


def test_a_wide_blur_is_planned_in_little_memory():
    inputs, attrs = [noise(1, 3, 90, 90), noise(3, 1, 81, 81)], {"group": 3, "pads": [40] * 4}
    run("Conv", [noise(1, 3, 2, 2), noise(3, 1, 1, 1)], group=3)  # Compiling is not to be counted.
    tracemalloc.start()
    try:
        run("Conv", inputs, **attrs)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("taps", [3, 5, 7])
@pytest.mark.parametrize(("channels", "stride", "dilation"), [(8, 1, 1), (20, 1, 1), (20, 2, 1), (20, 1, 2)])
def test_wide_depthwise_images_match_onnxruntime(taps, channels, stride, dilation):
    attrs = {"group": channels, "pads": [1, 2, 3, 1], "strides": [stride] * 2, "dilations": [dilation] * 2}
    check("Conv", noise(2, channels, 37, 45), noise(channels, 1, 3, taps) / 9, noise(channels), **attrs)
