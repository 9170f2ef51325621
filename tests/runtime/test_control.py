import threading

import numpy as np
import pytest

import opscope
from opscope_engine.runtime import Executor
from tests.one_op import run_onnxruntime
from tests.onnx_text import model_bytes

X = np.arange(6, dtype=np.float32).reshape(3, 2)

LOOP = """g (float[3,2] x, int64 n, bool go) => (float[3,2] total, float[?,3,2] trail) <float limit = {20}> {
    total, trail = Loop(n, go, x) <body = b (int64 i, bool c, float[3,2] sum)
            => (bool on, float[3,2] next, float[3,2] row) {
        next = Add(sum, x)
        top = ReduceMax<keepdims = 0>(next)
        on = Less(top, limit)
        row = Neg(next)
    }>
}"""
NESTED = """g (float[3,2] x, int64 n) => (float[3,2] y) <bool go = {1}, int64 one = {1}> {
    y = Loop(n, go, x) <body = b (int64 i, bool c, float[3,2] v) => (bool d, float[3,2] w) {
        d = Identity(c)
        late = Greater(i, one)
        w = If(late) <then_branch = t () => (float[3,2] p) { p = Mul(v, x) },
                      else_branch = e () => (float[3,2] q) { q = Add(v, x) }>
    }>
}"""
SCAN_BODY = "body = b (float[?] s, float[?] e) => (float[?] t, float[?] r) { t = Add(s, e)  r = Mul(t, e) }"
FUNCTIONS = """g (float[3,2] x) => (float[3,2] y, float[3,2] z) <float top = {4}> {
    y = local.Outer<gain = 3.0>(x, top)
    z = local.Outer(x)
}
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Outer <gain: float = 0.5> (a, most) => (b) {
    scaled = local.Scale<by: float = @gain>(a)
    b = Clip(scaled, , most)
}
<domain: "local", opset_import: ["" : 18]>
Scale <by> (a) => (b) {
    factor = Constant<value_float: float = @by>()
    one = Constant<value_float = 1.0>()
    product = Mul(a, factor)
    b = Sub(product, one)
}"""


def scan(attributes, state):
    return f"""g (float[{state}] start, float[3,2] x) => (float[?] last, float[?,?] rows) {{
        last, rows = Scan(start, x) <num_scan_inputs = 1, {attributes} {SCAN_BODY}>
    }}"""


CASES = {
    "loop to its count": (LOOP, 18, {"x": X, "n": np.array(2), "go": np.array(True)}),
    "loop to its condition": (LOOP, 18, {"x": X, "n": np.array(99), "go": np.array(True)}),
    "loop that never starts": (LOOP, 18, {"x": X, "n": np.array(9), "go": np.array(False)}),
    "if in a loop": (NESTED, 18, {"x": X, "n": np.array(4)}),
    "scan": (scan("", 2), 9, {"start": X[1], "x": X}),
    "scan backwards along other axes": (
        scan("scan_input_axes = [-1], scan_input_directions = [1], scan_output_axes = [1],", 3),
        18,
        {"start": X[:, 1].copy(), "x": X},
    ),
    "scan that prepends": (scan("scan_output_directions = [1],", 2), 18, {"start": X[1], "x": X}),
    "scan of opset 8": (
        f"""g (int64[2] lengths, float[2,2] start, float[2,3,2] x) => (float[2,2] last, float[2,3,2] rows) {{
            last, rows = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1], {SCAN_BODY}>
        }}""",
        8,
        {"lengths": np.array([3, 2]), "start": X[:2], "x": np.stack([X, -X])},
    ),
    "functions": (FUNCTIONS, 18, {"x": X}),
}


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("case", CASES)
def test_control_flow_agrees_with_onnxruntime_also_after_a_save(case, backend):
    text, opset, feeds = CASES[case]
    data = model_bytes(text, opset)
    right = run_onnxruntime(data, feeds)
    saved = opscope.serialize(opscope.load(data), format="onnx")
    net = opscope.load(saved)
    assert net.problems == {}
    session = opscope.Session(net, backend=backend)
    for outputs in (session.run(feeds).values(), session.run(feeds).values(), run_onnxruntime(saved, feeds)):
        for got, expected in zip(outputs, right, strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)
    assert session.fallbacks == []


def test_subgraph_is_one_step_unless_asked_for():
    session, feeds = opscope.Session(opscope.load(model_bytes(NESTED))), {"x": X, "n": 1}
    assert [step.info.op for step in session.steps(feeds)] == ["Loop"]
    assert [step.info.op for step in session.steps(feeds, into=["y"])] == ["Identity", "Greater", "If", "Loop"]
    inner = [step for step in session.steps({"x": X, "n": 3}, into=True) if len(step.path) == 2]
    assert [(step.info.op, step.iterations) for step in inner] == [("Add", (0, 0)), ("Add", (1, 0)), ("Mul", (2, 0))]
    assert inner[-1].path == (("y", "body"), ("w", "then_branch"))


def test_local_function_is_one_node_with_shapes_and_steps_inside():
    net = opscope.load(model_bytes(FUNCTIONS))
    assert [(node.domain, node.op, dict(node.attrs)) for node in net.nodes] == [
        ("local", "Outer", {"gain": 3.0}),
        ("local", "Outer", {}),
    ]
    assert net.tensors["z"].shape == (3, 2)
    steps = opscope.Session(net).steps({"x": X}, into=["z"])
    assert [step.info.op for step in steps] == ["Outer", "Scale", "Clip", "Outer"]


def test_outer_tensor_replaced_inside_a_loop_stays_replaced():
    session = opscope.Session(opscope.load(model_bytes(NESTED)))
    for step in session.steps({"x": X, "n": 2}, into=True):
        if step.info.op == "Add" and step.iterations[0] == 0:
            step.replace("x", np.ones_like(X))
    np.testing.assert_array_equal(step.outputs["y"], 2 * X + 1)


def test_fault_in_a_branch_matters_only_when_it_is_taken():
    net = opscope.load(model_bytes(NESTED.replace("Mul(v, x)", "MatMul(v, x)")))
    session = opscope.Session(net)
    np.testing.assert_array_equal(session.run({"x": X, "n": 2})["y"], 3 * X)
    with pytest.raises(opscope.OpscopeError, match=r"node 'y' \(Loop\): node 'w' \(If\): node 'p' \(MatMul\)"):
        session.run({"x": X, "n": 3})


def test_endless_loop_can_be_cancelled():
    cancel = threading.Event()
    executor = Executor(opscope.load(model_bytes(NESTED)))
    threading.Timer(0.05, cancel.set).start()
    with pytest.raises(opscope.RunStopped):
        executor.run({"x": X * 0, "n": 2**62}, cancel=cancel)
