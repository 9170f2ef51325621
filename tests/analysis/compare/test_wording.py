"""What a report says of a fault must point at that fault, and at nothing else."""

import numpy as np

import opscope
from tests.analysis.compare.nets import FEEDS, classifier, compare, dynamically_quantised, one_node, random, scaled


def test_an_attribute_that_only_states_its_default_is_no_hint():
    net = scaled(classifier(), "block/conv", 2)
    net.set_attrs("block/conv", auto_pad="NOTSET", group=1)
    [hint] = compare(net, FEEDS, classifier()).finding("block/conv").hints
    assert hint.startswith("a constant factor")
    x = random(4, 4)
    report = compare(one_node("Softmax", x, axis=0), {"x": x}, one_node("Softmax", x))
    assert "axis is 0 here and -1 there" in report.finding("node").hints


def quantised_product(weights, scale):
    net = opscope.Net()
    y = net.add("MatMul", net.input("x", (16, 16), "float32"), weights, name="dense")
    grid = np.float32(scale), np.int8(0)
    net.output(net.add("DequantizeLinear", net.add("QuantizeLinear", y, *grid), *grid), "y")
    return net


def test_clipping_is_a_hint_only_if_it_is_the_cause():
    x, weights = random(16, 16), random(16, 16, seed=1)
    plain, scale = one_node("MatMul", x, weights), np.abs(x @ weights).max() / 127
    narrow = compare(quantised_product(weights, scale / 4), {"x": x}, plain).finding("dense")
    assert "the quantisation's range is too narrow" in narrow.hints[0]
    wrong = compare(quantised_product(weights.T, scale * 0.8), {"x": x}, plain).finding("dense")
    assert (wrong.verdict, wrong.own.clipped > 0, wrong.hints) == ("suspect", True, ())


def test_a_stretch_goes_by_its_layer_in_headline_line_table_and_picture():
    original, net, feeds = dynamically_quantised(1)
    [layer] = [node for node in net.nodes if node.op == "MatMulInteger"]
    net.connect(layer.name, 1, net.constants[layer.inputs[1]].T.copy())
    net.rename(layer.name, "dense")
    report = compare(net, feeds, original)
    text = report.to_markdown()
    assert "5 suspects, around 'dense'" in text
    assert "'dense': with its plumbing, 5 nodes" in text
    assert "| dense | MatMulInteger | suspect |" in text
    assert "<h3>dense</h3>" in report.to_html()


def test_a_fault_may_not_use_what_rounding_is_allowed():
    def net(gain):
        net = opscope.Net()
        x = net.input("x", (1, 4000), "float32")
        net.output(net.add("Add", x, net.add("Mul", x, np.float32(gain), name="echo")), "audio")
        return net

    feeds = {"x": random(1, 4000)}
    report = compare(net(0.3), feeds, net(0.1), precision="int8")
    assert report.suspects == ["echo"]
    assert 10 < report.results[0].sqnr < 30
    assert report.results[0].changed
    assert report.mend().mended
    budget = opscope.Expect(min_sqnr=10)
    assert not compare(net(0.3), feeds, net(0.1), precision="int8", expect=budget).results[0].changed
