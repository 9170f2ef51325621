import numpy as np
import pytest

import opscope

X = np.linspace(-2, 2, 64, dtype=np.float32).reshape(1, 1, 1, 64)
pytestmark = pytest.mark.parametrize("backend", ["reference", "cpu"])


def tanh_session(backend, format="opsn"):
    net = opscope.Net()
    net.output(net.add("Tanh", net.input("x", (1, 1, 1, 64)), name="tanh"), "y")
    return opscope.Session(opscope.load(opscope.serialize(net, format=format)), backend=backend)


@pytest.mark.parametrize("format", ["opsn", "onnx"])
def test_callback_contract_skipped_op_still_reaches_after(backend, format):
    seen = []

    def before(tensors, info):
        seen.append(("before", info.name, info.op, info.type, [tensor.tolist() for tensor in tensors]))
        return False

    def after(tensors, info):
        seen.append(("after", info.name, info.op, info.type, [tensor.shape[-1] for tensor in tensors]))
        return True

    outputs = tanh_session(backend, format).run({"x": X}, before=before, after=after)
    assert seen == [("before", "tanh", "Tanh", "UnaryOp", [X.tolist()]), ("after", "tanh", "Tanh", "UnaryOp", [64])]
    np.testing.assert_array_equal(outputs["y"], np.zeros_like(X), strict=True)


@pytest.mark.parametrize("answer", [None, True, 0, np.zeros(3)])
def test_only_false_changes_the_run(backend, answer):
    outputs = tanh_session(backend).run({"x": X}, before=lambda *_: answer, after=lambda *_: answer)
    np.testing.assert_allclose(outputs["y"], np.tanh(X), atol=1e-6)


@pytest.mark.parametrize("answer", [False, np.False_])
def test_false_from_after_stops_the_run(backend, answer):
    with pytest.raises(opscope.RunStopped, match="'tanh'"):
        tanh_session(backend).run({"x": X}, after=lambda *_: answer)


def test_callbacks_own_error_reaches_the_caller_and_the_session_lives_on(backend):
    session = tanh_session(backend)
    with pytest.raises(ValueError, match="read-only"):
        session.run({"x": X}, after=lambda tensors, _: tensors[0].fill(0))
    np.testing.assert_allclose(session.run({"x": X})["y"], np.tanh(X), atol=1e-6)


def test_node_on_constants_gets_its_callbacks_in_every_run_and_can_be_skipped(backend):
    net = opscope.Net()
    weights = net.add("Neg", np.eye(2, dtype=np.float32), name="folded")
    x = net.input("x", (2, 2))
    net.output(net.add("MatMul", net.add("Add", x, x, name="twice"), weights, name="product"), "y")
    session, feeds, seen = opscope.Session(net, backend=backend), {"x": [[1, 2], [3, 4]]}, []
    for _ in range(2):
        outputs = session.run(feeds, before=lambda tensors, info: seen.append((info.name, len(tensors), info.flops)))
        assert outputs["y"].tolist() == [[-2, -4], [-6, -8]]
        assert not session.run(feeds, before=lambda _, info: info.name != "folded")["y"].any()
    assert seen == [("folded", 1, 4), ("twice", 2, 4), ("product", 2, 16)] * 2


def test_a_skipped_op_gives_real_zero_in_a_quantised_tensor(backend):
    net = opscope.Net()
    scale, zero = np.float32([0.5, 0.25]), np.int8([-100, 7])
    stored = net.add("QuantizeLinear", net.input("x", (3, 2)), scale, zero, name="store")
    net.output(net.add("DequantizeLinear", stored, scale, zero), "y")
    session = opscope.Session(net, backend)
    assert not session.run({"x": np.ones((3, 2), np.float32)}, before=lambda _, info: info.name != "store")["y"].any()
