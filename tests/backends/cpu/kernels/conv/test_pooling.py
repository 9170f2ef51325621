import numpy as np
import pytest

from tests.backends.cpu.any_layout import check, noise, run
from tests.one_op import one_op_model, run_opscope


def random_case(seed):
    rng = np.random.default_rng(seed)
    rank = int(rng.integers(1, 4))
    kernel, strides, dilations = (rng.integers(1, top, rank) for top in (5, 4, 3))
    x = noise(rng.integers(1, 3), rng.choice([1, 3, 17, 40]), *((kernel - 1) * dilations + rng.integers(2, 8, rank)))
    pads = rng.integers(0, np.tile(kernel, 2))
    attrs = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}
    return x, {name: values.tolist() for name, values in attrs.items()} | {"ceil_mode": seed % 2}


@pytest.mark.parametrize("seed", range(30))
def test_max_pool_and_its_indices_match_onnxruntime(seed):
    x, attrs = random_case(seed)
    # Rounding makes ties, of which the first wins.
    check("MaxPool", x.round() + 0, outputs=2, storage_order=seed // 2 % 2, **attrs)


@pytest.mark.parametrize("seed", range(30))
def test_average_pool_matches_onnxruntime(seed):
    x, attrs = random_case(seed)
    check("AveragePool", x, count_include_pad=seed // 2 % 2, **attrs)


@pytest.mark.parametrize("seed", range(9))
def test_lp_pool_matches_onnxruntime(seed):
    x, attrs = random_case(seed)
    check("LpPool", x, p=1 + seed % 3, **attrs)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16", "float64"])
def test_max_pool_takes_other_dtypes(dtype):
    x = noise(1, 70, 6, 7, dtype="int32", low=-128, high=127).astype(dtype)
    check("MaxPool", x, kernel_shape=[3, 2], strides=[2, 2], auto_pad="SAME_LOWER")


def test_a_maximum_shows_any_nan_in_its_window():
    x = np.array([[[np.nan, 1, 2, np.nan, -np.inf, -np.inf, 3]]], "float32")
    y, indices = run("MaxPool", [x], kernel_shape=[2], outputs=2)
    np.testing.assert_array_equal(y.ravel(), [np.nan, 2, np.nan, np.nan, -np.inf, 3])
    assert indices.ravel().tolist() == [0, 2, 3, 3, 4, 6]
    assert np.isnan(run("GlobalMaxPool", [x]))


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 3, 11), (1, 300, 7, 5), (2, 5, 3, 4, 2)])
def test_global_pools_match_onnxruntime(op, shape):
    check(op, noise(*shape))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"])
@pytest.mark.parametrize("leading", [(0, 3), (2, 0)])
def test_empty_inputs_give_empty_results(op, leading):
    attrs = {} if "Global" in op else {"kernel_shape": [4, 4]}
    assert run(op, [noise(*leading, 4, 4)], **attrs).shape == (*leading, 1, 1)


@pytest.mark.parametrize(("op", "outputs"), [("MaxPool", 2), ("AveragePool", 1), ("GlobalAveragePool", 1)])
def test_bits_do_not_depend_on_threads(op, outputs):
    attrs = {} if "Global" in op else {"kernel_shape": [3, 3], "pads": [1] * 4}
    case = one_op_model(op, [noise(3, 150, 61, 59)], outputs=outputs, **attrs)
    for got, right in zip(run_opscope(*case, threads=5), run_opscope(*case), strict=True):
        assert got.tobytes() == right.tobytes()


@pytest.mark.parametrize(("op", "outputs"), [("MaxPool", 2), ("AveragePool", 1)])
@pytest.mark.parametrize(("spatial", "kernel"), [((12, 14), [9, 11]), ((6, 5, 7), [4, 5, 4]), ((99,), [70])])
def test_large_windows_match_onnxruntime(op, outputs, spatial, kernel):
    check(op, noise(2, 9, *spatial).round() + 0, kernel_shape=kernel, pads=[3] * 2 * len(kernel), outputs=outputs)
