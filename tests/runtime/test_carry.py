"""Outputs that feed inputs in the next run. TFLite's variables are tested with that format."""

import pickle

import numpy as np
import onnxruntime
import pytest

import opscope
from opscope_engine.runtime.carry import State
from tests.corpus import load_case, shared_path

ONE = {"x": np.ones((1, 2), np.float32)}


def adder(*ends, shape=(1, 2)):
    """Each end is an output's name and an input's. The output is that input plus `x`."""
    net = opscope.Net()
    x = net.input("x", shape, "float32")
    for output, name in ends:
        net.output(net.add("Add", x, net.input(name, shape, "float32")), output)
    return net


def totals(session, runs):
    return [session.run(ONE)["stateN"][0, 0] for _ in range(runs)]


@pytest.mark.parametrize(
    "pairs",
    [
        {"present.0.key": "past_key_values.0.key", "present.0.value": "past_key_values.0.value"},
        {"present_0": "past_0", "present_1": "past_1"},
        {"hn": "h0", "cn": "c0"},
        {"hn": "h", "cn": "c"},
        {"stateN": "state", "new_cache": "cache"},
        {"out_state_1": "in_state_1", "out_state_2": "in_state_2"},
        {"Identity_1": "input_3"},
    ],
)
def test_outputs_pair_with_inputs(pairs):
    assert opscope.Session(adder(*pairs.items()), carry=True).carried == pairs


def test_state_starts_at_zero_goes_on_and_is_reset():
    session = opscope.Session(adder(("stateN", "state")), carry=True)
    assert repr(session) == "<Session of 'net' on cpu, carrying 'stateN' to 'state'>"
    assert totals(session, 3) == [1, 2, 3]
    assert totals(pickle.loads(pickle.dumps(session)), 2) == [1, 2]
    assert session.run(ONE | {"state": 10 * ONE["x"]})["stateN"][0, 0] == 11
    assert totals(session, 1) == [12]
    session.reset()
    assert totals(session, 1) == [1]


def test_a_sequence_starts_empty_and_is_carried():
    net = opscope.Net()
    rows = net.input("state", (None, 1, 2), "sequence of float32")
    net.output(net.add("SequenceInsert", rows, net.input("x", (1, 2), "float32")), "stateN")
    session = opscope.Session(net, carry=True)
    for count in (1, 2, 3):
        np.testing.assert_array_equal(session.run(ONE)["stateN"], np.ones((count, 1, 2)))


def test_an_optional_starts_empty_and_is_carried():
    net = opscope.Net()
    net.output(net.add("OptionalHasElement", net.input("state", (1, 2), "optional float32")), "y")
    net.output(net.add("Optional", net.input("x", (1, 2), "float32")), "stateN")
    session = opscope.Session(net, carry=True)
    assert [session.run(ONE)["y"].item() for _ in range(2)] == [False, True]


def test_state_is_apart_from_the_callers_arrays():
    net = opscope.Net()
    net.output(net.add("Neg", net.input("state", (2,), "float32")), "y")
    net.output(net.add("Identity", net.input("x", (2,), "float32")), "stateN")
    session, x = opscope.Session(net, carry=True), np.ones(2, np.float32)
    session.run({"x": x})["stateN"][:] = x[:] = 7
    assert session.run({"x": x})["y"].tolist() == [-1, -1]


def test_only_a_run_that_ends_advances_the_state():
    session = opscope.Session(adder(("stateN", "state"), ("hn", "h")), carry=True)
    next(session.steps(ONE))
    session.profile(ONE, runs=1)
    with pytest.raises(opscope.RunStopped):
        session.run(ONE, after=lambda outputs, info: False)
    with pytest.raises(ZeroDivisionError):
        session.run(ONE, after=lambda outputs, info: 1 / 0)
    assert totals(session, 1) == [1]
    assert [array[0, 0] for step in session.steps(ONE) for array in step.outputs.values()] == [2, 2]
    assert totals(session, 1) == [3]
    overtaken = session.steps(ONE)
    session.reset()
    with pytest.raises(opscope.OpscopeError, match="state was reset"):
        list(overtaken)
    assert totals(session, 1) == [1]


