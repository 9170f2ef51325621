import numpy as np
import pytest

import opscope
from tests.corpus import shared_path
from tests.data.streams.nets import decoder, greedy, integrator


@pytest.fixture
def stepper_of():
    made = []
    yield (
        lambda *arguments, **options: (
            made.append(opscope.Stepper(*arguments, backend="reference", **options)) or made[-1]
        )
    )
    for stepper in made:
        stepper.close()


def test_state_goes_on_with_its_replacement_and_reset_starts_anew(stepper_of):
    net = integrator()
    stepper = stepper_of(net, opscope.Frames(np.ones(16), net))
    stepper.advance(2)
    assert stepper.tensor("state").tolist() == [[2] * 4]
    stepper.run(to="y")
    stepper.replace("stateN", 10)
    stepper.advance(None)
    assert (stepper.status, stepper.tensor("stateN").tolist()) == ("finished", [[11] * 4])
    assert stepper._panel["timeline"]["outputs"][0] == {
        "name": "y",
        "low": [-1, -2, -10, -11],
        "high": [-1, -2, -10, -11],
    }
    assert "Frame 3, the last, carrying 'stateN' to 'state'" in repr(stepper)
    stepper.reset()
    assert (stepper.tensor("state").tolist(), stepper._panel["timeline"]["done"]) == ([[0] * 4], 0)


def test_a_breakpoint_holds_the_stream_at_the_first_nan(stepper_of):
    net = integrator()
    stepper = stepper_of(net, opscope.Frames(np.where(np.arange(40) == 21, np.nan, 1), net))
    stepper.break_on(nan=True)
    stepper.advance(None)
    assert (stepper.status, stepper._panel["timeline"]["index"]) == ("paused", 5)


def test_a_decoder_is_stepped_token_by_token(stepper_of):
    net = decoder()
    stepper = stepper_of(net, opscope.Prompt([0, 2, 4], net))
    stepper.advance(3)
    assert stepper._panel["timeline"]["caption"] == " ".join(map(str, [0, 2, 4, *greedy([0, 2, 4], 3)]))
    assert stepper.tensor("position_ids").tolist() == [[5]]


def test_stepping_through_a_frame_twice_advances_its_variables_once(stepper_of):
    net = opscope.load(shared_path("wild/dtln_int8/model.tflite"))
    frames = opscope.Frames(np.random.default_rng(0).random((3, 257)) * 9, net)
    session = opscope.Session(net, "reference", carry=True)
    *_, right = map(session.run, frames)
    stepper = stepper_of(net, frames)
    for _ in frames:
        stepper.run()
        stepper.restart()
        stepper.step()
        stepper.advance()
    stepper.restart()
    stepper.run()
    for name, array in right.items():
        np.testing.assert_array_equal(stepper.tensor(name), array)
