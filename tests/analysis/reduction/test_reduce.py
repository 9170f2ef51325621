"""`opscope.reduce`, and its command."""

import math
import shlex
import sys
import threading
from functools import partial

import numpy as np
import pytest

import opscope
from opscope.cli import main
from tests.analysis.compare.nets import FEEDS, classifier, dumped, replaced
from tests.analysis.reduction import stand_in
from tests.corpus import shared_path

reduce = partial(opscope.reduce, backend="reference")


def names(net):
    return [node.name for node in net.nodes]


def having(*wanted):
    return lambda net, feeds: set(wanted) <= set(names(net))


def chain(length):
    net = opscope.Net()
    x = net.input("x", (3,), "float32")
    for at in range(length):
        x = net.add("Sin", x, name=f"n{at}")
    net.output(x)
    return net, {"x": np.float32([1, 2, 3])}


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_a_fault_that_needs_two_ops_is_reduced_to_those_two(format):
    net, feeds = stand_in.long_net()
    net = opscope.load(opscope.serialize(net, format))
    assert len(net.nodes) > 100

    def fails(part, fed):
        theirs = stand_in.run(opscope.serialize(part, format), fed)
        ours = opscope.Session(part, "reference").run(fed)
        return not all(map(np.allclose, ours.values(), theirs.values()))

    small = reduce(net, feeds, fails)
    assert [node.outputs[0] for node in small.net.nodes] == ["first20", "second20"]
    np.testing.assert_array_equal(small.feeds["join19"], dumped(net, feeds)["join19"])
    assert fails(small.net, small.feeds)


@pytest.mark.parametrize("at", [0, 77, 254])
def test_a_chain_takes_a_logarithmic_number_of_trials(at):
    small = reduce(*chain(256), having(f"n{at}", f"n{at + 1}"))
    assert names(small.net) == [f"n{at}", f"n{at + 1}"]
    assert small.trials <= 2 * math.log2(256) + 3


def test_what_lies_between_two_needed_nodes_goes_too():
    small = reduce(classifier(), FEEDS, having("stem/conv", "block/add", "head/dense"))
    assert names(small.net) == ["stem/conv", "block/add", "head/dense"]
    whole = dumped(classifier())
    for name, array in opscope.Session(small.net, "reference").run(small.feeds).items():
        np.testing.assert_array_equal(array, whole[name])


@pytest.mark.parametrize("format", ["onnx", "opsn", "tflite", "mnn", "armnn", "nb"])
def test_every_part_of_each_format_saves_and_gives_what_it_gave_in_the_whole(format):
    net = opscope.load(opscope.serialize(classifier(), format))
    whole, conv = (
        dumped(net, FEEDS),
        [node for node in net.nodes if "conv" in node.op.lower().replace("convert", "")][1],
    )

    def fails(part, feeds):
        again = opscope.load(opscope.serialize(part, format))
        outputs = opscope.Session(again, "reference").run(dict(zip(again.inputs, feeds.values(), strict=True)))
        for name, array in zip(part.outputs, outputs.values(), strict=True):
            np.testing.assert_allclose(array, whole[name], atol=1e-5)
        return conv.name in names(part)

    small = reduce(net, FEEDS, fails)
    assert (names(small.net), small.notes) == ([conv.name], ())


def test_a_node_that_only_prepares_weights_becomes_a_constant():
    net = opscope.Net()
    weights = net.add("Neg", np.float32([1, 2]), name="weights")
    net.output(net.add("Mul", net.input("x", (2,), "float32"), weights, name="mul"))
    small = reduce(net, {"x": np.float32([3, 4])}, having("mul"))
    assert (names(small.net), list(small.feeds)) == (["mul"], ["x"])
    assert small.net.constants[weights].tolist() == [-1, -2]


def test_an_op_that_we_cannot_run_is_still_found():
    net = replaced(classifier(), "block/tanh", "Mystery", domain="vendor", check=False)
    assert names(reduce(net, FEEDS, having("block/tanh")).net) == ["block/tanh"]


def test_a_cancelled_search_keeps_the_best_so_far():
    cancel = threading.Event()

    def fails(net, feeds):
        if len(net.nodes) < 64:
            cancel.set()
        return "n3" in names(net)

    small = reduce(*chain(64), fails, cancel=cancel)
    assert (small.cancelled, len(small.net.nodes)) == (True, 32)
    assert repr(small).startswith("Stopped early")


def test_a_test_that_does_not_fail_or_gives_no_truth_value_is_refused():
    with pytest.raises(opscope.OpscopeError, match="does not fail the test"):
        reduce(*chain(4), having("absent"))
    with pytest.raises(opscope.OpscopeError, match="True or False, not a Report"):
        reduce(*chain(4), lambda net, feeds: opscope.compare(net, feeds, "reference", backend="reference"))


def test_a_test_that_raises_on_parts_is_reported():
    small = reduce(*chain(4), lambda net, feeds: feeds["x"] is not None and "n2" in names(net))
    assert names(small.net) == ["n0", "n2"]
    assert "KeyError: 'x'" in repr(small)


def test_the_command_writes_what_a_runtime_gets_wrong_and_overwrites_nothing(tmp_path, capsys):
    target = tmp_path / "small.onnx"
    model = shared_path("reports/ort_optimiser/model.onnx")
    arguments = ["reduce", str(model), "--against", "onnxruntime", "--backend", "reference", "--output", str(target)]
    assert main(arguments) == 0
    small = opscope.load(target)
    assert [node.op for node in small.nodes] == ["Add", "LayerNormalization"]
    assert set(np.load(tmp_path / "small.inputs.npz")) == set(small.inputs)
    assert main(arguments) == 1
    assert "exists already" in capsys.readouterr().err


def test_the_command_keeps_to_the_crash_of_the_whole_net(tmp_path):
    opscope.save(classifier(), tmp_path / "net.onnx")
    script = "import os, sys; os.kill(os.getpid(), 9) if b'Tanh' in open(sys.argv[1], 'rb').read() else sys.exit(1)"
    test, target = shlex.join([sys.executable, "-S", "-c", script]), tmp_path / "small.onnx"
    assert (
        main(["reduce", str(tmp_path / "net.onnx"), "--test", test, "--backend=reference", f"--output={target}"]) == 0
    )
    assert names(opscope.load(target)) == ["block/tanh"]


def test_the_command_refuses_a_runtimes_option_for_a_test(tmp_path, capsys):
    opscope.save(classifier(), model := tmp_path / "net.onnx")
    assert main(["reduce", str(model), "--test=false", "--runtime=level=basic", f"--output={tmp_path}/a.onnx"]) == 1
    assert "the only --runtime option is timeout" in capsys.readouterr().err
