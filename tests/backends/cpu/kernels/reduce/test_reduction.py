import numpy as np
import pytest

from opscope import OpscopeError
from tests.backends.cpu.any_layout import check, floats, ints, noise, run

REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


@pytest.mark.parametrize("kind", REDUCTIONS)
def test_every_reduction_with_axes_as_an_attribute_and_as_an_input(kind):
    x = noise(3, 37, 5, low=0.5, high=1.5)
    check(f"Reduce{kind}", x, opset=11, axes=[1], keepdims=0)
    check(f"Reduce{kind}", x, ints(-1, 0))


@pytest.mark.parametrize("axes", [(), (0,), (1,), (3,), (2, 3), (0, 2), (3, 1)])
def test_sums_over_any_axes(axes):
    check("ReduceSum", noise(2, 70, 9, 33), ints(*axes), tolerance=1e-3)


def test_the_order_of_a_float64_sum_depends_on_neither_layout_nor_threads():
    check("ReduceSum", noise(3, 101, 67, 41, dtype="float64"), ints(1), tolerance=1e-12)
    check("ReduceSum", noise(3, 101, 67, 41, dtype="float64"), ints(2, 3), tolerance=1e-10)


def test_a_long_sum_does_not_drift():
    x = np.full(3_000_001, 0.1, np.float32)
    assert run("ReduceMean", [x]) == x[0]


@pytest.mark.parametrize("kind", ["Max", "Min", "Prod", "Sum", "LogSumExp"])
def test_a_reduction_of_nothing_is_its_identity(kind):
    check(f"Reduce{kind}", noise(2, 0, 3), ints(1))


def test_scalars_and_no_axes():
    check("ReduceSum", noise())
    check("ReduceMean", noise(), keepdims=0)
    assert run("ReduceSumSquare", [floats(2, -3)], noop_with_empty_axes=1).tolist() == [4, 9]


def test_integers_and_truth_values():
    check("ReduceMean", noise(4, 7, dtype="int32", low=-50, high=50), ints(1))
    check("ReduceMax", noise(4, 3) > 1, ints(1))
    assert run("ReduceSum", [ints(2**62, 1, 2)]).tolist() == [2**62 + 3]


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin"])
def test_an_extreme_does_not_hide_nan(op):
    x = noise(70, 70)
    np.fill_diagonal(x, np.nan)
    assert np.isnan(run(op, [x, ints(1)])).all()


def test_log_sum_exp_survives_large_and_infinite_values():
    x = np.array([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]], np.float32)
    np.testing.assert_allclose(run("ReduceLogSumExp", [x, ints(1)], keepdims=0), [1000 + np.log(2), -np.inf, np.inf])


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
def test_ties_go_to_the_first_or_the_last_index(op, last):
    check(op, noise(3, 20, 4).round(), axis=1, select_last_index=last)
    check(op, noise(20).round(), axis=-1, keepdims=0, select_last_index=last)


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_running_sums(exclusive, reverse):
    check("CumSum", noise(3, 9, 4), np.array(-2), exclusive=exclusive, reverse=reverse)


def test_a_running_sum_refuses_an_axis_that_is_not_there():
    with pytest.raises(OpscopeError, match="axis"):
        run("CumSum", [noise(3), np.array(1)])


@pytest.mark.parametrize("k", [0, 1, 7, 50])
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_puts_the_lower_index_first_among_equals(k, largest):
    check("TopK", noise(3, 50, 2).round(), ints(k), axis=1, largest=largest, outputs=2)


def test_top_k_in_the_old_form_and_with_nan():
    check("TopK", noise(3, 9), k=2, opset=9, outputs=2)
    assert run("TopK", [floats(1, np.nan, 3, np.nan), ints(3)], outputs=2)[1].tolist() == [1, 3, 2]


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_works_on_one_axis_or_on_all_from_it_on(op, opset, axis):
    check(op, noise(2, 37, 5, 3), axis=axis, opset=opset)


def test_softmax_of_large_masked_and_empty_rows():
    x = noise(300, 401) * 1000
    x[:, ::3] = -np.inf
    check("Softmax", x)
    check("Softmax", noise(0, 4))
    assert np.isnan(run("Softmax", [floats(*range(20), np.nan)])).all()


def test_log_softmax_keeps_a_probability_next_to_one():
    got = run("LogSoftmax", [np.array([[0, -40, -40], [3, 3, -99]], np.float64)])
    np.testing.assert_allclose(got[:, 0], [-2 * np.exp(-40), -np.log(2)], rtol=1e-12)
