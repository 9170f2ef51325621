import struct
import threading

import numpy as np
import pytest

import opscope
from opscope.views.round_trip import trips
from opscope_engine.analysis.trial_run import trial_run
from opscope_engine.errors import FormatError
from tests.corpus import load_case
from tests.views.bytes.nets import awkward, branching, looping, offset_of

FEEDS = {"x": np.ones((2, 2), np.float32)}


def states(trip):
    repr(trip)
    return [verdict["state"] for verdict in trip._report["verdicts"]]


@pytest.mark.parametrize("format", ["opsn", "onnx"])
def test_a_real_model_comes_back_the_same(format):
    path, feeds, _ = load_case("corpus/onnx/mnist")
    trip = opscope.RoundTrip(opscope.load(path), format, feeds)
    assert states(trip) == ["same"] * 3
    assert "seeded" not in repr(trip)


def test_awkward_numbers_are_shown_exactly_and_seeded_feeds_are_owned_up_to():
    text = repr(opscope.RoundTrip(awkward()))
    assert "weight 'w': float32 [2, 2]: [NaN, -0.0, 1.5, 2.6e-7]" in text
    assert "input 'x': float32 [2, 2], scale 2.6e-7, zero point 0" in text
    assert "seeded random values" in text


def test_a_changed_weight_shows_in_weights_and_outputs_until_it_is_undone():
    net = awkward()
    trip = opscope.RoundTrip(net, feeds=FEEDS)
    original = repr(trip)
    trip.change_byte(offset_of(opscope.serialize(net), 1.5) + 3, struct.pack("<f", -1.5)[3])
    assert "result 'y': float32 [2, 2]: [NaN, -1, -2.5, -1]" in original
    assert states(trip) == ["same", "different", "different"]
    assert "[1, 0] 1.5 → -1.5" in repr(trip)
    assert "[1, 0] -2.5 → 0.5" in repr(trip)
    assert opscope.diff(net, awkward()) == []
    trip.undo()
    assert repr(trip) == original


def test_a_changed_offset_is_refused_by_the_verifier():
    trip = opscope.RoundTrip(awkward())
    trip.change_byte(3, 0x40)
    assert "Refused at byte 0: the offset points to byte 1,073," in repr(trip)
    assert trip._after is None


def test_a_changed_byte_that_makes_a_loop_endless_is_stopped(monkeypatch):
    monkeypatch.setattr(trips, "SPARE_SECONDS", 3)
    monkeypatch.setattr(trips, "SLOWDOWN", 0)
    trip = opscope.RoundTrip(looping(trips=77))
    trip.change_byte(opscope.serialize(looping(77)).index(struct.pack("<q", 77)) + 7, 0x40)
    assert "stopped after 3 seconds" in repr(trip)


def test_undo_ends_the_run_of_the_changed_copy():
    trip = opscope.RoundTrip(looping(trips=77))
    trip.change_byte(opscope.serialize(looping(77)).index(struct.pack("<q", 77)) + 7, 0x40)
    worker = trip._job.thread
    trip.undo()
    worker.join()
    assert states(trip) == ["same"] * 3


def test_a_refusal_in_the_trial_process_comes_back_as_an_error():
    with pytest.raises(opscope.OpscopeError, match="no feed for 'x'"):
        trial_run(opscope.serialize(awkward()), {}, 120, threading.Event())
    with pytest.raises(opscope.OpscopeError, match="Git LFS pointer"):
        trial_run(b"version https://git-lfs.github.com/spec/v1", {"x": np.zeros(1 << 20)}, 120, threading.Event())


def test_a_net_that_cannot_run_says_why_and_is_still_compared():
    net = awkward()
    net.replace("neg", "Mystery", check=False)
    trip = opscope.RoundTrip(net)
    assert states(trip) == ["same", "same", "unknown"]
    assert "The net cannot run: node 'neg' (Mystery)" in repr(trip)


def test_a_format_that_refuses_says_why_and_the_others_are_on_offer():
    net = awkward()
    net.metadata["source"] = "not Unicode: \udcff"
    with pytest.raises(FormatError) as refusal:
        opscope.serialize(net, "onnx")
    trip = opscope.RoundTrip(net, "onnx")
    assert f"cannot be written as ONNX: {refusal.value}" in repr(trip)
    assert [format["name"] for format in trip._report["formats"]][:2] == ["opsn", "onnx"]


def test_things_in_subgraphs_are_listed():
    assert "weight 'choose else_branch › k': float32 [1]: [3.0]" in repr(opscope.RoundTrip(branching()))


def test_a_scope_shows_which_arrays_share_the_buffer():
    scope = opscope.Scope({"a": np.float32([1.5, 2]), "empty": np.zeros(0, np.int8)})
    start = offset_of(scope.to_bytes(), 1.5)
    trip = opscope.RoundTrip(scope)
    assert f"[1.5, 2.0]; copy: own memory; zero-copy: shares {start}–{start + 7}" in repr(trip)
    assert states(trip) == ["same"] * 3
    trip.change_byte(start + 3, 0xBF)
    assert states(trip) == ["same", "different", "same"]
    assert scope["a"][0] == 1.5


def test_a_scope_that_cannot_be_written_says_why():
    assert "parameter 'z' is complex64" in repr(opscope.RoundTrip(opscope.Scope({"z": np.complex64([1])})))


@pytest.mark.parametrize("format", ["opsn", "onnx", "scope"])
def test_any_changed_byte_gives_a_verdict_or_a_refusal(format, monkeypatch):
    monkeypatch.setattr(trips.NetTrip, "finished", lambda self, outcome, data, cancel: outcome)
    trip = opscope.RoundTrip(opscope.Scope.from_net(branching()) if format == "scope" else branching(), format)
    rng, refused = np.random.default_rng(0), 0
    for offset in rng.integers(trip._file["size"], size=120):
        trip.change_byte(offset, rng.choice([0, 1, 4, 65, 128, 255]))
        refused += "Refused" in repr(trip).encode().decode()
        trip.undo()
    assert 0 < refused < 120
    assert trip._report["changed"] == []


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: opscope.RoundTrip("model.onnx"), "opscope.load"),
        (lambda: opscope.RoundTrip(awkward(), "txt"), "no format 'txt'"),
        (lambda: opscope.RoundTrip(awkward(), feeds={"z": 1}), "no input 'z'"),
        (lambda: opscope.RoundTrip(opscope.Scope(), "onnx"), "one format"),
        (lambda: opscope.RoundTrip(awkward()).change_byte(0, 256), "from 0 to 255"),
        (lambda: opscope.RoundTrip(awkward()).change_byte(-1, 0), "no byte -1"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(opscope.OpscopeError, match=cause):
        call()


def test_closing_waits_for_the_run():
    trip = opscope.RoundTrip(looping(trips=77))
    trip.change_byte(opscope.serialize(looping(77)).index(struct.pack("<q", 77)) + 7, 0x40)
    trip.close()
    assert not trip._job.thread.is_alive()
