from dataclasses import replace

import numpy as np
import pytest

import opscope
from opscope_engine import memory, ops
from opscope_engine.errors import UnsupportedError
from tests.onnx_text import model_bytes

FEEDS = {"x": np.array([[1, -2]], np.float32)}


def with_middle(line):
    return opscope.load(
        model_bytes(f"g (float[1,2] x) => (float[1,2] y) {{ a = Neg(x)  {line}  y = Relu(b) }}"),
    )


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b = Frobnicate(a)", "Frobnicate"),
        ("b = local.Mine(a)", "local"),
        ("b = unheard.Of(a)", "unheard"),
        ("b = Abs<mystery = 1>(a)", "mystery"),
        ("b = MatMul(a, a)", r"\[1, 2\]"),
        ("b = Add(a, ghost)", "ghost"),
        ("b = Add(a, y)", "'y'"),
    ],
)
def test_faulty_node_is_marked_and_the_net_runs_up_to_it(line, cause, backend):
    net = with_middle(line)
    assert [node.name for node in net.nodes] == ["a", "b", "y"]
    assert list(net.problems) == ["b"]
    steps = opscope.Session(net, backend=backend).steps(FEEDS)
    assert next(steps).outputs["a"].tolist() == [[-1, 2]]
    with pytest.raises(opscope.OpscopeError, match=f"node 'b' .*{cause}") as raised:
        next(steps)
    assert str(raised.value) == net.problems["b"]


def test_shapes_that_the_file_states_carry_on_past_an_unknown_op():
    net = opscope.load(
        model_bytes("g (float[1,2] x) => (float y) <float[3,2] a> { a = local.Mine(x)  y = Transpose(a) }"),
    )
    assert net.tensors["y"].shape == (2, 3)
    outputs = opscope.Session(net).run(FEEDS, before=lambda _, info: info.op != "Mine")
    assert outputs["y"].tolist() == [[0, 0, 0]] * 2


def test_output_that_nothing_computes_is_named():
    net = opscope.load(model_bytes("g (float[1,2] x) => (float[1,2] y) { a = Neg(x) }"))
    with pytest.raises(opscope.OpscopeError, match="computes its output 'y'"):
        opscope.Session(net).run(FEEDS)


def test_function_that_calls_itself_is_marked():
    function = '<domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.F(a) }'
    net = opscope.load(model_bytes("g (float[1,2] x) => (float[1,2] y) { y = local.F(x) }" + function))
    assert "calls itself" in net.problems["y"]
    with pytest.raises(opscope.OpscopeError, match="calls itself"):
        opscope.Session(net).run(FEEDS)


def test_terabyte_tensor_is_refused_before_it_is_allocated():
    net = opscope.Net()
    net.output(net.add("ConstantOfShape", [10**6, 10**7], name="huge"))
    with pytest.raises(opscope.OpscopeError, match=r"node 'huge'.*40,000 GB"):
        opscope.Session(net).run({})


def test_tensor_limit_can_be_set(monkeypatch):
    net = opscope.Net()
    net.output(net.add("ReduceSum", net.add("ConstantOfShape", [1 << 20], name="large")))
    monkeypatch.setenv("OPSCOPE_TENSOR_LIMIT_MB", "3")
    with pytest.raises(opscope.OpscopeError, match=r"node 'large'.*OPSCOPE_TENSOR_LIMIT_MB"):
        opscope.Session(net).run({})
    monkeypatch.setenv("OPSCOPE_TENSOR_LIMIT_MB", "4")
    assert opscope.Session(net).run({})


def test_loop_is_refused_before_its_scan_output_fills_the_memory(monkeypatch):
    monkeypatch.setattr(memory, "_free_bytes", lambda: 400 << 20)
    net = opscope.Net()
    x, body = net.input("x", (1 << 18,)), opscope.Net("body", outer=net)
    body.input("turn", (), "int64")
    body.output(body.input("going", (), "bool"))
    body.output(body.add("Neg", x))
    net.output(net.add("Loop", None, np.array(True), body=body, name="endless"))
    with pytest.raises(opscope.OpscopeError, match=r"node 'endless'.*only 419 MB is free"):
        opscope.Session(net).run({"x": np.ones(1 << 18, np.float32)})


def test_huge_padding_behind_a_small_result_is_refused():
    net, far = opscope.Net(), 1 << 16
    x = net.input("x", (1, 3, 8, 8))
    net.output(net.add("Conv", x, np.ones((4, 3, 3, 3), np.float32), pads=[far] * 4, strides=[far] * 2))
    with pytest.raises(opscope.OpscopeError, match=r"node 'conv'.*padded input"):
        opscope.Session(net).run({"x": np.ones((1, 3, 8, 8), np.float32)})


def test_a_bug_in_a_shape_rule_is_not_blamed_on_the_model():
    broken = replace(ops.declaration("", "Relu", 21), shape_rule=lambda call: call.attrs["absent"])
    with pytest.raises(UnsupportedError, match=r"KeyError.*bug in the rule"):
        broken.infer(ops.Call("Relu", "", 21, {}, (ops.Value(),), ("x",), (True,)))
