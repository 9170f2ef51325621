"""IF, WHILE and composites, whose subgraphs are nets in a node's attributes."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as upstream

import opscope
from opscope_engine.formats.byte_map.byte_map import byte_map
from opscope_engine.ops.tflite.control import BODIES
from tests.formats.tflite.cases import f32, i32
from tests.formats.tflite.litert import assert_agrees, changed, run_on_litert, unpacked


def subgraph(outer, results):
    body = opscope.Net(outer=outer)
    for name in results(body, body.input("n", (), "int32"), body.input("v", (3,), "float32")):
        body.output(name)
    return body


def net_with(op):
    net = opscope.Net(opset={"tflite": 1})
    inputs = [net.input("count", (), "int32"), net.input("x", (3,), "float32")]
    step = subgraph(net, lambda g, n, x: [g.add("SUB", n, i32(1)), g.add("MUL", x, f32([2, -1, 0.5]), name="scale")])
    if op == "WHILE":
        attrs = {"cond_subgraph": subgraph(net, lambda g, n, x: [g.add("GREATER", n, i32(0))]), "body_subgraph": step}
    elif op == "IF":
        inputs.insert(0, net.add("GREATER", "count", i32(0)))
        attrs = {"then_subgraph": step, "else_subgraph": subgraph(net, lambda g, n, x: [n, g.add("TANH", x)])}
    else:
        attrs = {"decomposition_subgraph": step, "composite_attributes": [0]}
    for name in net.add(op, *inputs, name="control", outputs=["left", "y"], **attrs):
        net.output(name)
    if op == "STABLEHLO_COMPOSITE":
        net.set_attrs("control", name="example.step")
    return net


@pytest.mark.parametrize("op", sorted(BODIES.keys() - {"CALL_ONCE"}))
def test_control_op_agrees_with_litert_and_survives_both_formats(op):
    net = net_with(op)
    data = opscope.serialize(net, "tflite")
    loaded = opscope.load(data)
    again = opscope.serialize(opscope.load(opscope.serialize(loaded)), "tflite")
    assert opscope.diff(net, loaded) == opscope.diff(net, opscope.load(again)) == []
    assert len(again) == len(data)
    for count in (0, 3):
        feeds = {"count": i32(count), "x": f32([1, 2, 3])}
        assert_agrees(loaded, feeds, run_on_litert(again, feeds))


def test_steps_and_bytes_reach_into_a_loop():
    data = opscope.serialize(net_with("WHILE"), "tflite")
    steps = opscope.Session(opscope.load(data)).steps({"count": i32(2), "x": f32([1, 2, 4])}, into=True)
    scaled = [step.outputs["scale"].tolist() for step in steps if step.info.name == "scale"]
    assert scaled == [[2, -2, 2], [4, 2, 1]]
    places = {owner.name: owner.inside for owner in byte_map(data).sizes.by_node}
    assert places["scale"] == (("control", "body_subgraph"),)


@pytest.mark.parametrize(("index", "cause"), [(0, "which calls it"), (7, "but the file has 3")])
def test_subgraph_that_cannot_be_called_is_refused(index, cause):
    def redirect(model):
        model.subgraphs[0].operators[0].builtinOptions.bodySubgraphIndex = index

    with pytest.raises(opscope.OpscopeError, match=f"at byte .* subgraph {index} as its body_subgraph, {cause}"):
        opscope.load(changed(net_with("WHILE"), redirect))


def test_subgraph_that_only_an_unknown_op_calls_keeps_its_index():
    def add_initialiser(model):
        model.subgraphs.append(upstream.SubGraphT(name="initialiser", tensors=[], inputs=[], outputs=[], operators=[]))
        model.operatorCodes.append(upstream.OperatorCodeT(0, None, 1, upstream.BuiltinOperator.CALL))
        options = upstream.BuiltinOptions.CallOptions, upstream.CallOptionsT(3)
        model.subgraphs[0].operators.append(upstream.OperatorT(len(model.operatorCodes) - 1, [], [], *options))

    net = opscope.load(changed(net_with("WHILE"), add_initialiser))
    assert list(net.problems) == ["CALL"]
    data = opscope.serialize(net, "tflite")
    assert [graph.name for graph in unpacked(data).subgraphs][3:] == [b"initialiser"]
    assert unpacked(data).subgraphs[0].operators[-1].builtinOptions.subgraph == 3
    net.remove("CALL")
    np.testing.assert_array_equal(run_on_litert(net, {"count": i32(1), "x": f32([1, 2, 4])})["y"], [2, -2, 2])
