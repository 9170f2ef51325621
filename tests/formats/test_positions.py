"""Where the boxes lie on the canvas is saved with the net."""

import pytest

import opscope
from opscope_engine.graph.structure import parts_of

POSITIONS = {("input", "x"): (0.0, -10.5), ("node", "relu"): (0.1, 80.0), ("output", "y"): (3.0, 160.0)}


@pytest.mark.parametrize("name", ["opsn", "onnx", "tflite", "mnn", "armnn", "nb"])
def test_positions_come_back_from_every_format(name):
    net = opscope.Net()
    net.output(net.add("Relu", net.input("x", (1, 4), "float32"), name="relu"), "y")
    parts_of(net).positions = dict(POSITIONS)
    assert parts_of(opscope.load(opscope.serialize(net, name))).positions == POSITIONS
