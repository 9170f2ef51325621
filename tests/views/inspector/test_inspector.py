import io
import json

import ml_dtypes
import numpy as np
import pytest

import opscope
from opscope.state.statistics import exact_text, statistics_of
from opscope.views.inspector import planes
from opscope.views.stepper import replacements


def test_statistics_are_those_of_the_finite_values():
    finite = np.random.default_rng(0).normal(1e6, 1, 200_000)
    statistics = statistics_of(np.concatenate([finite, [np.nan, np.inf, -np.inf]]))
    assert (statistics.nans, statistics.infs, statistics.zeros) == (1, 2, 0)
    assert statistics.mean == pytest.approx(finite.mean(), rel=1e-12)
    assert statistics.std == pytest.approx(finite.std(), rel=1e-9)
    assert list(statistics.histogram) == np.histogram(finite, 64)[0].tolist()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int64(2**63 - 1), "9223372036854775807"),
        (np.float32(-0.0), "-0.0"),
        (np.float32("nan"), "NaN"),
        (np.float32(2.6e-7), "2.6e-7"),
        (np.float16(0.1), "0.1"),
        (ml_dtypes.bfloat16(0.1), "0.1"),
        (np.True_, "True"),
    ],
)
def test_values_are_written_exactly(value, text):
    assert exact_text(value) == text


@pytest.mark.parametrize(
    "array",
    [
        np.float32(3),
        np.zeros((2, 0, 3)),
        np.eye(3, dtype=bool),
        np.full((3, 3), np.nan, np.float16),
        np.arange(24).reshape(2, 3, 4).astype(ml_dtypes.bfloat16),
        np.arange(-4, 4).astype(ml_dtypes.int4),
        np.array(["a", "<b>"], object),
        np.array([1j, 2]),
        np.array([-1.7e308, 1.7e308, 5e-324]),
        np.array([-(2**63), 2**63 - 1]),
        np.ones((2,) * 6, np.uint8),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_every_kind_of_tensor_is_shown(array):
    inspector = opscope.TensorInspector(array, name="t")
    assert "image/png" in inspector._repr_mimebundle_()[0]
    inspector._look(tab="table")
    json.dumps(inspector._shown, allow_nan=False)
    assert inspector._shown["tensor"]["shape"] == array.shape
    assert inspector.array.tobytes() == array.tobytes()


def test_go_to_index_pages_the_table():
    inspector = opscope.TensorInspector(np.arange(3 * 40 * 50).reshape(3, 40, 50))
    inspector._look(tab="table")
    inspector._go_to("[2, -1, 17]")
    table = inspector._shown["tensor"]["table"]
    assert table["cells"][39 - table["top"]][17 - table["left"]] == str(2 * 2000 + 39 * 50 + 17)
    with pytest.raises(opscope.OpscopeError, match="outside the shape"):
        inspector._go_to("3, 0, 0")


@pytest.mark.parametrize(
    ("shape", "axis"), [((1, 3, 20, 30), 1), ((1, 20, 30, 3), 3), ((1, 7, 7, 64), 3), ((64, 64, 3, 3), 1)]
)
def test_the_channel_axis_is_guessed(shape, axis):
    assert planes.first_cursor(shape).roles[axis] == "channels"


def test_a_shrunken_heat_map_keeps_a_lone_nan_and_a_lone_spike():
    plane = np.zeros((1000, 700), np.float32)
    plane[503, 11], plane[999, 699] = np.nan, -8
    heat = planes.heat_map(plane, 100)
    assert np.isnan(heat.cells[50, 1])
    assert heat.cells[99, 99] == -1
    assert planes.strongest_in_cell(plane, planes.first_cursor(plane.shape), heat.block, 50, 1) == (503, 11)


def test_typed_values_keep_every_digit_and_never_wrap_round():
    assert replacements.from_values("[9007199254740993, 1]", np.zeros(2, np.int64)).tolist() == [2**53 + 1, 1]
    for text in ("300", "1.5", "nan", "one"):
        with pytest.raises(opscope.OpscopeError):
            replacements.from_constant(text, np.zeros(2, np.uint8))


def test_an_npy_file_with_a_pickle_is_refused():
    file = io.BytesIO()
    np.save(file, np.array([{}], object))
    with pytest.raises(opscope.OpscopeError, match="pickled"):
        replacements.from_npy(file.getvalue())
