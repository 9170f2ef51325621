"""Subgraphs from the builder, held to ONNX's checker and ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import opscope

FEEDS = {"x": np.array([-1, 2], np.float32), "c": np.array(True)}


def outer_net(opset=21):
    net = opscope.Net(opset=opset)
    net.input("x", (2,))
    net.input("c", (), "bool")
    return net


def branch(net, op, source="x", **options):
    body = opscope.Net("branch", outer=net)
    body.output(body.add(op, source, **options))
    return body


def assert_gives(net, expected):
    data = opscope.serialize(net, "onnx")
    onnx.checker.check_model(data, full_check=True)
    assert onnxruntime.InferenceSession(data).run(None, FEEDS)[-1].tolist() == expected
    assert list(opscope.Session(net, "reference").run(FEEDS).values())[-1].tolist() == expected
    rebuilt = {}
    exec(opscope.to_python(net), rebuilt)
    assert opscope.diff(net, rebuilt["net"]) == opscope.diff(net, opscope.load(data)) == []


def test_outer_node_added_before_the_if_may_have_a_branchs_name():
    net = outer_net()
    branches = {"then_branch": branch(net, "Relu"), "else_branch": branch(net, "Neg")}
    negative_part = net.add("Relu", net.add("Neg", "x"))
    net.output(net.add("Add", negative_part, net.add("If", "c", **branches)))
    assert_gives(net, [1, 2])


def test_outer_node_added_after_the_if_may_have_a_branchs_name():
    net = outer_net()
    chosen = net.add("If", "c", then_branch=branch(net, "Neg"), else_branch=branch(net, "Relu"))
    net.output(net.add("Relu", chosen))
    assert_gives(net, [1, 0])


def test_later_constant_takes_its_name_from_a_branch():
    net = outer_net()
    chosen = net.add("If", "c", then_branch=branch(net, "Relu", name="k"), else_branch=branch(net, "Neg"))
    net.output(net.add("Mul", chosen, net.constant("k", 3.0)))
    assert_gives(net, [0, 6])


def test_branch_may_return_an_outer_tensor():
    net = outer_net()
    same = opscope.Net("same", outer=net)
    same.output("x")
    net.output(net.add("If", "c", then_branch=same, else_branch=branch(net, "Neg")))
    assert_gives(net, [-1, 2])


def test_branches_follow_a_tensor_that_output_renamed():
    net = outer_net()
    negated = net.add("Neg", "x")
    begun_before = branch(net, "Relu", negated)
    net.output(negated, "first")
    net.output(net.add("If", "c", then_branch=begun_before, else_branch=branch(net, "Abs", negated)))
    assert_gives(net, [1, 0])


def test_branch_whose_op_means_something_else_at_the_nets_opset_is_refused():
    body = opscope.Net("newer", opset=13)
    body.output(body.add("Softmax", np.ones((2, 2, 2), np.float32)))
    with pytest.raises(opscope.OpscopeError, match=r"has opset 13 and the net has 11, and Softmax differs"):
        outer_net(11).add("If", "c", then_branch=body, else_branch=body)


def test_code_for_a_subgraph_alone_makes_it_again():
    body, rebuilt = branch(outer_net(), "Relu"), {}
    exec(opscope.to_python(body), rebuilt)
    assert [(node.op, node.inputs) for node in rebuilt["net"].nodes] == [("Relu", ("x",))]