def test_state_can_be_kept_and_set_again():
    session = opscope.Session(adder(("stateN", "state")), carry=True)
    carry = session._executor.carry
    totals(session, 2)
    kept = carry.state
    totals(session, 5)
    carry.state = kept
    assert totals(session, 1) == [3]
    with pytest.raises(opscope.OpscopeError, match=r"the state 'state' has the shape \[3\]"):
        carry.state = State({"state": np.zeros(3, np.float32)})


@pytest.mark.parametrize("names", [("batch", "tokens", "past"), ("batch", "sequence", "sequence"), (None, None, None)])
def test_cache_starts_empty_and_grows(names):
    net, (batch, tokens, past) = opscope.Net(), names
    new, old = net.input("x", (batch, tokens, 2), "float32"), net.input("past", (batch, past, 2), "float32")
    net.output(net.add("Concat", old, new, axis=1), "present")
    session, x = opscope.Session(net, carry=True), np.arange(16, dtype=np.float32).reshape(2, 4, 2)
    np.testing.assert_array_equal(session.run({"x": x[:, :3]})["present"], x[:, :3])
    np.testing.assert_array_equal(session.run({"x": x[:, 3:]})["present"], x)


def test_quantised_state_keeps_its_real_values():
    net = opscope.Net()
    state = net.input("state", (1,), "int8", quantization=opscope.Quantization(0.5, -10))
    net.output(net.add("Identity", state), "seen")
    net.output(net.add("Identity", net.input("x", (1,), "int8")), "stateN")
    net.set_tensor("stateN", quantization=opscope.Quantization(2.0, 1))
    session = opscope.Session(net, backend="reference", carry=True)
    assert [session.run({"x": [4]})["seen"].item() for _ in range(2)] == [-10, (4 - 1) * 2 / 0.5 - 10]


@pytest.mark.parametrize(
    ("carry", "cause"),
    [
        (True, "could be 'a' to 'p', 'a' to 'q', 'b' to 'p', 'b' to 'q'"),
        ({"p": "a"}, "no output 'p'; it gives 'a', 'b', 'sum'"),
        ({"a": "z"}, "no input 'z'"),
        ({"a": "p", "b": "p"}, "input 'p' from two outputs"),
        ({"sum": "p"}, r"output 'sum' is float32 \[1, 1\], so it cannot feed input 'p'"),
        ("a", "must be True, False or a mapping"),
    ],
)
def test_pairing_that_cannot_work_is_refused(carry, cause):
    net = adder(("a", "p"), ("b", "q"))
    net.output(net.add("ReduceSum", "x"), "sum")
    with pytest.raises(opscope.OpscopeError, match=cause):
        opscope.Session(net, carry=carry)


def test_state_that_does_not_fit_the_next_feed_is_refused_by_name():
    session = opscope.Session(adder(("stateN", "state"), shape=("batch", 2)), carry=True)
    session.run(ONE)
    with pytest.raises(opscope.OpscopeError, match=r"'stateN' left for input 'state' is \[1, 2\].* batch = 3"):
        session.run({"x": np.ones((3, 2))})
    with pytest.raises(opscope.OpscopeError, match="no feed for 'x'"):
        session.run({})


@pytest.mark.parametrize("name", ["silero_vad_if", "silero_vad_lstm"])
def test_voice_detector_streams_as_a_loop_around_onnx_runtime_does(name):
    path, feeds, _ = load_case(f"corpus/onnx/{name}")
    session, peer = opscope.Session(opscope.load(path), "reference", carry=True), onnxruntime.InferenceSession(path)
    assert session.carried in ({"stateN": "state"}, {"hn": "h", "cn": "c"})
    state = {name: np.zeros_like(feeds.pop(name)) for name in session.carried.values()}
    for _ in range(3):
        got = session.run(feeds)
        right = dict(zip(got, peer.run(list(got), feeds | state), strict=True))
        state = {name: right[output] for output, name in session.carried.items()}
        for output in got:
            np.testing.assert_allclose(got[output], right[output], rtol=1e-3, atol=1e-4)


def test_two_exports_of_one_denoiser_pair_by_shape():
    for file in ("model.tflite", "original.onnx"):
        net = opscope.load(shared_path(f"wild/dtln_twins/{file}"))
        assert opscope.Session(net, carry=True).carried == {list(net.outputs)[1]: "input_3"}
