"""The canvas with other formats' ops."""

import numpy as np
import pytest

import opscope
from opscope.views.editor.catalogue import catalogue
from opscope_engine.ops.user_ops import remove_user_op

LAYERS = {
    "tflite": ("tflite", (1, 8, 6, 3), "CONV_2D DEPTHWISE_CONV_2D MAX_POOL_2D FULLY_CONNECTED", (1, 10)),
    "mnn": ("mnn", (1, 3, 8, 6), "Convolution Pooling", (1, 8, 4, 3)),
    "armnn": ("armnn", (1, 8, 6, 3), "Convolution2d Pooling2d FullyConnected", (1, 10)),
    "paddle": ("nb", (1, 3, 8, 6), "conv2d pool2d fc", (1, 10)),
}


def standings(net, op):
    return {e["format"]: e["standing"] for group in catalogue(net) for e in group["entries"] if e["op"] == op}


def built(hand_on, domain):
    _, shape, ops, _ = LAYERS[domain]
    net = opscope.Net()
    net.input("x", shape)
    hand = hand_on(net)
    hand.choose(("input", "x"))
    places = [hand.add(op, domain=domain) for op in ops.split()]
    hand.add("Output")
    return hand, places


def test_a_foreign_format_shows_only_on_search_until_the_net_uses_it():
    net = opscope.Net()
    x = net.input("x", (2, 2))
    assert standings(net, "MatMul") == {"ONNX": 1, "MNN": 2}
    net.add("MatMul", x, x, domain="mnn")
    assert standings(net, "MatMul") == {"ONNX": 1, "MNN": 0}


def test_an_op_that_is_registered_later_joins_the_palette():
    net = opscope.Net()
    try:
        for op in ("FirstOfMine", "SecondOfMine"):
            assert not standings(net, op)
            opscope.register_op(op, domain="mine")(lambda x: x)
            assert standings(net, op) == {"mine": 1}
    finally:
        for op in ("FirstOfMine", "SecondOfMine"):
            remove_user_op("mine", op)


@pytest.mark.parametrize("domain", LAYERS)
def test_layers_of_a_format_work_when_added_and_survive_save_open_and_code(hand_on, domain):
    suffix, shape, _, result = LAYERS[domain]
    hand, _ = built(hand_on, domain)
    assert hand.net.problems == {}
    feeds = {"x": np.random.default_rng(0).normal(size=shape).astype(np.float32)}
    right = opscope.Session(hand.net, backend="reference").run(feeds)["output"]
    assert right.shape == result

    namespace = {}
    exec(hand.send("code", whole=True), namespace)
    hand.send("save", path=f"net.{suffix}", sure=False)
    other = hand_on()
    other.send("open_file", path=f"net.{suffix}", sure=False)
    for net in (namespace["net"], other.net):
        np.testing.assert_array_equal(opscope.Session(net, backend="reference").run(feeds)["output"], right)


def test_a_form_offers_an_enums_names_and_resizes_a_filter(hand_on):
    hand, (conv, *_) = built(hand_on, "tflite")
    hand.choose(conv)
    assert [value for value, _ in hand.fields["Attributes/padding"]["options"]] == ["", "SAME", "VALID"]
    hand.type("Size/kernel", "5, 1")
    hand.type("Size/filters", "4")
    assert hand.net.constants[hand.net.nodes[0].inputs[1]].shape == (4, 5, 1, 3)
    assert hand.net.problems == {}


def test_a_typed_op_is_of_the_nodes_own_format(hand_on):
    hand, (*_, pool, _) = built(hand_on, "tflite")
    hand.choose(pool)
    hand.type("Node/op", "relu")
    assert [(node.domain, node.op) for node in hand.net.nodes if node.name == pool[1]] == [("tflite", "RELU")]


@pytest.mark.parametrize("wire", ["x", "y"])
def test_an_op_put_on_a_quantised_wire_runs_at_that_wires_scale(hand_on, wire):
    net, pairs = opscope.Net(), opscope.Quantization(0.5, 2)
    x = net.input("x", (1, 3), "int8", quantization=pairs)
    net.output(net.add("RESHAPE", x, [3], domain="tflite", check=False), "y", quantization=pairs)
    hand = hand_on(net)
    hand.send("insert", op="RELU", domain="tflite", at=[0, 0], tensor=wire, into=None)
    assert opscope.Session(hand.net, backend="reference").run({"x": np.int8([[-9, 2, 7]])})["y"].tolist() == [2, 2, 7]
