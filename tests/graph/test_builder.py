import pickle

import numpy as np
import onnx
import pytest

import opscope
from tests.one_op import run_onnxruntime


def test_designs_example_builds_and_runs():
    net = opscope.Net()
    x = net.input("x", (1, 2, 2, 1), "float32")
    net.output(net.add("Relu", x, name="activation"), "y")
    [node] = net.nodes
    assert (node.name, node.op, node.domain, node.inputs, node.outputs) == ("activation", "Relu", "", ("x",), ("y",))
    assert net.outputs == {"y": opscope.TensorInfo((1, 2, 2, 1), np.dtype("float32"))}
    feed = np.array([0, -5.3, 42, -42], np.float32).reshape(1, 2, 2, 1)
    assert opscope.Session(net).run({"x": feed})["y"].ravel().tolist() == [0, 0, 42, 0]


def test_built_net_is_valid_onnx_that_onnxruntime_agrees_on():
    rng = np.random.default_rng(0)
    net = opscope.Net()
    x = net.input("x", ("batch", 3, 8, 8))
    x = net.add("Conv", x, rng.standard_normal((4, 3, 3, 3), np.float32), pads=[1] * 4, strides=(2, 2))
    x = net.add("Clip", net.add("Mul", 2, net.add("LeakyRelu", x, alpha=0.1)), None, 6)
    left, right = net.add("Split", net.add("Reshape", x, [0, -1]), [60, 4], axis=1)
    values, indices = net.add("TopK", left, [3])
    for tensor in (values, indices, net.add("Cast", right, to="float64")):
        net.output(tensor)
    assert [info.shape for info in net.outputs.values()] == [("batch", 3), ("batch", 3), ("batch", 4)]

    data = opscope.serialize(net, format="onnx")
    onnx.checker.check_model(data, full_check=True)
    assert [node.attrs for node in opscope.load(data).nodes] == [node.attrs for node in net.nodes]
    feeds = {"x": rng.standard_normal((2, 3, 8, 8), np.float32) / 10}
    for got, right in zip(opscope.Session(net).run(feeds).values(), run_onnxruntime(data, feeds), strict=True):
        np.testing.assert_allclose(got, right, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("arguments", "keywords", "cause"),
    [
        (("Conv", "x", np.zeros((16, 3, 3, 3), np.float32)), {}, "224 channels"),
        (("Conv", "x"), {}, "required"),
        (("Reluu", "x"), {}, "Relu"),
        (("Relu", "x"), {"alpha": 1}, "alpha"),
        (("Relu", "nowhere"), {}, "nowhere"),
        (("Relu", "x"), {"domain": "elsewhere"}, "elsewhere"),
        (("Relu", "x"), {"outputs": ["x"]}, "already has a tensor"),
        (("Add", "x", np.zeros(3)), {}, "float64"),
        (("Add", "x", [[1], [2, 3]]), {}, "no array"),
        (("Reshape", "x", [7.5]), {}, "7.5"),
        (("Split", "x"), {}, "how many outputs"),
    ],
)
def test_node_that_cannot_work_is_refused_and_leaves_no_trace(arguments, keywords, cause):
    net = opscope.Net()
    net.input("x", (1, 224, 224, 3))
    with pytest.raises(opscope.OpscopeError, match=f"node 'bad' .*{cause}"):
        net.add(*arguments, name="bad", **keywords)
    assert (net.nodes, dict(net.constants), list(net.tensors)) == ((), {}, ["x"])
    assert net.add("Relu", "x", name="bad") == "bad"


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [("", (1,), "float32"), ("x", (1,), "float32"), ("y", (-1,), "int64"), ("y", 3, "bool"), ("y", (1,), "floot")],
)
def test_bad_input_declaration_is_refused(name, shape, dtype):
    net = opscope.Net()
    net.input("x", ())
    with pytest.raises(opscope.OpscopeError):
        net.input(name, shape, dtype)
    assert list(net.inputs) == ["x"]


def test_tensor_can_still_be_read_after_output_renames_it():
    net = opscope.Net()
    x = net.input("x", (2,))
    y = net.add("Neg", x)
    net.output(y, "first")
    net.output(net.add("Add", y, y), "second")
    net.output(y, "third")
    net.output(x, "fourth")
    outputs = opscope.Session(net).run({"x": [1, 2]})
    assert {name: array.tolist() for name, array in outputs.items()} == {
        "first": [-1, -2],
        "second": [-2, -4],
        "third": [-1, -2],
        "fourth": [1, 2],
    }


def test_constant_is_a_copy():
    net = opscope.Net()
    weights = np.ones(2, np.float32)
    net.output(net.add("Mul", net.input("x", (2,)), weights), "y")
    weights[:] = 7
    assert opscope.Session(net).run({"x": [1, 2]})["y"].tolist() == [1, 2]


def test_subgraph_reads_an_outer_tensor_that_is_renamed_later():
    net = opscope.Net()
    flag, doubled = net.input("flag", (), "bool"), net.add("Mul", net.input("x", ("n",)), 2)
    branches = {}
    for name, op in (("then_branch", "Neg"), ("else_branch", "Abs")):
        branches[name] = branch = opscope.Net(name, outer=net)
        branch.output(branch.add(op, doubled))
    net.output(net.add("If", flag, **branches), "y")
    net.output(doubled, "doubled")
    assert net.outputs["y"].shape == ("n",)
    feeds = {"flag": np.array(True), "x": np.array([1, -2], np.float32)}
    assert opscope.Session(net).run(feeds)["y"].tolist() == [-2, 4]
    assert run_onnxruntime(opscope.serialize(net, format="onnx"), feeds)[0].tolist() == [-2, 4]


def test_net_survives_pickling():
    net = opscope.Net()
    net.output(net.add("Mul", net.input("x", (2,)), 3), "y")
    assert opscope.Session(pickle.loads(pickle.dumps(net))).run({"x": [1, 2]})["y"].tolist() == [3, 6]
