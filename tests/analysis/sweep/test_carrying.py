import json
import pickle

import numpy as np
import pytest

import opscope
from tests.corpus import shared_path
from tests.data.streams.nets import decoder, greedy, integrator

FRAMES = [{"x": np.float32([[1, 0.5, 0.25, 0.75]])}] * 8


def sweep(*arguments, **options):
    return opscope.sweep(*arguments, backend="reference", progress=False, **options)


def test_the_first_bad_frame_and_its_layer_are_named_and_later_ones_blame_no_other():
    report = sweep(integrator(ceiling=4.5), FRAMES, integrator(), carry=True)
    assert (report.parting.index, report.parting.suspects, report.suspects) == (4, ("stateN",), ["stateN"])
    assert (report.compared, report.mismatched) == (8, 4)
    assert "first part at frame 4, in" in repr(pickle.loads(pickle.dumps(report)))
    assert json.loads(report.to_json())["parting"]["index"] == 4


def test_an_error_too_small_for_one_frame_shows_once_each_sides_state_has_drifted():
    budget = opscope.Expect(min_sqnr=50)
    report = sweep(integrator(gain=1.0005), FRAMES * 2, integrator(), carry=True, tolerance=3e-3, expect=budget)
    assert not report.ok
    # After k frames the sums differ by 0.0005 k / 2, and 50 dB is 0.00316.
    assert report.parting.index == 13
    assert (report.suspects, bool(report.parting.outputs)) == ([], True)


def test_both_decoders_get_our_tokens():
    net = decoder()
    report = sweep(net, opscope.Prompt([0, 2, 4], net, tokens=7), decoder(last_place=5))
    assert (report.parting.unit, report.parting.index, report.parting.suspects) == ("token", 4, ("place",))
    fed = [each.feeds["input_ids"].item() for each in sorted(report.worst, key=lambda each: each.index)[1:]]
    assert fed == greedy([0, 2, 4], 6)


def test_onnx_runtime_carries_its_own_cache():
    net = decoder()
    report = sweep(net, opscope.Prompt([0, 2, 4], net, tokens=4), "onnxruntime")
    assert (report.ok, report.compared, report.parting) == (True, 4, None), report


@pytest.mark.parametrize("carry", [True, False])
@pytest.mark.parametrize("name", ["dtln_int8", "wake_word_streaming"])
def test_litert_keeps_its_variables_just_when_we_do(name, carry):
    net = opscope.load(shared_path(f"wild/{name}/model.tflite"))
    [(key, info)] = net.inputs.items()
    frames = np.random.default_rng(0).integers(-128, 128, (3, *info.shape)).astype(info.dtype)
    report = sweep(net, [{key: frame} for frame in frames], "litert", carry=carry)
    assert (report.ok, report.compared) == (True, 3), report


def test_a_bad_frame_ends_the_stream():
    report = sweep(integrator(), [FRAMES[0], {"x": np.ones(3)}, FRAMES[0]], "reference", carry=True)
    assert (report.ok, report.compared, report.bad) == (False, 1, 1)
    assert "cannot go on past frame 1" in report.problems[0]
