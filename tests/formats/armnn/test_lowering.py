import numpy as np
import onnxruntime
import pytest

import opscope
from tests.formats.armnn.layer_cases import CUBE, fed, feeds_for, fixed
from tests.formats.armnn.models import again, run, small_net
from tests.formats.armnn.onnx_cases import CASES, X, one_op
from tests.formats.armnn.real import assert_agrees


@pytest.mark.parametrize("case", CASES)
def test_saved_onnx_net_computes_what_onnx_runtime_does(case):
    net = CASES[case]()
    saved, feeds = again(net), feeds_for(net)
    assert {node.domain for node in saved.nodes} == {"armnn"}
    assert list(map(str, saved.inputs.values())) == list(map(str, net.inputs.values()))
    right = onnxruntime.InferenceSession(opscope.serialize(net, "onnx")).run(None, feeds)
    assert_agrees(run(saved, feeds), dict(zip(net.outputs, right, strict=True)))


def test_serializer_contract_on_a_built_net(tmp_path):
    net = opscope.Net()
    x = net.input("input", (1, 2, 2, 1), binding_id=0, quantization=opscope.Quantization(1, 0))
    net.output(net.add("Relu", x, name="activation"), "output", binding_id=0, quantization=opscope.Quantization(4, 0))
    opscope.save(net, tmp_path / "relu.armnn")
    saved = opscope.load(tmp_path / "relu.armnn")
    [node] = saved.nodes
    assert (node.name, node.op, node.attrs) == (
        "activation",
        "Activation",
        {"activationFunction": "ReLu", "a": 0, "b": 0},
    )
    assert (saved.inputs, saved.outputs) == (net.inputs, net.outputs)
    feed = np.array([0, -5.3, 42, -42], np.float32).reshape(1, 2, 2, 1)
    assert run(saved, {0: feed})[0].ravel().tolist() == [0, 0, 42, 0]


def test_inputs_and_outputs_without_a_binding_id_get_the_lowest_free_ones():
    net = one_op("Sum", CUBE, CUBE, CUBE)
    net.set_tensor("x1", binding_id=0)
    assert [info.binding_id for info in again(net).inputs.values()] == [1, 0, 2]


def test_output_that_nothing_reads_needs_no_counterpart():
    net = one_op("Dropout", CUBE, outputs=2)
    net.remove_output("y1")
    np.testing.assert_array_equal(run(again(net), feeds_for(net))["y0"], feeds_for(net)["x0"])


def test_onnx_op_put_into_an_arm_nn_net_becomes_a_layer():
    net = small_net()
    net.insert("add", "Tanh", name="squash")
    assert next(node for node in again(net).nodes if node.name == "squash").attrs["activationFunction"] == "TanH"
    assert_agrees(run(again(net), feeds_for(net)), run(net, feeds_for(net)))


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "cause"),
    [
        ("Erf", [CUBE], {}, "no counterpart"),
        ("Relu", [fed("N", 3)], {}, "needs fixed sizes"),
        ("Add", [fed(2, dtype="uint8")] * 2, {}, "'x0' is uint8"),
        ("MaxPool", [X], {"kernel_shape": [2, 2], "dilations": [2, 2]}, "no dilation"),
        ("MaxPool", [X], {"kernel_shape": [2, 2], "outputs": 2}, "its output 1"),
        ("Resize", [X, None, np.float32([1, 1, 1.5, 1])], {"mode": "linear"}, "no whole sizes"),
        ("Resize", [X, None, np.float32([1, 1, 2, 2])], {"mode": "cubic"}, "cannot resize with cubic"),
        ("Pad", [fed(4), [-1, 0]], {}, "must not be negative"),
        ("ReduceMean", [CUBE], {"keepdims": 0}, "1 to 5 dimensions"),
        ("BatchNormalization", [X, fed(4), fixed(4), fixed(4), fixed(4)], {}, "gamma .* must be a constant"),
        ("NMSKeep", [fed(1, 2, 4)], {"iou_threshold": 0.5, "max_output": 2}, "domain 'ai.opscope'"),
    ],
)
def test_op_without_a_counterpart_is_refused_by_name(op, operands, attrs, cause, tmp_path):
    with pytest.raises(opscope.OpscopeError, match=f"node 'op' .*{cause}"):
        opscope.save(one_op(op, *operands, **attrs), tmp_path / "net.armnn")
    assert not list(tmp_path.iterdir())
