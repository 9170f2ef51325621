"""Nets with ONNX's sequences and optionals."""

import numpy as np
import pytest

import opscope
from tests.analysis.compare.nets import compare, random, scaled
from tests.corpus import load_case


def listing():
    """A sequence comes in, one lies inside, and one of unequal tensors goes out."""
    net = opscope.Net()
    x = net.add("ConcatFromSequence", net.input("parts", (None, None, 4), "sequence of float32"), axis=0, name="join")
    x = net.add("MatMul", x, random(4, 4), name="dense")
    rows = net.add("SplitToSequence", x, np.int64([2, 3]), name="split")
    last = net.add("Tanh", net.add("SequenceAt", rows, np.int64(1), name="last"), name="tanh")
    net.output(net.add("SequenceConstruct", x, last, name="list"), "both")
    return net


FEEDS = {"parts": [random(1, 4, seed=1), random(4, 4, seed=2)]}


@pytest.mark.parametrize("against", ["reference", "onnxruntime"])
def test_sound_sequences_agree(against):
    path, feeds, _ = load_case("reports/sequence")
    for report in (compare(path, feeds, against), compare(listing(), FEEDS, against)):
        assert report.ok, report
        assert len(report.results) == 1
        assert not report.unpaired


def test_a_fault_before_a_sequence_is_named_and_mended():
    report = compare(scaled(listing(), "dense", -1), FEEDS, listing())
    assert report.suspects == ["dense"]
    assert report.results[0].changed
    mending = report.mend("dense")
    assert mending.mended
    assert [each.shape for each in mending.outputs["both"]] == [(5, 4), (3, 4)]


def test_a_fault_in_a_sequence_is_named(tmp_path):
    net = listing()
    net.connect("split", 1, np.int64([3, 2]))
    assert compare(net, FEEDS, listing()).suspects == ["split", "last"]
    net = listing()
    net.connect("list", 0, net.nodes[0].outputs[0])
    report = compare(net, FEEDS, listing())
    assert report.suspects == ["list"]
    assert report.mend().mended
    assert "list" in report.to_html()


@pytest.mark.parametrize("against", ["reference", "onnxruntime"])
@pytest.mark.parametrize("value", [None, random(3)])
def test_an_optional_may_be_empty(against, value):
    net = opscope.Net()
    net.output(net.add("OptionalHasElement", net.input("x", (3,), "optional float32")), "y")
    assert compare(net, {"x": value}, against).ok


def test_a_sweep_takes_sequences():
    samples = [FEEDS, {"parts": [random(5, 4)]}]
    assert opscope.sweep(listing(), samples, "onnxruntime", backend="reference").ok
    assert opscope.sweep(scaled(listing(), "dense", -1), samples, listing(), backend="reference").suspects == ["dense"]
