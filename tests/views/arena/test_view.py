import itertools
import threading

import numpy as np
import pytest

import opscope
from opscope.views.arena import widget as arena_widget
from opscope.views.arena.grid import Heading, grid_of

RAMP = np.arange(600, dtype=np.float32).reshape(2, 15, 20)


def off_at_427(x):
    return np.where(x == 427, np.float32(427.5), x)


@pytest.fixture
def view_of():
    views = []

    def make(*arguments, **keywords):
        views.append(opscope.ArenaView(opscope.Arena(*arguments, **keywords)))
        return views[-1]

    yield make
    for view in views:
        view.close()


@pytest.fixture
def identity_kernel():
    yield opscope.register_kernel("Identity")
    opscope.unregister("Identity")


def test_the_text_tells_the_failure_and_its_small_case_and_the_picture_is_the_same_each_run(view_of):
    def ramp(generator, shape, dtype):
        return RAMP.ravel()[: np.prod(shape)].reshape(shape)

    first, second = (view_of("Identity", [(3,), RAMP.shape], baseline=off_at_427, data=ramp) for _ in range(2))
    assert repr(first).splitlines() == [
        "Identity on cpu against off_at_427: 1 of 2 passed, 1 wrong",
        "  [2, 15, 20], float32: 1 of 600 elements is wrong; at [1, 6, 7] it is 427.0, and should be 427.5",
        "[2, 15, 20], float32 shrinks to [1, 1, 1], float32: "
        "1 of 1 element is wrong; at [0, 0, 0] it is 427.0, and should be 427.5",
    ]
    assert first._repr_mimebundle_()[0]["image/png"] == second._repr_mimebundle_()[0]["image/png"]


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
def test_a_large_tensor_is_shown_around_its_wrong_element_also_if_it_was_not_kept(view_of, monkeypatch, kept_bytes):
    monkeypatch.setattr(arena_widget, "_KEPT_BYTES", kept_bytes)
    marked = {
        tensor["name"]: (row["index"], column, value)
        for tensor in view_of("Identity", [RAMP], baseline=off_at_427)._opened["tensors"]
        for row in tensor["rows"]
        for column, value, wrong in zip(tensor["columns"], row["values"], row["wrong"], strict=True)
        if wrong
    }
    assert marked == {"Kernel": ("1, 6", 7, "427.0"), "Baseline": ("1, 6", 7, "427.5")}


@pytest.mark.parametrize("given", [np.zeros((2, 0), np.float32), np.array(3, np.int8), np.array([True])], ids=str)
def test_an_output_of_another_shape_is_shown_whatever_its_size(view_of, given):
    tensors = view_of("Identity", [given], baseline=lambda x: x[None])._opened["tensors"]
    assert [sum(len(row["values"]) for row in tensor["rows"]) for tensor in tensors] == [given.size] * 3


def test_the_python_fails_until_the_kernel_is_mended_and_a_new_run_sees_that(view_of, identity_kernel):
    identity_kernel(off_at_427)
    view = view_of("Identity", [RAMP], baseline=lambda x: x, layouts=["reversed"], tolerance=0.25)
    code = view._code()
    with pytest.raises(AssertionError, match=r"reversed: 1 of 600 elements is wrong; at \[1, 6, 7\] it is 427.5"):
        exec(code, {})
    identity_kernel(lambda x: x)
    exec(code, {})
    view.run()
    assert repr(view) == "Identity on cpu against a function: 1 of 1 passed"


def test_the_python_keeps_attributes_constants_and_scales(view_of):
    steps = opscope.Quantization(0.5)
    settings = {"quantization": {"x0": steps, "y0": ("int8", steps)}, "attrs": {"keep_dims": [1]}, "constants": [1]}
    view = view_of("MEAN", [[np.int8([[2, 6]]), np.int32([1])]], baseline=lambda x, axes: np.int8([[5]]), **settings)
    with pytest.raises(AssertionError, match=r"at \[0, 0\] it is 4, and should be 5"):
        exec(view._code(), {})


def test_untested_cases_do_not_hide_a_failure(view_of, identity_kernel):
    opscope.register_kernel("Identity", dtypes=["float32"])(off_at_427)
    view = view_of("Identity", [[RAMP.astype(np.int32)]] * 3 + [[RAMP]])
    assert "should be 427.0" in repr(view).splitlines()[1]
    assert (view._opened["index"], view._opened["outcome"]) == (3, "wrong")


def test_closing_ends_a_run_and_its_thread(view_of):
    entered, views, threads = threading.Event(), [], []

    def held_until_cancelled(x):
        if views:
            threads.append(threading.current_thread())
            entered.set()
            with views[0]._lock:
                job = views[0]._running
            job.cancelled.wait()
        return x

    views.append(view := view_of("Identity", [(1,), (2,), (3,)], baseline=held_until_cancelled))
    view._start()
    entered.wait()
    view.close()
    threads[-1].join()
    assert repr(view).endswith("1 of 3 passed, 2 not run")


def test_a_fault_in_the_users_data_function_is_raised():
    with pytest.raises(ZeroDivisionError):
        opscope.ArenaView(opscope.Arena("Identity", [(1,)], data=lambda *_: 1 / 0))


def test_variants_go_across_under_a_heading_for_each_thing_that_varies():
    attrs = {"alpha": [1, 2], "beta": [5]}
    grid = grid_of(opscope.Arena("HardSigmoid", [(3,), (2, 2)], dtypes=["float32", "float64"], attrs=attrs).cases)
    assert (grid.columns, grid.rows, grid.shared) == (4, ["[3]", "[2, 2]"], "beta=5")
    assert grid.headings == [
        Heading("dtype", [("float32", 2), ("float64", 2)]),
        Heading("alpha", [("1", 1), ("2", 1), ("1", 1), ("2", 1)]),
    ]


def test_all_combinations_of_sizes_fold_into_a_square_and_other_shapes_are_labelled():
    shapes = list(itertools.product(range(1, 5), repeat=4))
    square = grid_of(opscope.Arena("shape", shapes).cases)
    assert (square.columns, len(square.rows), square.rows[6]) == (16, 16, "[2, 3, :, :]")
    assert grid_of(opscope.Arena("shape", shapes[1:]).cases).labels[0] == "[1, 1, 1, 2]"
