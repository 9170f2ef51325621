import numpy as np
import pytest

from opscope import OpscopeError
from tests.backends.cpu.any_layout import check, floats, ints, noise, run

X = noise(4, 5, 6)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [np.array(-1), ints(2), ints(), np.int32([[0, -4], [3, 3]])])
def test_gather(axis, indices):
    check("Gather", X, indices, axis=axis)


def test_gather_of_one_size_out_of_a_shape():
    check("Gather", ints(4, 5, 6), np.array(1))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_elements(axis):
    check("GatherElements", X, noise(3, 5, 2, dtype="int64", low=-5, high=4), axis=axis)


def test_gather_nd():
    check("GatherND", X, noise(2, 3, 2, dtype="int64"))
    check("GatherND", X, ints(1, -1, 2))
    check("GatherND", X, noise(4, 3, 1, dtype="int64"), batch_dims=1)
    check("GatherND", X, noise(0, 2, dtype="int64"))


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters_combine_updates_in_order(reduction):
    check("ScatterElements", X, noise(3, 5, 2, dtype="int64"), noise(3, 5, 2), axis=1, reduction=reduction)
    check("ScatterND", X, noise(7, 2, dtype="int64"), noise(7, 6), reduction=reduction)


def test_a_scattered_mean_counts_the_old_value_once():
    inputs = [floats(1, 5), ints(0, 0), floats(2, 6)]
    assert run("ScatterElements", inputs, reduction="mean", opset=29).tolist() == [3, 5]


def test_a_scattered_mean_of_integers_rounds_down_and_cannot_overflow():
    inputs = [ints(2**63 - 1, -2), ints(0, 1), ints(2**63 - 3, -1)]
    assert run("ScatterElements", inputs, reduction="mean", opset=29).tolist() == [2**63 - 2, -2]


def test_scatter_under_its_old_name():
    check("Scatter", noise(3, 3), np.array([[1, 0, 2]]), noise(1, 3), opset=9)


@pytest.mark.parametrize("index", [4, -5, 2**62])
@pytest.mark.parametrize(
    ("op", "shape", "updates"),
    [
        ("Gather", (), None),
        ("Gather", (2,), None),
        ("GatherElements", (1, 1, 1), None),
        ("GatherND", (1, 1), None),
        ("ScatterElements", (1, 1, 1), (1, 1, 1)),
        ("ScatterND", (1, 1), (1, 5, 6)),
    ],
)
def test_an_index_out_of_range_is_named_with_its_bounds(op, shape, updates, index):
    with pytest.raises(OpscopeError, match=rf"'node'.* index {index} .* -4 to 3"):
        run(op, [X, np.full(shape, index), *([noise(*updates)] if updates else [])])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot_ignores_indices_out_of_range(axis):
    check("OneHot", np.array([[0, -1, 3], [4, -5, 2]]), np.array(4), floats(0.5, 2), axis=axis)


def test_non_zero():
    check("NonZero", X.round())
    check("NonZero", np.zeros((2, 3), bool))


def test_compress():
    check("Compress", X, np.array([True, False, True]), axis=-2)
    check("Compress", X, noise(50) > 0)
    with pytest.raises(OpscopeError):
        run("Compress", [X, np.ones(5, bool)], axis=0)
