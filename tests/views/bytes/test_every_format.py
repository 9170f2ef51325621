"""The byte explorer and the round trip on nets of every format."""

import threading

import numpy as np
import pytest

import opscope
from opscope.views.round_trip.trips import NetTrip
from tests.corpus import shared_path

FORMATS = ["tflite", "mnn", "armnn", "nb", "onnx", "opsn"]


def relu():
    net = opscope.Net()
    net.output(net.add("Relu", net.input("x", (1, 4)), name="relu"), "y")
    return net


@pytest.mark.parametrize("format", FORMATS)
def test_a_net_shows_its_file_until_it_is_edited_and_then_what_a_save_writes(format, tmp_path):
    path = tmp_path / f"net.{format}"
    opscope.save(relu(), path)
    net = opscope.load(path)
    explorer = opscope.ByteExplorer(net)
    assert (bytes(explorer._found.data), explorer._formats["file"]) == (path.read_bytes(), path.name)
    net.rename("relu", "renamed")
    explorer.select("renamed")
    assert (bytes(explorer._found.data), explorer._formats["file"]) == (opscope.serialize(net, format), None)


@pytest.mark.parametrize("format", FORMATS[:4])
def test_without_a_file_the_ops_decide(format):
    assert opscope.ByteExplorer(opscope.load(opscope.serialize(relu(), format)))._found.format == format


def test_another_format_can_be_chosen_and_one_that_cannot_hold_the_net_says_why():
    explorer = opscope.ByteExplorer(opscope.load(opscope.serialize(relu(), "tflite")), format="opsn")
    assert repr(explorer).startswith("ByteExplorer of .opsn")
    explorer._set_format("tflite")
    assert repr(explorer).startswith("ByteExplorer of .tflite")
    explorer._set_format("mnn")
    assert "This is .opsn, since the net cannot be written as .mnn" in repr(explorer)
    assert "'relu'" in repr(explorer)
    with pytest.raises(opscope.OpscopeError, match="format= is for a Net"):
        opscope.ByteExplorer(b"", format="mnn")


@pytest.mark.parametrize(
    "model",
    [
        "tflite/resnet8_int8/model.tflite",
        "mnn/tiny_conv_external/model.mnn",
        "armnn/cnn_uint8_v2008/model.armnn",
        "paddle/fused_conv_arm_int16/model.nb",
    ],
)
def test_every_node_of_a_real_model_leads_to_its_bytes(model):
    path = shared_path(f"corpus/{model}")
    net = opscope.load(path)
    explorer = opscope.ByteExplorer(net)
    assert bytes(explorer._found.data) == path.read_bytes()
    for node in net.nodes:
        explorer.select(node.name)
        assert explorer._document.selection.name == node.name


@pytest.mark.parametrize("format", FORMATS[:4])
def test_a_round_trip_tells_a_conversion_from_a_fault(format):
    trip = opscope.RoundTrip(relu(), format)
    assert "Structure: converted. 1 node became" in repr(trip)
    assert "Outputs: ok" in repr(trip)
    own = opscope.load(opscope.serialize(relu(), format))
    assert repr(opscope.RoundTrip(own, format)).count(": ok.") == 3


def test_outputs_of_a_conversion_may_differ_by_rounding_and_no_more():
    net = opscope.Net()
    net.output(net.add("Add", net.input("x", (1, 4)), np.float32([1.25, 2, 3, 4])), "y")
    trip = NetTrip(net, None)
    data = trip.write("tflite")
    right = trip._results["y"]
    for error, state in [(1e-6, "close"), (1e-2, "different")]:
        trip._results = {"y": right + np.float32(error)}
        assert trip.finished(trip.read(data), data, threading.Event()).verdicts[-1].state == state
    changed = trip.read(data.replace(np.float32(1.25).tobytes(), np.float32(5).tobytes()))
    assert [verdict.state for verdict in changed.verdicts[:2]] == ["same", "different"]
