"""Variable tensors and resource variables, over several runs."""

import numpy as np
import pytest

import opscope
from tests.corpus import assert_passes_check, load_case, shared_path
from tests.formats.tflite.litert import Fed, assert_streams_as_litert_does, interpreter, one_op


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, 0.5, shape).astype(np.float32)


def zeros(*shape):
    return np.zeros(shape, np.float32)


def lstm(op, x):
    weights = [noise(5, depth, seed=gate) for depth in (4, 5) for gate in range(4)]
    biases = [noise(5, seed=gate) for gate in range(4)]
    return one_op(op, Fed(x), *weights, *[None] * 3, *biases, None, None, zeros(2, 5), zeros(2, 5))


def rnn(op, x):
    return one_op(op, Fed(x), noise(5, 4), noise(5, 5), noise(5), zeros(2, 5))


def ring_buffer():
    net = opscope.Net(opset={"tflite": 1})
    start = opscope.Net(outer=net)
    start.add("ASSIGN_VARIABLE", start.add("VAR_HANDLE", shared_name="ring", name="first"), noise(2, 3), name="start")
    net.add("CALL_ONCE", init_subgraph=start, name="once")
    ring = net.add("VAR_HANDLE", shared_name="ring")
    net.set_tensor(old := net.add("READ_VARIABLE", ring, name="read"), shape=(2, 3), dtype="float32")
    both = net.add("CONCATENATION", old, net.input("x", (1, 3), "float32"), axis=0)
    net.add("ASSIGN_VARIABLE", ring, net.add("SLICE", both, [1, 0], [2, 3]), name="assign")
    net.output(net.add("TANH", both), "y")
    return net, {"x": noise(1, 3)}


def rnn_in_a_loop():
    net = opscope.Net(opset={"tflite": 1})
    condition, body = opscope.Net(outer=net), opscope.Net(outer=net)
    for graph in (condition, body):
        graph.input("left", (), "int32")
        graph.input("v", (2, 4), "float32")
    condition.output(condition.add("GREATER", "left", np.int32(0)))
    body.output(body.add("SUB", "left", np.int32(1)))
    body.output(body.add("RNN", "v", noise(4, 4), noise(4, 4, seed=1), noise(4), zeros(2, 4), domain="tflite"))
    x = net.input("x", (2, 4), "float32")
    net.output(net.add("WHILE", np.int32(3), x, cond_subgraph=condition, body_subgraph=body, outputs=2)[1], "y")
    return net, {"x": noise(2, 4)}


NETS = {
    "LSTM": lambda: lstm("LSTM", noise(2, 4)),
    "sequence LSTM": lambda: lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", noise(2, 3, 4)),
    "RNN": lambda: rnn("RNN", noise(2, 4)),
    "sequence RNN": lambda: rnn("UNIDIRECTIONAL_SEQUENCE_RNN", noise(2, 3, 4)),
    "SVDF": lambda: one_op("SVDF", Fed(noise(2, 4)), noise(6, 4), noise(6, 3), noise(3), zeros(2, 18), rank=2),
    "resource": ring_buffer,
}


@pytest.mark.parametrize("name", NETS)
def test_state_goes_on_as_in_litert(name):
    assert_streams_as_litert_does(*NETS[name]())


def test_state_in_a_loop_lasts_from_pass_to_pass_but_not_from_run_to_run():
    net, feeds = rnn_in_a_loop()
    runner, session = interpreter(opscope.serialize(net, "tflite")), opscope.Session(net, carry=True)
    runner.allocate_tensors()
    for _ in range(2):
        runner.set_tensor(runner.get_input_details()[0]["index"], feeds["x"])
        runner.invoke()
        right = runner.get_tensor(runner.get_output_details()[0]["index"])
        np.testing.assert_allclose(session.run(feeds)["y"], right, atol=1e-5)


def test_variable_that_was_never_assigned_is_named():
    net, feeds = ring_buffer()
    net.remove("once")
    with pytest.raises(opscope.OpscopeError, match=r"'read'.* variable 'ring', to which nothing has been assigned"):
        opscope.Session(net).run(feeds)


def test_run_that_is_stopped_after_an_assignment_leaves_the_variable():
    net, feeds = ring_buffer()
    session = opscope.Session(net, carry=True)
    assert repr(session).endswith("carrying the variable 'ring'>")
    with pytest.raises(opscope.RunStopped):
        session.run(feeds, after=lambda outputs, info: info.name != "assign")
    session.profile(feeds, runs=1)
    np.testing.assert_array_equal(session.run(feeds)["y"], opscope.Session(net).run(feeds)["y"])


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", ["dtln_int8", "dtln_twins", "wake_word_streaming"])
def test_real_model_gives_its_whole_stream(name, backend):
    path, feeds, right = load_case(folder := f"wild/{name}", "stream.npz")
    net = opscope.load(opscope.serialize(opscope.load(path.with_suffix(".tflite")), "tflite"))
    plain, stepped = (opscope.Session(net, backend, carry=True) for _ in range(2))
    for run in range(4):
        frame = {name: frames[run] for name, frames in feeds.items()}
        outputs = plain.run(frame)
        assert_passes_check(folder, outputs, {name: frames[run] for name, frames in right.items()})
        seen = {name: array for step in stepped.steps(frame) for name, array in step.outputs.items()}
        assert all(seen[name].tobytes() == array.tobytes() for name, array in outputs.items())
    assert plain.fallbacks == []


def test_reported_models_give_their_second_runs():
    path, feeds, second = load_case(folder := "reports/tflite_state_carried")
    session = opscope.Session(opscope.load(path.with_suffix(".tflite")), carry=True)
    assert_passes_check(folder, session.run(feeds), dict(np.load(shared_path(folder) / "first_run.npz")))
    assert_passes_check(folder, session.run(feeds), second)

    path, feeds, first = load_case(folder := "reports/tflite_variables")
    session = opscope.Session(opscope.load(path.with_suffix(".tflite")), carry=True)
    assert_passes_check(folder, session.run(feeds), first)
    assert_passes_check(folder, session.run(feeds), dict(np.load(shared_path(folder) / "second_run.npz")))


def test_cut_keeps_what_assigns_to_its_variables():
    net, feeds = ring_buffer()
    session = opscope.Session(net.cut(outputs=["read"]), carry=True)
    np.testing.assert_array_equal(session.run(feeds)["read"], noise(2, 3))
    np.testing.assert_array_equal(session.run(feeds)["read"][1:], feeds["x"])


def test_model_with_resource_variables_compares_with_litert():
    path, feeds, _ = load_case("wild/wake_word_streaming")
    report = opscope.compare(opscope.load(path.with_suffix(".tflite")), feeds, "litert")
    assert report.ok, str(report)


def test_reported_int8_lstm():
    path, feeds, right = load_case(folder := "reports/tflite_lstm_int8")
    assert_passes_check(folder, opscope.Session(opscope.load(path.with_suffix(".tflite"))).run(feeds), right)
