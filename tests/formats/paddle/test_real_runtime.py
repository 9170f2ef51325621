"""Files that we wrote, in the real Paddle-Lite. docs/formats/paddle.md says how to run these."""

import pytest

import opscope
from tests.corpus import assert_passes_check
from tests.formats.paddle.models import FOR_X86, ON_ANY_HOST, case
from tests.formats.paddle.onnx_cases import ONNX_CASES, classifier
from tests.formats.paddle.op_cases import CASES
from tests.formats.paddle.real_runtime import PYTHON, assert_agree, real_outputs

pytestmark = pytest.mark.skipif(not PYTHON, reason="$OPSCOPE_PADDLE_PYTHON names no Python that has paddlelite")


def assert_runs_as_we_do(net, feeds):
    assert_agree(opscope.Session(net).run(feeds), real_outputs({"net": (net, feeds)})["net"])


@pytest.mark.parametrize("name", FOR_X86 + ON_ANY_HOST)
def test_saved_model_gives_the_outputs_of_the_original(name):
    path, feeds, right = case(name)
    outputs = real_outputs({name: (opscope.load(path), feeds)})[name]
    assert_passes_check(f"corpus/paddle/{name}", outputs, right)


def test_cut_and_edited_model_with_packed_weights():
    path, feeds, _ = case("squeezenet_x86_int8")
    net = opscope.load(path)
    start, end = [node.outputs[0] for node in net.nodes if node.op == "pool2d"][:2]
    given = opscope.Session(net).run(feeds, keep=[start])[start]
    part = net.cut(inputs=[start], outputs=[end])
    part.insert(end, "Tanh")
    part.set_attrs(next(node.name for node in part.nodes if node.op == "conv2d"), with_act=True, act_type="relu6")
    assert_runs_as_we_do(part, {start: given / 100})


def test_net_of_onnx_ops():
    assert_runs_as_we_do(*classifier())


@pytest.mark.parametrize("cases", [CASES, ONNX_CASES], ids=["own", "onnx"])
def test_one_op_nets(cases):
    jobs = {name: case.built() for name, case in cases.items()}
    for name, right in real_outputs(jobs).items():
        net, feeds = jobs[name]
        session = opscope.Session(net)
        assert_agree(session.run(feeds), right)
        assert not session.fallbacks, name
