import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opscope
from tests.onnx_text import model_bytes

FEEDS = {"x": np.array([[1, -2]], np.float32)}


@pytest.fixture(params=["reference", "cpu"])
def session(request):
    net = opscope.Net()
    x = net.add("Relu", net.input("x", ("n", 2)), name="relu")
    x = net.add("MatMul", x, net.constant("w", [[2.0, 0], [0, 3]]), name="scale")
    net.output(net.add("Add", x, 1, name="shift"), "y")
    return opscope.Session(net, backend=request.param)


def last_output(session, name, tensor, value):
    for step in session.steps(FEEDS):
        if step.info.name == name:
            step.replace(tensor, value)
    return step.outputs["y"].tolist()


def test_steps_keep_their_read_only_values_after_the_run(session):
    steps = list(session.steps(FEEDS))
    session.run({"x": [[7, 7]]})
    assert [{name: array.tolist() for name, array in step.outputs.items()} for step in steps] == [
        {"relu": [[1, 0]]},
        {"scale": [[2, 0]]},
        {"y": [[3, 1]]},
    ]
    assert list(steps[1].inputs) == ["relu", "w"]
    assert not any(array.flags.writeable for step in steps for array in (step.inputs | step.outputs).values())
    assert FEEDS["x"].flags.writeable


def test_later_nodes_see_a_replaced_tensor(session):
    assert last_output(session, "relu", "relu", [[10, 10]]) == [[21, 31]]


def test_replaced_weight_holds_for_that_run_alone(session):
    assert session.run(FEEDS)["y"].tolist() == [[3, 1]]
    assert last_output(session, "relu", "w", [[5, 6], [0, 0]]) == [[6, 7]]
    assert session.run(FEEDS)["y"].tolist() == [[3, 1]]


@pytest.mark.parametrize(
    ("tensor", "value", "cause"),
    [
        ("relu", np.zeros((2, 2), np.float32), r"must be float32 \[1, 2\]"),
        ("relu", np.zeros((1, 2), np.int32), "int32"),
        ("scale", np.zeros((1, 2), np.float32), "no such tensor"),
    ],
)
def test_replacement_that_does_not_fit_is_refused(session, tensor, value, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        last_output(session, "relu", tensor, value)


def test_replacement_may_change_a_size_that_the_data_decides():
    net = opscope.Net()
    net.output(net.add("Shape", net.add("NonZero", net.input("x", (1, 2)), name="found")), "y")
    assert last_output(opscope.Session(net), "found", "found", np.zeros((2, 5), np.int64)) == [2, 5]


def test_replacing_at_a_past_step_is_refused(session):
    first, *_ = session.steps(FEEDS)
    with pytest.raises(opscope.OpscopeError, match="moved past"):
        first.replace("relu", [[0, 0]])


def test_kept_tensors_are_the_callers_own(session):
    outputs = session.run(FEEDS, keep=["relu", "w", "x"])
    assert list(outputs) == ["y", "relu", "w", "x"]
    for array in outputs.values():
        array.fill(9)
    assert session.run(FEEDS, keep="relu")["relu"].tolist() == [[1, 0]]
    assert session.run(FEEDS)["y"].tolist() == [[3, 1]]


def test_keeping_an_unknown_tensor_suggests_a_name(session):
    with pytest.raises(opscope.OpscopeError, match="Did you mean 'scale'"):
        session.run(FEEDS, keep=["scal"])


def test_tensor_is_freed_after_its_last_reader(session):
    steps = session.steps(FEEDS)
    relu = weakref.ref(next(steps).outputs["relu"])
    next(steps), next(steps)
    gc.collect()
    assert relu() is None


def test_runs_of_one_session_interleave_and_share_threads(session):
    pairs = list(zip(session.steps(FEEDS), session.steps({"x": [[2, 2], [0, 1]]}), strict=True))
    assert [step.outputs["y"].tolist() for step in pairs[-1]] == [[[3, 1]], [[5, 7], [1, 4]]]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: session.run({"x": np.full((n, 2), n, np.float32)})["y"], range(40))
    assert [result.tolist() for result in results] == [[[2 * n + 1, 3 * n + 1]] * n for n in range(40)]


def test_shape_input_is_heeded_in_each_run():
    net = opscope.Net()
    net.output(net.add("Reshape", net.input("x", (6,)), net.input("to", (2,), "int64"), name="reshape"), "y")
    session, x = opscope.Session(net), np.zeros(6, np.float32)
    assert [session.run({"x": x, "to": to})["y"].shape for to in ([2, 3], [3, 2])] == [(2, 3), (3, 2)]
    with pytest.raises(opscope.OpscopeError, match="node 'reshape'"):
        session.run({"x": x, "to": [4, 4]})


def test_feed_stands_in_for_an_initializer_that_is_also_an_input():
    net = opscope.load(model_bytes("g (float[1,2] x, float[2,1] w = {1, 1}) => (float[1,1] y) { y = MatMul(x, w) }"))
    session = opscope.Session(net)
    assert list(net.inputs) == ["x"]
    assert [session.run(FEEDS | extra)["y"].item() for extra in ({}, {"w": [[5], [1]]}, {})] == [-1, 3, -1]


def test_op_without_a_cpu_kernel_falls_back_visibly():
    net = opscope.Net()
    net.output(net.add("Neg", net.add("Det", net.input("x", (2, 2)), name="det")), "y")
    session = opscope.Session(net)
    assert session.fallbacks == ["det"]
    assert session.run({"x": [[1, 2], [3, 4]]})["y"] == pytest.approx(2)


@pytest.mark.parametrize("options", [{"backend": "tpu"}, {"threads": 0}, {"threads": "2"}])
def test_bad_session_option_is_refused(options):
    with pytest.raises(opscope.OpscopeError):
        opscope.Session(opscope.Net(), **options)
